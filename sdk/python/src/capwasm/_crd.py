"""Generates CRDs from a plugin's own types."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Literal

from ._json import Json
from ._model import Field, schema_of
from ._providers import ClusterProvider, MachineProvider
from .capi import FailureDomain
from .kube import Kind, Resource
from .kube._resource import kind_of

Role = Literal["infra-cluster", "infra-machine", "plain"]


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`, as in `Column("Ready", "boolean", ".status.ready")`."""

    name: str
    type: Literal["string", "boolean", "integer", "number", "date"]
    json_path: str
    _: KW_ONLY
    wide: bool = False
    """Whether the column shows only with `-o wide`."""


@dataclass(frozen=True)
class Crd:
    """A CRD for `capwasm crds` to print. The running host follows whichever is installed."""

    model: type[Resource | MachineProvider | ClusterProvider]
    _: KW_ONLY
    kind: Kind | None = None
    """The kind to use instead of the model's `KIND`."""
    role: Role | None = None
    """The role in the Cluster API contract, which a provider has by default.

    An infrastructure role adds the contract's fields, labels and columns.
    """
    template: Literal["mutable", "immutable"] | None = None
    """If set, the CRD of `<Kind>Template` is generated too.

    A machine provider has an immutable template by default.
    """
    short_names: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[Column] = ()


def role_of(model: type) -> Role:
    """Returns the default role of a model."""
    if issubclass(model, MachineProvider):
        return "infra-machine"
    return "infra-cluster" if issubclass(model, ClusterProvider) else "plain"


def describe_crd(crd: Crd) -> Json:
    """Returns the CRD's entry in the description's `kinds`."""
    kind = kind_of(crd.model, crd.kind)
    is_machine = issubclass(crd.model, MachineProvider)
    return {
        "group": kind.group,
        "version": kind.version or None,
        "kind": kind.name,
        "resource": kind.resource,
        "role": crd.role or role_of(crd.model),
        "clusterScoped": kind.cluster_scoped,
        "schema": _object_schema(crd.model),
        "template": crd.template or ("immutable" if is_machine else None),
        "shortNames": crd.short_names,
        "labels": crd.labels,
        "columns": [
            {
                "name": column.name,
                "type": column.type,
                "jsonPath": column.json_path,
                "priority": 1 if column.wide else None,
            }
            for column in crd.columns
        ],
    }


def _object_schema(model: type) -> Json:
    schema = schema_of(model)
    if issubclass(model, Resource):
        del schema["properties"]["metadata"]
        return schema
    status: Json = {
        "type": "object",
        "description": "What the provider has seen.",
        "properties": {},
    }
    if issubclass(model, ClusterProvider):
        domains = Annotated[list[FailureDomain], Field("Where this cluster's machines can go.")]
        status["properties"]["failureDomains"] = schema_of(domains)
    return {
        "type": "object",
        "description": schema.get("description"),
        "required": ["spec"] if "required" in schema else None,
        "properties": {"spec": schema, "status": status},
    }
