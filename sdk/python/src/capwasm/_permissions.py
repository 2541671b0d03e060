"""What a plugin asks to be granted."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

from ._json import Json
from .kube import Kind, Resource
from .kube._resource import kind_of

Verb = Literal["get", "list", "create", "patch", "delete", "approve"]


@dataclass(frozen=True)
class Rule:
    """Verbs on resources of one group, such as `["servers", "servers/status"]`.

    The group or a resource may be `*`. Watching comes with reading.
    """

    group: str
    resources: Sequence[str]
    verbs: Sequence[Verb]
    _: KW_ONLY
    namespaces: Sequence[str] | None = None
    """None covers all, except that it covers Secrets in the subject's only; `["*"]` lifts that."""
    names: Sequence[str] | None = None

    @classmethod
    def of(
        cls,
        model: type[Resource] | Kind,
        *verbs: Verb,
        namespaces: Sequence[str] | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """A rule for one kind, without its subresources."""
        kind = model if isinstance(model, Kind) else kind_of(model)
        return cls(kind.group, [kind.resource], verbs, namespaces=namespaces, names=names)


@dataclass(frozen=True, kw_only=True)
class Permissions:
    """What a plugin asks to be granted. `capwasm pack` copies it into `plugin.yaml`."""

    management: Sequence[Rule] = ()
    workload: Sequence[Rule] = ()
    bootstrap_data: bool = False
    http: Sequence[str] = ()
    """Origins, such as `https://*.example.com`. Leave a site's own to `pack --allow-http`."""
    insecure_tls: Sequence[str] = ()
    """Origins whose certificates need not be verified."""
    readers: Sequence[str] = ()
    """Users whom `current.set_reader` may name: each a name, or the start of one and `*`."""
    cluster_readers: Sequence[str] = ()
    """The same for a cluster-scoped subject."""


def describe_permissions(permissions: Permissions) -> Json:
    """Their part of the description."""
    return {
        "management": [_describe_rule(rule) for rule in permissions.management],
        "workload": [_describe_rule(rule) for rule in permissions.workload],
        "bootstrapData": permissions.bootstrap_data,
        "http": permissions.http,
        "insecureTls": permissions.insecure_tls,
        "readers": permissions.readers or None,
        "clusterReaders": permissions.cluster_readers or None,
    }


def _describe_rule(rule: Rule) -> Json:
    return {
        "apiGroups": [rule.group],
        "resources": rule.resources,
        "verbs": rule.verbs,
        "namespaces": rule.namespaces,
        "resourceNames": rule.names,
    }
