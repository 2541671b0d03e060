"""What outlives a pass of the fake host."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._errors import Error, HostError, Wait
from .._permissions import Permissions
from .._reader import Reader
from ..http import Request, Response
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
    """What one pass did."""

    raised: Wait | Error | None = None
    """None if it was done."""
    writes: list[Write] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    requeue_after: float | None = None
    backend_unavailable: bool = False
    """Whether it called `current.report_backend_unavailable`, or met another backend."""

    @property
    def reason(self) -> str | None:
        """Why it waits or failed, or None if it was done."""
        return None if self.raised is None else self.raised.reason


@dataclass(kw_only=True)
class World:
    settings: str
    grants: list[Permissions]
    management: FakeCluster = field(default_factory=FakeCluster)
    workload: FakeCluster = field(default_factory=FakeCluster)
    server: Callable[[Request], Response] | None = None
    memo: dict[str, tuple[bytes, float]] = field(default_factory=dict)
    """Values, and when they expire."""
    loans: set[tuple[str, str]] = field(default_factory=set)
    """Each is a namespace, and the key of another's Secret that it has used."""
    readers_by_uid: dict[str, Reader] = field(default_factory=dict)
    now: float = 1_767_225_600
