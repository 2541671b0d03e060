"""The fake host's answers to a plugin's calls."""

import base64
import os
from collections.abc import Sequence
from functools import cached_property

from .._errors import HostError
from .._host import Query
from .._json import at
from ..capi import Bootstrap
from ..http import Request, Response
from . import _access
from ._addresses import Addresses
from ._cluster import find
from ._libraries import LibraryPatches
from ._nodes import Nodes
from ._objects import text_of
from ._operations import READ_ONLY_METHODS, Operations
from ._provider_state import ProviderState
from ._readers import Readers
from ._shared import Shared
from ._state import Event, NotSentError
from ._tls import check_tls_options


class Calls(Addresses, Nodes, Operations, ProviderState, Readers, Shared):
    """Implements `Host` for one pass."""

    @cached_property
    def libraries(self) -> LibraryPatches:
        return LibraryPatches()

    def settings(self) -> str:
        return self.state.settings

    def lane(self) -> int:
        return 0

    def cluster(self, fields: Sequence[str]) -> str | None:
        return text_of(self.context("Cluster"), fields)

    def machine(self, fields: Sequence[str]) -> str | None:
        return text_of(self.context("Machine"), fields)

    def bootstrap_data(self) -> Bootstrap | None:
        if not any(granted.bootstrap_data for granted in self.state.grants):
            raise _access.not_granted("bootstrap data")
        name = at(self.context("Machine"), "spec", "bootstrap", "dataSecretName")
        if name is None:
            return None
        data = at(find(self.state.management, "Secret", f"{self.namespace}/{name}"), "data")
        if at(data, "value") is None:
            message = f"the bootstrap Secret {name} does not exist, or lacks the key value"
            raise HostError("api", message, status=404, reason="NotFound")
        format = base64.b64decode(data.get("format", "")).decode()
        return Bootstrap(data=base64.b64decode(data["value"]), format=format or None)

    def send(self, request: Request) -> Response:
        check_tls_options(request)
        _access.check_request(self.state.grants, request)
        if request.method not in READ_ONLY_METHODS:
            self.store_state()
        if self.state.server is None:
            raise NotSentError
        try:
            with self.libraries.suspended():
                response = self.state.server(request)
        except HostError as error:
            if error.code in ("unknown-outcome", "too-large"):
                self.note_request(request.method, None)
            raise
        self.note_request(request.method, response.status)
        return response

    def event(self, on: Query | None, reason: str, message: str, warning: bool) -> None:
        kind = (self.kind if on is None else on.kind).name
        key = self.key if on is None else self._granted_key("get", on)
        if find(self.state.management, kind, key):
            event = Event(kind=kind, key=key, reason=reason, message=message, warning=warning)
            self.report.events.append(event)

    def now(self) -> float:
        return self.state.now

    def random(self, length: int) -> bytes:
        return os.urandom(length)

    def memo_get(self, key: str) -> bytes | None:
        value, expiry = self.state.memo.get(key, (None, 0))
        return value if expiry > self.state.now else None

    def memo_set(self, key: str, value: bytes, lifetime: float) -> None:
        self.state.memo[key] = (value, self.state.now + lifetime)

    def memo_add(self, key: str, value: bytes, lifetime: float) -> bool:
        absent = self.memo_get(key) is None
        if absent:
            self.memo_set(key, value, lifetime)
        return absent
