"""The permissions that a plugin requests."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

from . import ipam
from ._json import Json
from .kube import Kind, Resource
from .kube._resource import kind_of

Verb = Literal["get", "list", "create", "patch", "delete", "approve"]


@dataclass(frozen=True)
class Rule:
    """A rule that allows some verbs on resources of one API group, as in RBAC.

    An example of `resources` is `["servers", "servers/status"]`. The group or a resource may be
    `*`. The verbs `get` and `list` include watching.
    """

    group: str
    resources: Sequence[str]
    verbs: Sequence[Verb]
    _: KW_ONLY
    namespaces: Sequence[str] | None = None
    """Restricts the rule to a list of namespaces.

    Without a list, the rule covers all namespaces, except that it covers Secrets only in the
    subject's namespace. Use `*` to cover Secrets in every namespace.
    """
    names: Sequence[str] | None = None

    @classmethod
    def of(
        cls,
        model: type[Resource] | Kind,
        *verbs: Verb,
        namespaces: Sequence[str] | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """Returns a rule for one kind, without its subresources."""
        kind = model if isinstance(model, Kind) else kind_of(model)
        return cls(kind.group, [kind.resource], verbs, namespaces=namespaces, names=names)


_ADDRESS_RULES = (
    Rule(ipam.GROUP, ["ipaddressclaims"], ["get", "create", "patch"]),
    Rule(ipam.GROUP, ["ipaddresses"], ["get"]),
)
_NODE_RULES = (Rule("", ["nodes"], ["get", "list", "patch"]),)


@dataclass(frozen=True, kw_only=True)
class Permissions:
    """The permissions that a plugin requests. `capwasm pack` copies them into `plugin.yaml`."""

    management: Sequence[Rule] = ()
    workload: Sequence[Rule] = ()
    bootstrap_data: bool = False
    addresses: bool = False
    """Adds the rules for claiming addresses from Cluster API's IPAM."""
    nodes: bool = False
    """Adds the rule for `current.set_node_provider_id`."""
    http: Sequence[str] = ()
    """The origins that the plugin may call, such as `https://*.example.com`.

    If an origin differs between installations, leave it to `capwasm pack --allow-http`.
    """
    insecure_tls: Sequence[str] = ()
    """The origins for which the plugin may skip certificate verification."""
    readers: Sequence[str] = ()
    """The users that `current.set_reader` may name for a namespaced subject.

    Each is a user name, or a prefix followed by `*`.
    """
    cluster_readers: Sequence[str] = ()
    """The users that `current.set_reader` may name for a cluster-scoped subject."""


def rules_of(permissions: Permissions, *, workload: bool) -> list[Rule]:
    """Returns the rules for one cluster, with those that `addresses` and `nodes` stand for."""
    if workload:
        return [*permissions.workload, *(_NODE_RULES if permissions.nodes else ())]
    return [*permissions.management, *(_ADDRESS_RULES if permissions.addresses else ())]


def describe_permissions(permissions: Permissions) -> Json:
    """Returns the permissions in the form that the plugin's description uses."""
    return {
        "management": [_describe_rule(rule) for rule in rules_of(permissions, workload=False)],
        "workload": [_describe_rule(rule) for rule in rules_of(permissions, workload=True)],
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
