"""The fake host's answers to a plugin's calls."""

import base64
import json
import os
from collections.abc import Sequence
from typing import Any

from .._errors import HostError
from .._host import Query
from .._json import at, dumps
from ..capi import Bootstrap
from ..http import Request, Response
from . import _access
from ._cluster import FakeCluster, find
from ._readers import Readers
from ._selection import identity, matches, select
from ._sharing import Sharing
from ._state import Event, NotSentError
from ._tls import check_tls_options


class Calls(Sharing, Readers):
    """Implements `Host` for one pass."""

    def settings(self) -> str:
        return self.state.settings

    def lane(self) -> int:
        return 0

    def cluster(self, fields: Sequence[str]) -> str | None:
        return _text(self.context("Cluster"), fields)

    def machine(self, fields: Sequence[str]) -> str | None:
        return _text(self.context("Machine"), fields)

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

    def get(self, query: Query) -> str | None:
        key = self._granted_key("get", query)
        stored = find(self._cluster(query), query.kind.name, key)
        return None if self.hides("get", query, key, stored) else _text(stored, query.fields)

    def list(self, query: Query) -> tuple[Sequence[str], str | None]:
        rules = _access.rules_for(self.state.grants, "list", query)
        cluster, namespace = self._cluster(query), self._namespace(query)
        stored = {key: cluster.get(query.kind.name, key) for key in cluster.keys(query.kind.name)}
        keys = [
            key
            for key in stored
            if (not namespace or key.rpartition("/")[0] in ("", namespace))
            and (query.cursor is None or key.split("/") > query.cursor.split("/"))
            and _access.covers(rules, query, key, self.namespace)
            and not self.hides("list", query, key, stored[key])
            and matches(stored[key], query)
        ][: query.limit]
        cursor = keys[-1] if keys and len(keys) == query.limit else None
        return [dumps(select(stored[key], query.fields)) for key in keys], cursor

    def create(self, query: Query, document: str) -> str:
        return dumps(self._write("create", query, json.loads(document)))

    def patch(self, query: Query, patch: str) -> str:
        stored = self._write("patch", query, json.loads(patch))
        whole = Query(
            kind=query.kind, namespace=query.namespace, name=query.name, workload=query.workload
        )
        try:
            self._granted_key("get", whole)
        except HostError:
            return dumps(identity(stored))
        return dumps(stored)

    def delete(self, query: Query) -> bool:
        return self._write("delete", query, None) is None

    def send(self, request: Request) -> Response:
        check_tls_options(request)
        _access.check_request(self.state.grants, request)
        if self.state.server is None:
            raise NotSentError
        return self.state.server(request)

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

    def _cluster(self, query: Query) -> FakeCluster:
        return self.state.workload if query.workload else self.state.management

    def _namespace(self, query: Query) -> str:
        if query.kind.cluster_scoped or query.all_namespaces:
            return ""
        return query.namespace or ("" if query.workload else self.namespace)

    def _granted_key(self, verb: str, query: Query) -> str:
        rules = _access.rules_for(self.state.grants, verb, query)
        if not query.name:
            raise HostError("invalid", f"a {verb} needs a name")
        namespace = self._namespace(query)
        # If the test added the object without a namespace, its kind is cluster-scoped.
        unscoped = not namespace or find(self._cluster(query), query.kind.name, query.name)
        key = query.name if unscoped else f"{namespace}/{query.name}"
        if not _access.covers(rules, query, key, self.namespace):
            raise _access.not_granted(f"{verb} on {query.kind.name} {key}")
        self.check_shared(verb, query, key)
        return key

    def _write(self, verb: str, query: Query, body: Any) -> Any:
        return self.write(self._cluster(query), verb, query, self._granted_key(verb, query), body)


def _text(stored: Any, fields: Sequence[str]) -> str | None:
    return None if stored is None else dumps(select(stored, fields))
