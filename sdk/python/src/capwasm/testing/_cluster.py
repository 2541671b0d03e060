"""An in-memory API server."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

from .._errors import HostError, host_error
from .._host import Query
from .._json import Json, at
from .._model import encode
from .._permissions import Verb
from ._patches import merged

_EPOCH = "2026-01-01T00:00:00Z"


class FakeCluster:
    """An in-memory API server.

    Objects are named by their kind and a key, which is `namespace/name` or the name alone.
    """

    def __init__(self) -> None:
        self._objects: dict[tuple[str, str], Json] = {}
        self._serial = itertools.count(1)
        self._loses_reply = False
        self._failures: dict[tuple[str, str], list[HostError]] = {}

    def add(self, api_version: str, kind: str, key: str, /, **fields: Any) -> None:
        """Stores an object with these top-level fields. Bytes become base64, as in a Secret."""
        namespace, _, name = key.rpartition("/")
        heading = {
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {
                "name": name,
                "namespace": namespace or None,
                "uid": f"uid-{next(self._serial)}",
                "creationTimestamp": _EPOCH,
            },
        }
        self._store(kind, key, merged(encode(fields), heading))

    def get(self, kind: str, key: str) -> Any:
        """Returns a copy of an object's JSON, and raises `LookupError` if there is none."""
        if (kind, key) not in self._objects:
            raise LookupError(f"there is no {kind} {key}")
        return copy.deepcopy(self._objects[kind, key])

    def keys(self, kind: str) -> list[str]:
        """Returns the keys of a kind's objects, sorted by namespace and then by name."""
        found = (key for stored_kind, key in self._objects if stored_kind == kind)
        return sorted(found, key=lambda key: key.split("/"))

    def patch(self, kind: str, key: str, patch: Mapping[str, Any]) -> None:
        """Applies a merge patch, as another writer would."""
        self._store(kind, key, merged(self.get(kind, key), encode(patch)))

    def delete(self, kind: str, key: str) -> None:
        """Removes an object, or sets its deletion timestamp if it has finalizers."""
        self.patch(kind, key, {"metadata": {"deletionTimestamp": _EPOCH}})

    def lose_next_reply(self) -> None:
        """Makes the plugin's next write take effect, and then fail with `unknown-outcome`."""
        self._loses_reply = True

    def fail_next(self, verb: Verb, kind: str, error: HostError) -> None:
        """Makes the plugin's next call with this verb on this kind raise `error` and do nothing."""
        self._failures.setdefault((verb, kind), []).append(error)

    def _store(self, kind: str, key: str, stored: Json) -> None:
        metadata = stored["metadata"]
        metadata["resourceVersion"] = str(next(self._serial))
        self._objects[kind, key] = stored
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            del self._objects[kind, key]


def find(cluster: FakeCluster, kind: str, key: str) -> Json | None:
    """Returns the stored object itself, which the caller must not change."""
    return cluster._objects.get((kind, key))


def raise_injected(cluster: FakeCluster, verb: str, kind: str) -> None:
    """Raises the error that `fail_next` has prepared for this call, if there is one."""
    if errors := cluster._failures.get((verb, kind)):
        raise errors.pop(0)


def serve_write(cluster: FakeCluster, verb: str, query: Query, key: str, body: Any) -> Json | None:
    """Does what the API server would, and returns the object unless it is deleted."""
    kind = query.kind.name
    raise_injected(cluster, verb, kind)
    stored = find(cluster, kind, key)
    if verb == "create":
        if stored:
            raise host_error("api", f"{kind} {key} already exists", 409, "AlreadyExists")
        cluster.add(query.kind.api_version, kind, key, **body)
    elif stored:
        _check_preconditions(stored, query, key)
        if verb == "delete":
            cluster.delete(kind, key)
        else:
            cluster.patch(kind, key, body)
    elif verb == "patch":
        raise host_error("api", f"{kind} {key} does not exist", 404, "NotFound")
    if cluster._loses_reply:
        cluster._loses_reply = False
        raise HostError("unknown-outcome", "the connection closed before the reply")
    # A patch that releases the last finalizer is still answered with the object.
    return find(cluster, kind, key) or (merged(stored, body) if verb == "patch" else None)


def _check_preconditions(stored: Json, query: Query, key: str) -> None:
    for field, wanted in (("uid", query.uid), ("resourceVersion", query.resource_version)):
        if wanted and at(stored, "metadata", field) != wanted:
            raise host_error("api", f"{query.kind.name} {key} has another {field}", 409, "Conflict")
