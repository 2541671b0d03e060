"""Checks a plugin's calls against the permissions that it declares."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from .._errors import HostError
from .._host import Query
from .._permissions import Permissions, Rule, rules_of
from .._plugin import ControllerSpec
from ..http import Request
from ..kube._resource import kind_of


def implied_permissions(spec: ControllerSpec) -> Permissions:
    """Returns the permissions that a controller has on its own kind without declaring them."""
    kind = kind_of(spec.model, spec.kind)
    rules = [Rule.of(kind, "get", "list")]
    if not spec.read_only:
        rules.append(Rule(kind.group, [kind.resource, f"{kind.resource}/status"], ["patch"]))
    return Permissions(management=rules)


def not_granted(what: str) -> HostError:
    return HostError("not-granted", f"the plugin has no permission for {what}")


def rules_for(grants: Iterable[Permissions], verb: str, query: Query) -> list[Rule]:
    """Returns the rules that allow this verb on the query's resource, or raises an error."""
    suffix = f"/{query.subresource}" if query.subresource else ""
    rules = [
        rule
        for granted in grants
        for rule in rules_of(granted, workload=query.workload)
        if _includes(rule.verbs, verb)
        and rule.group in ("*", query.kind.group)
        and {f"*{suffix}", query.kind.resource + suffix}.intersection(rule.resources)
    ]
    if not rules:
        cluster = "workload" if query.workload else "management"
        raise not_granted(f"{verb} on {query.kind.resource}{suffix} in the {cluster} cluster")
    return rules


def is_on_secrets(query: Query) -> bool:
    return str(query.kind) == "Secret" and not query.workload


def covers(rules: Iterable[Rule], query: Query, key: str, subjects_namespace: str) -> bool:
    """Reports whether one of the rules covers the object with this key."""
    namespace, _, name = key.rpartition("/")
    default_namespaces = [subjects_namespace] if is_on_secrets(query) else ["*"]
    return any(
        _includes(rule.namespaces or default_namespaces, namespace)
        and _includes(rule.names or ["*"], name)
        for rule in rules
    )


def check_request(grants: Sequence[Permissions], request: Request) -> None:
    origin = _origin(request.url)

    def is_among(wanted: str, patterns: Iterable[str]) -> bool:
        # Brackets belong to an IPv6 address, and are no character class.
        return any(
            pattern == "*" or fnmatchcase(wanted, _origin(pattern).replace("[", "[[]"))
            for pattern in patterns
        )

    if not any(is_among(origin, granted.http) for granted in grants):
        raise not_granted(f"requests to {origin}")
    if request.server_name is not None:
        name = request.server_name.strip().lower()
        host = f"[{name}]" if ":" in name else name
        named = f"https://{host}:{origin.rpartition(':')[2]}"
        if not any(is_among(named, granted.http) for granted in grants):
            raise not_granted(f"the TLS server name {name}, which needs {named}")
    if not request.verify and not any(is_among(origin, granted.insecure_tls) for granted in grants):
        raise not_granted(f"skipping TLS verification for {origin}")


def _includes(granted: Sequence[str], wanted: str) -> bool:
    return "*" in granted or wanted in granted


def _origin(url: str) -> str:
    parts = urlsplit(url)
    authority = parts.netloc.rpartition("@")[2].lower()
    if ":" not in authority.rpartition("]")[2]:
        authority += ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{authority}"
