"""The fake host, which runs a plugin's passes natively."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from .. import _plugin
from .._errors import Error, Wait
from .._host import connected
from .._json import at, dumps
from .._permissions import Permissions
from .._reader import Reader
from ..http import Request, Response
from ..kube._resource import kind_of
from ..operation import Timing
from ._access import implied_permissions
from ._calls import Calls
from ._cluster import FakeCluster, find
from ._state import HostState, Report


class FakeHost:
    """A host that runs a plugin's passes natively, against in-memory clusters.

    It calls the function `plugin` with these settings, and grants the plugin its required
    permissions but not its optional ones.
    """

    def __init__(
        self, plugin: Callable[..., _plugin.Plugin], settings: Mapping[str, Any] | None = None
    ) -> None:
        text = dumps(dict(settings or {}))
        self._make = plugin
        self._plugin = _plugin.load(plugin, text)
        self._description = dumps(_plugin.describe(self._plugin))
        grants = [self._plugin.permissions, *map(implied_permissions, self._plugin.controllers)]
        self._state = HostState(
            settings=text, grants=grants, timing=self._plugin.operations or Timing()
        )

    @property
    def description(self) -> Any:
        """The document that the real host would receive from `describe`."""
        return json.loads(self._description)

    @property
    def management(self) -> FakeCluster:
        """The management cluster."""
        return self._state.management

    @property
    def workload(self) -> FakeCluster:
        """The workload cluster, which all subjects share."""
        return self._state.workload

    def grant(self, permissions: Permissions) -> None:
        """Grants further permissions, as an administrator does for HTTP origins."""
        self._state.grants.append(permissions)

    def serve(self, server: Callable[[Request], Response]) -> None:
        """Makes `server` answer every granted HTTP request.

        That includes those of urllib, requests, httpx and boto3. Without a server, requests fail
        with `not-sent`. There is no TLS handshake, so `server` must check any certificates itself.
        """
        self._state.server = server

    def advance(self, seconds: float) -> None:
        """Advances the clock of `runtime.now`, the memo and operations, from the start of 2026."""
        self._state.now += seconds

    def set_locked(self, key: str, locked: bool = True) -> None:
        """Makes another pass hold a lock, or release it."""
        if locked:
            self._state.foreign_locks.add(key)
        else:
            self._state.foreign_locks.discard(key)

    def reader(self, kind: str, key: str) -> Reader | None:
        """Returns the reader that a pass has set for this object, as long as the object exists."""
        uid = at(find(self.management, kind, key), "metadata", "uid")
        return self._state.readers_by_uid.get(uid)

    def reconcile(self, kind: str, key: str) -> Report:
        """Runs one pass over an object of the management cluster.

        An exception other than `Wait` or `Error` propagates, and no staged change is written. It
        raises `LookupError` if the real host would run no pass.
        """
        for spec in self._plugin.controllers:
            controlled = kind_of(spec.model, spec.kind)
            if controlled.name == kind:
                break
        else:
            raise LookupError(f"the plugin has no controller for {kind}")
        calls = Calls(self._state, spec, key)
        try:
            calls.begin()
            with connected(calls), calls.libraries.applied():
                _plugin.run(_plugin.load(self._make, self._state.settings), str(controlled))
        except (Wait, Error) as raised:
            calls.report.raised = raised
        calls.finish_operation()
        calls.end()
        return calls.report
