"""Events, time, randomness and a little memory. For the log, use `logging` or `print`."""

from datetime import UTC, datetime

from ._arguments import require, require_count
from ._host import host

__all__ = ["event", "memo_add", "memo_get", "memo_set", "now", "random"]


def event(reason: str, message: str, *, warning: bool = False) -> None:
    """Records an event on the subject. Repeats are folded. For other objects, see `Api.event`."""
    require(str, reason=reason, message=message)
    host().event(None, reason, message, warning)


def now() -> datetime:
    """The time in UTC. Unlike `datetime.now`, it follows the clock of a `FakeHost`."""
    return datetime.fromtimestamp(host().now(), UTC)


def random(length: int) -> bytes:
    """Up to 64 KiB of bytes fit for keys and tokens."""
    require_count(length=length)
    return host().random(length)


def memo_get(key: str) -> bytes | None:
    """Reads the memo, a cache that the passes of a revision share.

    An entry can vanish at any time, so it saves work but never holds state.
    """
    require(str, key=key)
    return host().memo_get(key)


def memo_set(key: str, value: bytes, *, lifetime: float) -> None:
    """Writes an entry of the memo for some seconds. A lifetime of zero removes it."""
    require(str, key=key)
    require(bytes, value=value)
    host().memo_set(key, value, lifetime)


def memo_add(key: str, value: bytes, *, lifetime: float) -> bool:
    """Writes an entry unless it exists, and says whether it did: of many passes, one goes ahead."""
    require(str, key=key)
    require(bytes, value=value)
    return host().memo_add(key, value, lifetime)
