"""The fake host's locks and shared fetches. It runs one pass at a time, so none has to wait."""

import json
from functools import cached_property

from .._errors import Error, HostError
from .._json import dumps
from ._subject import Subject

_MAX_KEY_BYTES = 1024
_MAX_LOCKS = 64
_LOCK_RETRY = 30
_MAX_FAILURE_LIFETIME = 10


class Shared(Subject):
    """The part of a `Host` that handles what a plugin's passes share."""

    @cached_property
    def _locks(self) -> set[str]:
        return set()

    def lock(self, key: str) -> None:
        if key in self._locks:
            raise HostError("invalid", "this pass already holds that lock")
        if not self.try_lock(key):
            message = "another object is at a step that only one may take at a time"
            raise self.stopped("pending", "WaitingForLock", message, _LOCK_RETRY)

    def try_lock(self, key: str) -> bool:
        self._check_key(key)
        is_free = key not in self._locks | self.state.foreign_locks
        if is_free:
            self._locks.add(key)
        return is_free

    def unlock(self, key: str) -> None:
        self._locks.discard(key)

    def get_fetched(self, key: str, member: str | None) -> str | None:
        result, expiry = self.state.fetched.get((self.namespace, key), ("", 0))
        if expiry <= self.state.now:
            self._check_key(f"\0{self.namespace}/{key}")
            return None
        if isinstance(result, Error):
            raise self.stopped("failed", result.reason, result.message, expiry - self.state.now)
        if member is None:
            return result
        members = json.loads(result)
        if not isinstance(members, dict):
            raise HostError("invalid", "the result has no members")
        return dumps(members.get(member))

    def put_fetched(self, key: str, value: str, lifetime: float) -> None:
        self.state.fetched[self.namespace, key] = (value, self.state.now + lifetime)

    def fail_fetch(self, key: str, reason: str, message: str, lifetime: float) -> None:
        expiry = self.state.now + min(lifetime, _MAX_FAILURE_LIFETIME)
        self.state.fetched[self.namespace, key] = (Error(reason, message), expiry)

    def _check_key(self, key: str) -> None:
        if len(key.encode()) > _MAX_KEY_BYTES:
            raise HostError("invalid", f"a key is past {_MAX_KEY_BYTES} bytes")
        if len(self._locks) >= _MAX_LOCKS:
            raise HostError("invalid", f"a pass can hold {_MAX_LOCKS} locks")
