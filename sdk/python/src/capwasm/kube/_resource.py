"""Kubernetes objects that track their edits, so that a write sends only those."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

from .._errors import Error, HostError
from .._json import Json, at, dumps, keys, without_nulls
from .._model import MismatchError, decode, encode
from ._kind import Kind
from ._metadata import Condition, Metadata, OwnerReference

INHERITED_LABELS = ("cluster.x-k8s.io/cluster-name", "cluster.x-k8s.io/watch-filter")


@dataclass
class _Origin:
    text: str
    """The JSON that the host returned. As text it is small, and edits cannot change it."""
    fields: Sequence[str]
    """The field paths that were selected. It is empty if the whole object was read."""
    staged: str | None = None
    """The modelled part of a subject as it was last staged, if it has been."""


@dataclass
class Edit:
    """The part of an object that a model holds, as JSON, before and after the plugin's edits."""

    before: str
    after: str


@dataclass(kw_only=True)
class Resource:
    """The base of a dataclass that models one kind, which it names in `KIND`.

    It needs only the fields that the plugin uses. Writes never change the other fields, and a
    default that was filled in is not written. In a list that you change, an item keeps its unknown
    fields if you did not edit it, or if it can be matched by its `uid`, `name` or `type`.
    """

    KIND: ClassVar[Kind]

    metadata: Metadata = field(default_factory=Metadata)
    _origin: _Origin | None = field(default=None, init=False, repr=False, compare=False)

    def lookup(self, path: str) -> Any:
        """Returns the JSON at a field path as it was read, or None.

        The field need not be modelled. The path cannot go into a list.
        """
        return at(_stored(self), *keys(path))

    def condition(self, type: str) -> Condition | None:
        """Returns a condition as it was read from `status.conditions`, modelled or not."""
        conditions = decode(list[Condition], self.lookup("status.conditions") or [])
        return next((condition for condition in conditions if condition.type == type), None)

    def as_owner(self, *, controller: bool = False) -> OwnerReference:
        """Returns an owner reference to this object, optionally marked as the controller."""
        stored = _stored(self)
        return OwnerReference(
            api_version=stored["apiVersion"],
            kind=stored["kind"],
            name=self.metadata.name,
            uid=self.metadata.uid,
            controller=controller or None,
        )

    def adopt(self, child: Metadata) -> None:
        """Makes this object the controller of `child`.

        It also copies the cluster-name and watch-filter labels, so that the child belongs to the
        same Cluster and is handled by the same host.
        """
        own = self.as_owner(controller=True)
        others = [o for o in child.owner_references if not o.controller and o.uid != own.uid]
        child.owner_references = [*others, own]
        child.labels |= {k: v for k, v in self.metadata.labels.items() if k in INHERITED_LABELS}

    @classmethod
    def _from_json(cls, document: Json) -> Self:
        return decode(cls, document)

    def _to_json(self) -> Json:
        document: Json = without_nulls(encode(self))
        return document


@dataclass(kw_only=True)
class Untyped(Resource):
    """An object of any kind."""

    body: dict[str, Any] = field(default_factory=dict, repr=False)
    """Every field of the object except `apiVersion`, `kind` and `metadata`."""

    @classmethod
    def _from_json(cls, document: Json) -> Self:
        heading = ("apiVersion", "kind", "metadata")
        body = {key: value for key, value in document.items() if key not in heading}
        return cls(metadata=decode(Metadata, document["metadata"]), body=body)

    def _to_json(self) -> Json:
        document = super()._to_json()
        body: Json = document.pop("body")
        return body | document


R = TypeVar("R", bound=Resource)


def kind_of(model: type, chosen: Kind | None = None) -> Kind:
    """Returns `chosen` if it is given, and otherwise the model's `KIND`."""
    kind = chosen or getattr(model, "KIND", None)
    if not isinstance(kind, Kind):
        raise TypeError(f"{model.__name__} has no KIND, so it needs to be given a kind")
    return kind


def read(model: type[R], text: str, fields: Sequence[str] = ()) -> R:
    """Decodes an object that the host returned, and remembers its text."""
    document = json.loads(text)
    try:
        resource = model._from_json(document)
    except MismatchError as error:
        what = f"{document.get('kind')} {at(document, 'metadata', 'name')}"
        raise Error("InvalidObject", f"cannot decode {what}: {error}") from None
    resource._origin = _Origin(text, fields)
    return resource


def to_json(resource: Resource) -> Json:
    """Returns every field that the model holds, as JSON."""
    return resource._to_json()


def edit_of(resource: Resource) -> Edit | None:
    """Returns the edits since the object was read or staged, if there are any."""
    origin = origin_of(resource)
    if origin.staged is None:
        # Decoding again is cheaper than keeping a copy, since few objects are ever written.
        before = resource._from_json(_stored(resource))._to_json()
    else:
        before = json.loads(origin.staged)
    after = resource._to_json()
    return None if before == after else Edit(dumps(before), dumps(after))


def mark_staged(resource: Resource, edit: Edit) -> None:
    """Remembers that the host has this edit, so that it is not staged again."""
    origin_of(resource).staged = edit.after


def refresh(resource: Resource, text: str, fields: Sequence[str] = ()) -> None:
    """Updates the object in place to the state in `text`, which has these fields or else all."""
    fresh = read(type(resource), text, fields)
    _overwritten(resource, fresh)
    resource._origin = fresh._origin


def _overwritten(old: Any, new: Any) -> Any:
    """Returns `new`, reusing `old` where possible, because the plugin may still refer to it."""
    if type(old) is not type(new):
        return new
    if old == new:
        return old
    if isinstance(old, dict):
        entries = {key: _overwritten(old.get(key), value) for key, value in new.items()}
        old.clear()
        old.update(entries)
    elif isinstance(old, list):
        old[:] = new
    elif dataclasses.is_dataclass(old) and not new.__dataclass_params__.frozen:
        for name in (member.name for member in dataclasses.fields(old) if member.init):
            setattr(old, name, _overwritten(getattr(old, name), getattr(new, name)))
    else:
        return new
    return old


def origin_of(resource: Resource) -> _Origin:
    """Returns what the host sent, and fails for an object that the plugin has made."""
    if resource._origin is None:
        what = f"{type(resource).__name__} {resource.metadata.name}"
        raise HostError("invalid", f"{what} was not read from a cluster; get or create it first")
    return resource._origin


def _stored(resource: Resource) -> Json:
    document: Json = json.loads(origin_of(resource).text)
    return document
