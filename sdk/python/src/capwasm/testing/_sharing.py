"""The fake host's rules for using objects of other namespaces."""

import json
from typing import Any

from .._errors import HostError
from .._host import Query
from .._json import at
from . import _access
from ._cluster import find
from ._ownership import Ownership

_NAMESPACES = "capwasm.cluster.x-k8s.io/allowed-namespaces"
_SELECTOR = "capwasm.cluster.x-k8s.io/allowed-namespace-selector"


class Sharing(Ownership):
    """The part of a `Host` that limits a pass to the objects that its namespace may use."""

    def hides(self, verb: str, query: Query, key: str, stored: Any) -> bool:
        """Reports whether a read leaves this object out."""
        if _access.is_on_secrets(query):
            return verb == "list" and not (
                self._may_use(stored) or self._names_explicitly(verb, query, key)
            )
        return query.only_shared and not query.workload and not self._may_use(stored)

    def check_shared(self, verb: str, query: Query, key: str) -> None:
        """Refuses access to another namespace's Secret unless it is shared.

        A subject that is being deleted may still use a Secret that its namespace used before.
        """
        ours = self.namespace
        if not _access.is_on_secrets(query) or ours in ("", key.rpartition("/")[0]):
            return
        secret = find(self.state.management, "Secret", key)
        is_shared = verb != "create" and secret is not None and self._may_use(secret)
        is_needed = self._phase == "delete" and (ours, key) in self.state.used_foreign_secrets
        if is_shared or self._allows_cross_namespace() or self._names_explicitly(verb, query, key):
            self.state.used_foreign_secrets.add((ours, key))
        elif not (is_needed and verb in ("get", "patch")):
            self.report_backend_unavailable()
            raise HostError(
                "not-granted",
                f"the Secret {key} does not exist, or is not shared with the namespace {ours}; "
                f"its owner can add {ours} to its annotation {_NAMESPACES}",
            )

    def _may_use(self, stored: Any) -> bool:
        owner = at(stored, "metadata", "namespace")
        listed = at(stored, "metadata", "annotations", _NAMESPACES)
        selector = at(stored, "metadata", "annotations", _SELECTOR)
        needs_no_sharing = (
            self._allows_cross_namespace() if owner else listed is None and selector is None
        )
        return (
            self.namespace in ("", owner)
            or needs_no_sharing
            or not {"*", self.namespace}.isdisjoint((listed or "").replace(",", " ").split())
            or self._is_selected_by(selector or "")
        )

    def _names_explicitly(self, verb: str, query: Query, key: str) -> bool:
        """Reports whether a rule lists this namespace and, except for a create, this name too."""
        namespace, _, name = key.rpartition("/")
        return any(
            namespace in (rule.namespaces or ())
            and (verb == "create" or name in (rule.names or ()))
            for rule in _access.rules_for(self.state.grants, verb, query)
        )

    def _allows_cross_namespace(self) -> bool:
        return json.loads(self.state.settings).get("crossNamespace") in (True, "true")

    def _is_selected_by(self, selector: str) -> bool:
        """Reports whether the subject's namespace matches a selector of `key=value` terms."""
        labels = at(find(self.state.management, "Namespace", self.namespace), "metadata", "labels")
        parts = (requirement.partition("=") for requirement in selector.split(","))
        return all(sign and at(labels, key.strip()) == value.strip() for key, sign, value in parts)
