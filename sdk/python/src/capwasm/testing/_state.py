"""The fake host's state between passes, and its report of one pass."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._errors import Error, HostError, Wait
from .._permissions import Permissions
from .._reader import Reader
from ..http import Request, Response
from ..operation import Timing
from ._cluster import FakeCluster


class ReplyLostError(HostError):
    """A test's server raises this after it has acted on a request."""

    def __init__(self) -> None:
        super().__init__("unknown-outcome", "the connection closed before the reply")


class NotSentError(HostError):
    """A test's server raises this to be unreachable."""

    def __init__(self) -> None:
        super().__init__("not-sent", "the connection was refused")


@dataclass(kw_only=True)
class Event:
    """An event that a pass recorded, on the object with this kind and key."""

    kind: str
    key: str
    reason: str
    message: str
    warning: bool


@dataclass(kw_only=True)
class Write:
    """A `create`, `patch` or `delete` that a pass sent, or a patch of what it staged."""

    verb: str
    kind: str
    key: str
    subresource: str | None
    body: Any


@dataclass(kw_only=True)
class Report:
    """A record of what one pass did."""

    raised: Wait | Error | None = None
    """The exception with which the pass ended, or None if it was done."""
    writes: list[Write] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    requeue_after: float | None = None
    backend_unavailable: bool = False
    """Whether the pass found its backend unavailable.

    That is so if it called `current.report_backend_unavailable`, reached the wrong backend, or was
    refused an unshared Secret.
    """

    @property
    def reason(self) -> str | None:
        """The reason of the wait or failure, or None if the pass was done."""
        return None if self.raised is None else self.raised.reason


@dataclass(kw_only=True)
class HostState:
    settings: str
    grants: list[Permissions]
    management: FakeCluster = field(default_factory=FakeCluster)
    workload: FakeCluster = field(default_factory=FakeCluster)
    server: Callable[[Request], Response] | None = None
    memo: dict[str, tuple[bytes, float]] = field(default_factory=dict)
    """The memo's values, with the times at which they expire."""
    used_foreign_secrets: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a namespace and the key of another namespace's Secret that it has used."""
    readers_by_uid: dict[str, Reader] = field(default_factory=dict)
    foreign_locks: set[str] = field(default_factory=set)
    """The keys of the locks that other passes hold."""
    fetched: dict[tuple[str, str], tuple[str | Error, float]] = field(default_factory=dict)
    """The shared results by namespace and key, with the times at which they expire."""
    timing: Timing
    now: float = 1_767_225_600
