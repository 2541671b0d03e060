"""The fake host's reads and writes of Kubernetes objects."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._errors import HostError
from .._host import Query
from .._json import Json, at, dumps, keys
from . import _access
from ._cluster import FakeCluster, find, raise_injected
from ._patches import difference, merged, replaced_arrays
from ._selection import identity, matches, select
from ._sharing import Sharing


class Objects(Sharing):
    """The part of a `Host` that reads and writes objects within the plugin's grants."""

    def get(self, query: Query) -> str | None:
        key = self._granted_key("get", query)
        raise_injected(self._cluster(query), "get", query.kind.name)
        stored = find(self._cluster(query), query.kind.name, key)
        return None if self.hides("get", query, key, stored) else text_of(stored, query.fields)

    def list(self, query: Query) -> tuple[Sequence[str], str | None]:
        rules = _access.rules_for(self.state.grants, "list", query)
        cluster, namespace = self._cluster(query), self._namespace(query)
        raise_injected(cluster, "list", query.kind.name)
        stored = {key: cluster.get(query.kind.name, key) for key in cluster.keys(query.kind.name)}
        found = [
            key
            for key in stored
            if (not namespace or key.rpartition("/")[0] in ("", namespace))
            and (query.cursor is None or key.split("/") > query.cursor.split("/"))
            and _access.covers(rules, query, key, self.namespace)
            and not self.hides("list", query, key, stored[key])
            and matches(stored[key], query)
        ][: query.limit]
        cursor = found[-1] if found and len(found) == query.limit else None
        return [dumps(select(stored[key], query.fields)) for key in found], cursor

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

    def update(self, query: Query, stored: str, before: str, after: str) -> str:
        known, is_whole = json.loads(stored), False
        patch = difference(known, json.loads(before), json.loads(after))
        version = _required_version(query, known, patch)
        steps = {query.subresource: patch}
        if query.subresource is None and "status" in patch:
            steps["status"] = {"status": patch.pop("status")}
        for subresource, step in steps.items():
            if not step:
                continue
            target = replace(query, fields=(), subresource=subresource, resource_version=version)
            reply = json.loads(self.patch(target, dumps(step)))
            known = merged(known, step)
            # After an unconditional write, the new version may include changes that were never
            # read. It is therefore only adopted together with the whole object.
            if version is not None:
                version = reply["metadata"]["resourceVersion"]
                known = merged(known, {"metadata": {"resourceVersion": version}})
            if "creationTimestamp" in reply["metadata"]:
                known, is_whole = reply, True
        return dumps({"object": known, "isWhole": is_whole})

    def delete(self, query: Query) -> bool:
        return self._write("delete", query, None) is None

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


def text_of(stored: Any, fields: Sequence[str]) -> str | None:
    """Returns these fields of an object as JSON, if the object exists."""
    return None if stored is None else dumps(select(stored, fields))


def _required_version(query: Query, stored: Json, patch: Json) -> str | None:
    """Returns the version to which a patch may be applied, if it is conditional.

    It refuses to replace an array that was read only in part, which would drop the rest.
    """
    asked = [keys(path) for path in query.fields]
    arrays = replaced_arrays(stored, patch)
    for array in arrays:
        if asked and not any(array[: len(path)] == path for path in asked):
            what = f"{'.'.join(array)} of {query.name}"
            raise HostError("invalid", f"cannot replace {what} without reading all of it")
    return query.resource_version or (at(stored, "metadata", "resourceVersion") if arrays else None)
