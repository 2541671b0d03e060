"""Locks and fetches that a plugin's passes share. They do not reach the hosts of other shards."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from ._arguments import require
from ._errors import Error
from ._host import host
from ._json import dumps
from ._library_errors import failure_of
from ._model import MismatchError, decode, encode

__all__ = ["Lock", "fetch", "fetch_member", "forget", "lock", "try_lock"]

_T = TypeVar("_T")


class Lock:
    """A lock that the pass holds, which keeps the plugin's other passes out of a step.

    A `with` block releases it. Without one, it lasts until the pass has ended in any way and its
    changes to the subject are written.
    """

    def __init__(self, key: str) -> None:
        self._key: str | None = key

    def release(self) -> None:
        """Releases the lock. A second call does nothing."""
        if self._key is not None:
            host().unlock(self._key)
            self._key = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def lock(key: str) -> Lock:
    """Takes a lock, as in `with shared.lock("placement"):`.

    If another pass keeps it for more than a few seconds, this raises `Wait`, and the subject gets
    another pass when the lock is free.
    """
    require(str, key=key)
    host().lock(key)
    return Lock(key)


def try_lock(key: str) -> Lock | None:
    """Takes a lock if it is free."""
    require(str, key=key)
    return Lock(key) if host().try_lock(key) else None


def fetch(key: str, model: type[_T], request: Callable[[], _T], *, lifetime: float) -> _T:
    """Returns what `request` returns, and shares that with the passes of the same namespace.

    Only one of them calls `request` in `lifetime` seconds, while the others wait. They decode the
    result as `model`, such as `list[Vm]`. A failure is shared too, by its reason and message, for
    at most ten seconds.

    `key` must cover all that the result depends on, such as the server and the account.
    """
    require(str, key=key)
    text = host().get_fetched(key, None)
    return _decoded(model, _share(key, request, lifetime) if text is None else json.loads(text))


def fetch_member(
    key: str,
    member: str,
    model: type[_T],
    request: Callable[[], Mapping[str, _T]],
    *,
    lifetime: float,
) -> _T | None:
    """Works like `fetch` for a dict of `model`, and returns one of its entries.

    A pass that does not fetch decodes only that entry, so every machine can find itself in one long
    list.
    """
    require(str, key=key, member=member)
    text = host().get_fetched(key, member)
    entry = _share(key, request, lifetime).get(member) if text is None else json.loads(text)
    return None if entry is None else _decoded(model, entry)


def forget(key: str) -> None:
    """Drops the result of a fetch, so that the next pass that wants it fetches again."""
    require(str, key=key)
    host().put_fetched(key, "null", 0)


def _share(key: str, request: Callable[[], object], lifetime: float) -> Any:
    """Returns the result as JSON, so that the pass that fetches sees what the others see."""
    try:
        result = encode(request())
        text = dumps(result)
    except Exception as error:
        # The text of an unknown exception may hold credentials.
        unknown = Error("FetchFailed", f"a shared fetch raised {type(error).__name__}")
        failure = failure_of(error) or unknown
        host().fail_fetch(key, str(failure.reason), str(failure.message), lifetime)
        raise
    host().put_fetched(key, text, lifetime)
    return result


def _decoded(model: type[_T], value: object) -> _T:
    try:
        return decode(model, value)
    except MismatchError as error:
        raise Error("InvalidResponse", f"cannot decode a shared fetch: {error}") from None
