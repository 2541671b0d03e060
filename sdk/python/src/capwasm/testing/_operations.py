"""The fake host's record of the subject's operation, and what may follow it."""

import json
from dataclasses import dataclass

from .._errors import HostError, Wait
from .._json import Json, at, dumps, without_nulls
from ._subject import Subject

READ_ONLY_METHODS = ("GET", "HEAD")

_ANNOTATION = "capwasm.cluster.x-k8s.io/operation"
_STATES = ("unanswered", "running", "succeeded", "failed")
_TEXTS = ("job", "data", "reason", "message")
_MAX_BYTES = {"name": 256, "job": 512, "data": 4096}


@dataclass
class _Begun:
    """An operation between `begin` and its answer, and what the requests since then say of it."""

    record: Json
    may_have_acted: bool = False
    was_last_served: bool = False
    """Some backends change things on a `GET`, so a last one that succeeded may be the change."""


class Operations(Subject):
    """The part of a `Host` that keeps the subject's operation in its annotation."""

    _begun: _Begun | None = None
    _has_seen_success = False
    _was_used = False

    def last_operation(self) -> str | None:
        record = self._load()
        if record is None:
            return None
        self._has_seen_success |= record["state"] == "succeeded"
        can_expire = record["state"] in ("unanswered", "failed")
        expired = can_expire and not self._is_held(record)
        return dumps({"repeatable": False} | record | {"expired": expired})

    def check_operation(self, name: str) -> None:
        record = self._load()
        is_in_the_way = record and (record["state"] == "running" or record["name"] == name)
        if record and is_in_the_way and (stop := self._stop(record)):
            raise stop

    def begin_operation(self, name: str, repeatable: bool, data: str | None) -> None:
        self.check_operation(name)
        record = {"name": name, "state": "unanswered", "startedMs": self._now(), "data": data}
        _check(record)
        before = self._load()
        self._store(None if repeatable else record)
        if not repeatable:
            try:
                self.save()
            except HostError:
                self._store(before)
                raise
        self._begun = _Begun(record | {"repeatable": repeatable or None})
        self._has_seen_success = False

    def accept_operation(self, job: str | None, data: str | None) -> None:
        answer = {"state": "succeeded" if job is None else "running", "job": job, "data": data}
        record = self._take_begun().record | without_nulls(answer)
        _check(record)
        self._store(record)
        self.check_operation("")

    def abort_operation(self, refused: bool | None) -> None:
        begun = self._take_begun()
        if refused is None:
            refused = not (begun.may_have_acted or begun.was_last_served)
        record = None if refused else self._load()
        self._store(record and record | {"failedMs": self._now()})

    def report_job(self, state: str, reason: str, message: str) -> None:
        record = self._load()
        if record is None or record["state"] != "running":
            raise HostError("invalid", "no job is running")
        record["state"] = state
        if state == "failed":
            cause = {"reason": reason or None, "message": message or None}
            record |= cause | {"failedMs": self._now()}
        self._store(record)
        self.check_operation("")

    def restore_operation(self, operation: str | None) -> None:
        record = None if operation is None else _parse(operation, "the operation is invalid")
        if record is not None:
            _check(record)
        self._was_used, self._has_seen_success = True, False
        self._store(record)

    def note_request(self, method: str, status: int | None) -> None:
        """Takes note of an HTTP request that was sent, and of its status if it was answered."""
        if begun := self._begun:
            is_refused = status in range(400, 500) and status != 408
            begun.was_last_served = status is not None and status < 400
            is_read = method in READ_ONLY_METHODS and begun.was_last_served
            begun.may_have_acted |= not (is_refused or is_read)

    def finish_operation(self) -> None:
        """Forgets or waits for the operation after the plugin has returned."""
        is_own = self._was_used or self._finalizer is not None
        if not is_own or self._phase == "paused" or self._spec.read_only:
            return
        try:
            record = self._load()
        except HostError:
            return
        if record is None:
            return
        is_done, is_deleting = self.report.raised is None, self._phase == "delete"
        is_unfinished = record["state"] == "running"
        if is_deleting:
            may_act = record["state"] in ("running", "unanswered") and not record.get("repeatable")
            is_unfinished = may_act and self._hold(record) > 0
        if is_done and is_unfinished:
            stop = self._stop(record)
            self.report.raised = stop if is_deleting else None
        elif is_done or (self._has_seen_success and record["state"] == "succeeded"):
            self._store(None)

    def _hold(self, record: Json) -> float:
        """Returns the seconds that are left of the hold."""
        since: int = record["failedMs" if "failedMs" in record else "startedMs"]
        return max(self.state.timing.hold - abs(self._now() - since) / 1000, 0)

    def _is_held(self, record: Json) -> bool:
        may_act = record["state"] == "unanswered" and not record.get("repeatable")
        return (may_act or record["state"] == "failed") and self._hold(record) > 0

    def _stop(self, record: Json) -> HostError | Wait | None:
        """Returns why the operation cannot be begun again yet."""
        name, hold, longest = record["name"], self._hold(record), self.state.timing.poll
        poll = min(max(abs(self._now() - record["startedMs"]) / 1000, longest / 10), longest)
        if record["state"] == "running":
            return self.stopped("pending", "WaitingForJob", f"the job to {name} is running", poll)
        if not self._is_held(record):
            return None
        if record["state"] == "unanswered":
            message = f"the request to {name} got no answer, and may yet take effect"
            return self.stopped("pending", "UnknownOutcome", message, min(poll, hold))
        cause = record.get("message")
        message = f"cannot {name}: {cause}" if cause else f"the job to {name} has failed"
        return self.stopped("failed", record.get("reason", "JobFailed"), message, hold)

    def _take_begun(self) -> _Begun:
        begun, self._begun = self._begun, None
        if begun is None:
            raise HostError("invalid", "this pass has not begun an operation")
        return begun

    def _load(self) -> Json | None:
        self._was_used = True
        text = at(self._staged, "metadata", "annotations", _ANNOTATION)
        return None if text is None else _parse(text, f"the annotation {_ANNOTATION} is damaged")

    def _store(self, record: Json | None) -> None:
        self._annotate(_ANNOTATION, None if record is None else dumps(without_nulls(record)))

    def _now(self) -> int:
        return round(self.state.now * 1000)


def _parse(text: str, complaint: str) -> Json:
    try:
        record: Json = without_nulls(json.loads(text))
        is_valid = (
            record["state"] in _STATES
            and all(type(it) is int and it >= 0 for it in _times(record))
            and all(type(it) is str for it in (record["name"], *_texts(record)))
            and type(record.get("repeatable", False)) is bool
        )
    except (ValueError, TypeError, KeyError):
        is_valid = False
    if not is_valid:
        raise HostError("invalid", complaint)
    return record


def _times(record: Json) -> list[object]:
    return [record["startedMs"], record.get("failedMs", 0)]


def _texts(record: Json) -> list[object]:
    return [record.get(key, "") for key in _TEXTS]


def _check(record: Json) -> None:
    if not record["name"] or (record["state"] == "running" and not record.get("job")):
        raise HostError("invalid", "an operation needs a name, and a running one the ID of its job")
    for key, limit in _MAX_BYTES.items():
        if len((record.get(key) or "").encode()) > limit:
            raise HostError("invalid", f"the {key} of the operation is past {limit} bytes")
