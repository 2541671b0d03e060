"""Events, the clock, random bytes and the memo cache. For the log, use `logging` or `print`."""

from datetime import UTC, datetime

from ._arguments import require, require_count
from ._host import host

__all__ = ["event", "memo_add", "memo_get", "memo_set", "now", "random"]


def event(reason: str, message: str, *, warning: bool = False) -> None:
    """Records a Kubernetes event on the subject.

    The host aggregates repeated events. For other objects, see `Api.event`.
    """
    require(str, reason=reason, message=message)
    host().event(None, reason, message, warning)


def now() -> datetime:
    """Returns the time in UTC. Unlike `datetime.now`, it follows the clock of a `FakeHost`."""
    return datetime.fromtimestamp(host().now(), UTC)


def random(length: int) -> bytes:
    """Returns cryptographically secure random bytes, at most 64 KiB of them."""
    require_count(length=length)
    return host().random(length)


def memo_get(key: str) -> bytes | None:
    """Reads an entry of the memo, a cache that all passes of one plugin revision share.

    The host may evict an entry at any time, so use the memo to save work and never to hold state.
    """
    require(str, key=key)
    return host().memo_get(key)


def memo_set(key: str, value: bytes, *, lifetime: float) -> None:
    """Writes an entry of the memo for some seconds. A lifetime of zero removes it."""
    require(str, key=key)
    require(bytes, value=value)
    host().memo_set(key, value, lifetime)


def memo_add(key: str, value: bytes, *, lifetime: float) -> bool:
    """Writes a memo entry unless the key exists, and reports whether it did.

    When many passes want to refresh the same thing, this picks one of them.
    """
    require(str, key=key)
    require(bytes, value=value)
    return host().memo_add(key, value, lifetime)
