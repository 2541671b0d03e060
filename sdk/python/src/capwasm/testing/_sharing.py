"""What the fake host lets a pass use of other namespaces."""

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
    """The part of a `Host` that keeps a pass to what is open to its subject's namespace."""

    def hides(self, verb: str, query: Query, key: str, stored: Any) -> bool:
        """Whether a read leaves this object out."""
        if _access.is_on_secrets(query):
            return verb == "list" and not (self._is_open(stored) or self._names(verb, query, key))
        return query.only_shared and not query.workload and not self._is_open(stored)

    def check_shared(self, verb: str, query: Query, key: str) -> None:
        """Refuses another namespace's Secret unless it is shared, or a deletion still needs it."""
        ours = self.namespace
        if not _access.is_on_secrets(query) or ours in ("", key.rpartition("/")[0]):
            return
        secret = find(self.world.management, "Secret", key)
        is_shared = verb != "create" and secret is not None and self._is_open(secret)
        is_needed = self._phase == "delete" and (ours, key) in self.world.loans
        if is_shared or self._opens_all() or self._names(verb, query, key):
            self.world.loans.add((ours, key))
        elif not (is_needed and verb in ("get", "patch")):
            self.report_backend_unavailable()
            raise HostError(
                "not-granted",
                f"the Secret {key} does not exist, or is not shared with the namespace {ours}; "
                f"its owner can add {ours} to its annotation {_NAMESPACES}",
            )

    def _is_open(self, stored: Any) -> bool:
        owner = at(stored, "metadata", "namespace")
        listed = at(stored, "metadata", "annotations", _NAMESPACES)
        selector = at(stored, "metadata", "annotations", _SELECTOR)
        is_open_anyway = self._opens_all() if owner else listed is None and selector is None
        return (
            self.namespace in ("", owner)
            or is_open_anyway
            or not {"*", self.namespace}.isdisjoint((listed or "").replace(",", " ").split())
            or self._is_selected_by(selector or "")
        )

    def _names(self, verb: str, query: Query, key: str) -> bool:
        """Whether a rule names this namespace and, for what exists already, this object."""
        namespace, _, name = key.rpartition("/")
        return any(
            namespace in (rule.namespaces or ())
            and (verb == "create" or name in (rule.names or ()))
            for rule in _access.rules_for(self.world.grants, verb, query)
        )

    def _opens_all(self) -> bool:
        return json.loads(self.world.settings).get("crossNamespace") in (True, "true")

    def _is_selected_by(self, selector: str) -> bool:
        """The fake host knows only requirements of the form `key=value`."""
        labels = at(find(self.world.management, "Namespace", self.namespace), "metadata", "labels")
        parts = (requirement.partition("=") for requirement in selector.split(","))
        return all(sign and at(labels, key.strip()) == value.strip() for key, sign, value in parts)
