"""Changes in the backend that outlast a pass or a crash.

A subject has one operation at a time. The host stores it before the request is sent, remembers its
job, and keeps the plugin from repeating a request that may yet take effect. A pass first calls
`follow`, then looks at the backend, and calls `start` for whatever is still missing.
"""

import json
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Literal, NoReturn

from ._arguments import require, require_optional
from ._errors import Error, Wait
from ._host import host
from ._json import dumps, without_nulls
from ._subject import stage_open_edits

__all__ = [
    "Accepted",
    "Failed",
    "Job",
    "Operation",
    "Timing",
    "check",
    "follow",
    "forget",
    "last",
    "restore",
    "send",
    "start",
]


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The pace of a plugin's operations, in seconds."""

    poll: float = 10
    """The longest time between two questions about a job."""
    hold: float = 120
    """How long an operation that failed or got no answer is not started again.

    Make it longer than it can take for the effect of a request to show in the backend.
    """


@dataclass(frozen=True)
class Failed:
    """A job has failed. Starting its operation again raises this as an `Error` during the hold."""

    message: str
    _: KW_ONLY
    reason: str = "JobFailed"


Job = Literal["running", "succeeded", "unknown"] | Failed
"""What the backend says of a job. After `unknown`, the operation counts as unanswered."""


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """The backend's answer to the request of `send`."""

    job: str | None = None
    """The ID of the job. Without one, the operation has already succeeded."""
    data: str | None = None
    """A note that replaces the operation's `data`."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """The record of a subject's last operation. Whoever can edit the subject can forge it."""

    name: str
    state: Literal["unanswered", "running", "succeeded", "failed"]
    """How far it has got. The host forgets a success at the end of the pass that learns it."""
    started: datetime
    job: str | None
    data: str | None
    repeatable: bool
    expired: bool
    """Whether it failed or got no answer, and its hold is over."""
    failure: Failed | None


def last() -> Operation | None:
    """Returns the subject's last operation, however old, without asking the backend."""
    text = host().last_operation()
    if text is None:
        return None
    shown = json.loads(text)
    failure = Failed(shown.get("message", ""), reason=shown.get("reason", "JobFailed"))
    return Operation(
        name=shown["name"],
        state=shown["state"],
        started=datetime.fromtimestamp(shown["startedMs"] / 1000, UTC),
        job=shown.get("job"),
        data=shown.get("data"),
        repeatable=shown["repeatable"],
        expired=shown["expired"],
        failure=failure if shown["state"] == "failed" else None,
    )


def follow(ask: Callable[[str], Job]) -> Operation | None:
    """Raises `Wait` while the last operation's job is running, and then returns that operation.

    `ask` is called with the job's ID, and only if there is a running job. Call this in every pass
    before you look at the backend, in a deletion too.
    """
    operation = last()
    if operation is None or operation.state != "running" or operation.job is None:
        return operation
    match ask(operation.job):
        case Failed(message=message, reason=reason):
            require(str, reason=reason, message=message)
            host().report_job("failed", reason, message)
        case "running" | "succeeded" as state:
            host().report_job(state, "", "")
        case "unknown":
            host().report_job("unanswered", "", "")
        case _:
            raise TypeError('ask must return "running", "succeeded", "unknown" or a Failed')
    return last()


def start(
    name: str,
    request: Callable[[], str],
    *,
    repeatable: bool = False,
    data: str | None = None,
    refused_if: Callable[[Exception], bool] | None = None,
) -> NoReturn:
    """Starts a job and raises `Wait`. `request` calls the backend and returns the job's ID.

    The other arguments are those of `send`.
    """

    def accepted() -> Accepted:
        job = request()
        require(str, job=job)
        return Accepted(job=job)

    send(name, accepted, repeatable=repeatable, data=data, refused_if=refused_if)
    raise AssertionError("the host waits for every job")


def send(
    name: str,
    request: Callable[[], Accepted],
    *,
    repeatable: bool = False,
    data: str | None = None,
    refused_if: Callable[[Exception], bool] | None = None,
) -> None:
    """Stores the operation with the subject's edits, calls `request`, and waits for any job.

    `name` says what the operation does, as in `create the VM`. It shows on the subject, and tells a
    retry from a different operation. `request` is not called while another job is running, or
    during the hold after an operation of the same name failed or got no answer.

    `repeatable` declares that sending it twice does no harm, as with most deletions. The host then
    does not save the subject first, and does not hold it back after an unknown outcome. `data` is
    up to 4 KiB for later passes, and must not be secret.

    An exception of `request` propagates. `refused_if` says whether it proves that nothing changed,
    so that no hold is needed. By default, that is so if the request was not sent, or was answered
    with a 4xx status other than 408.
    """
    require(str, name=name)
    require(bool, repeatable=repeatable)
    require_optional(str, data=data)
    stage_open_edits()
    host().begin_operation(name, repeatable, data)
    try:
        accepted = request()
    except (Wait, Exception) as error:
        refused = bool(refused_if(error)) if refused_if and isinstance(error, Exception) else None
        host().abort_operation(refused)
        # Any other exception may end in a trap, which would discard the news of a refusal.
        if not repeatable and not isinstance(error, Wait | Error):
            host().save()
        raise
    require(Accepted, answer=accepted)
    require_optional(str, job=accepted.job, data=accepted.data)
    host().accept_operation(accepted.job, accepted.data)


def check(name: str) -> None:
    """Waits or fails as starting an operation of this name would. Use it before costly steps."""
    require(str, name=name)
    host().check_operation(name)


def restore(
    name: str,
    *,
    started: datetime,
    job: str | None = None,
    data: str | None = None,
    repeatable: bool = False,
) -> None:
    """Replaces the subject's operation with one that another controller or release has started.

    It is running if it has a job, and otherwise unanswered.
    """
    record = {
        "name": name,
        "state": "unanswered" if job is None else "running",
        "startedMs": round(started.timestamp() * 1000),
        "job": job,
        "data": data,
        "repeatable": repeatable,
    }
    host().restore_operation(dumps(without_nulls(record)))


def forget() -> None:
    """Forgets the subject's operation, so that it holds nothing back."""
    host().restore_operation(None)
