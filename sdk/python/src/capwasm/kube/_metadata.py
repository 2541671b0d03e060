"""Object metadata, owner references and conditions."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Annotated

from .._model import Field
from ._kind import Kind

_Text = Annotated[str, Field(omit_empty=True)]


@dataclass(kw_only=True)
class OwnerReference:
    """Names an object's owner, in the same namespace or cluster-scoped."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


@dataclass
class Metadata:
    """An object's metadata. A field is empty if it is unset, or was not read."""

    name: _Text = ""
    _: KW_ONLY
    namespace: _Text = ""
    uid: _Text = ""
    resource_version: _Text = ""
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    # The maps stay when empty, so that removing the last key that we know of does not remove the
    # whole map, and with it another writer's new key.
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: list[OwnerReference] = field(default_factory=list)
    finalizers: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        """The text `namespace/name`, or the name alone if there is no namespace.

        It is unique within a kind and survives `clusterctl move`, so it is a good name for a
        backend resource.
        """
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def owner(self, kind: Kind) -> OwnerReference | None:
        """Returns the first owner of this kind, in any version."""
        for owner in self.owner_references:
            if (owner.api_version.rpartition("/")[0], owner.kind) == (kind.group, kind.name):
                return owner
        return None


@dataclass
class Condition:
    """One aspect of an object's state."""

    type: Annotated[str, Field("The aspect, in CamelCase.")]
    status: Annotated[str, Field("`True`, `False` or `Unknown`.")]
    reason: Annotated[_Text, Field("The cause, as one word in CamelCase.")] = ""
    message: Annotated[_Text, Field("The cause, for a person.")] = ""
    _: KW_ONLY
    severity: Annotated[str | None, Field("`Error`, `Warning` or `Info`.")] = None
    last_transition_time: Annotated[datetime | None, Field("When the status last changed.")] = None
    observed_generation: Annotated[int | None, Field("The generation that it is about.")] = None
