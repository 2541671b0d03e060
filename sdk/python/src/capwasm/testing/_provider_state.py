"""The state that a plugin keeps on its subject in the fake host."""

import json
from contextlib import suppress

from .._errors import HostError
from .._json import at, dumps
from ._patches import merged
from ._subject import Subject

_ANNOTATION = "capwasm.cluster.x-k8s.io/state"
_MAX_BYTES = 16 * 1024


class ProviderState(Subject):
    """The part of a `Host` that keeps the state in an annotation, and shows it in the status."""

    def provider_state(self) -> str:
        text: str = at(self._staged, "metadata", "annotations", _ANNOTATION) or "{}"
        with suppress(ValueError):
            if isinstance(json.loads(text), dict):
                return text
        raise HostError("invalid", f"the annotation {_ANNOTATION} is damaged")

    def set_provider_state(self, state: str) -> None:
        members = merged({}, json.loads(state))
        if not isinstance(members, dict):
            raise HostError("invalid", "the state must be a JSON object")
        if len(dumps(members).encode()) > _MAX_BYTES:
            raise HostError("invalid", f"the state is past {_MAX_BYTES} bytes")
        self._annotate(_ANNOTATION, dumps(members) if members else None)
        if members != (at(self._staged, "status", "providerState") or {}):
            self._set("status", "providerState", None)
            self._set("status", "providerState", members or None)

    def store_state(self) -> None:
        """Stores the annotation alone, as the host does before a request that changes something."""
        text = at(self._staged, "metadata", "annotations", _ANNOTATION)
        if text != at(self._stored, "metadata", "annotations", _ANNOTATION):
            try:
                self._store_annotation(_ANNOTATION, text)
            except HostError as error:
                raise HostError("not-sent", error.message) from None
