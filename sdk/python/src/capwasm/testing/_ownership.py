"""The fake host's marks, and its record of the backend."""

import hashlib
import re

from .._errors import HostError, NotOwnerError
from .._json import at
from .._mark import Mark
from ._state import Event
from ._subject import Subject

_MARK = "capwasm.cluster.x-k8s.io/mark"
_BACKEND = "capwasm.cluster.x-k8s.io/backend"


class Ownership(Subject):
    """The part of a `Host` that handles marks and the record of the backend."""

    def mark(self) -> Mark:
        mark = self._current_mark()
        if at(self._stored, "metadata", "annotations", _MARK) is None:
            self._store_annotation(_MARK, mark.text)
        return mark

    def check_owner(self, what: str, mark: str | None, provider_id: str | None) -> None:
        ours = self._current_mark()
        if mark in (ours.text, ours.name):
            return
        if mark and mark.startswith(f"{self.namespace}/"):
            message = f"{what} belongs to {mark.rpartition('/')[0]}, by its mark {mark}"
        elif mark and "/" in mark:
            message = f"{what} belongs to another namespace, by its mark"
        elif mark:
            message = f"{what} has another object's mark"
        elif provider_id and provider_id == at(self._stored, "spec", "providerID"):
            return
        else:
            message = f"{what} has no mark, so somebody else has made it"
        if self._phase == "delete":
            kind, text = self.kind.name, f"{message}; it is left as it is"
            event = Event(kind=kind, key=self.key, reason="NotOwner", message=text, warning=True)
            self.report.events.append(event)
        raise NotOwnerError("not-owner", message)

    def set_backend(self, backend: str) -> None:
        if not 1 <= len(backend) <= 512:
            raise HostError("invalid", "the ID of a backend has 1 to 512 characters")
        self._set("metadata", "annotations", {_BACKEND: backend})

    def check_backend(self, backend: str) -> bool:
        recorded = at(self._staged, "metadata", "annotations", _BACKEND)
        if recorded not in (None, backend):
            self.report_backend_unavailable()
            message = f"the backend that answers is {backend}, and not {recorded}"
            raise HostError("wrong-backend", message)
        return recorded is not None

    def report_backend_unavailable(self) -> None:
        self.report.backend_unavailable = True

    def _current_mark(self) -> Mark:
        """Returns the stored mark, or the mark that the subject would get.

        A test can simulate a handover by storing another object's mark.
        """
        metadata = self._stored["metadata"]
        fresh = f"{self.namespace}/{metadata['name']}/{_hash(metadata['uid'])}"
        text = at(metadata, "annotations", _MARK) or fresh
        label = re.sub("[^a-z0-9]", "-", text.partition("/")[2].partition("/")[0])
        if not label[:1].isalpha():
            label = f"m{label}"
        return Mark(text=text, name=f"{label[:46]}-{_hash(text)}")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
