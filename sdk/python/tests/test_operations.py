import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest
from support import RACK, Harness, Rack

from capwasm import Error, HostError, Plugin, Wait, http, operation, runtime
from capwasm.operation import Accepted, Failed, Timing
from capwasm.testing import FakeHost, NotSentError, ReplyLostError, Report

ANNOTATION = "capwasm.cluster.x-k8s.io/operation"


def stored(harness: Harness) -> Any:
    return json.loads(harness.rack["metadata"].get("annotations", {}).get(ANNOTATION, "null"))


def post() -> str:
    return http.request("POST", "https://depot.test/jobs").raise_for_status().text


def answering(*answers: int | Exception) -> tuple[Harness, list[http.Request]]:
    """Returns a harness whose server gives these answers in order, and the requests that it got."""
    harness, requests = Harness(finalizer=True), list[http.Request]()

    def serve(request: http.Request) -> http.Response:
        answer = answers[len(requests)]
        requests.append(request)
        if isinstance(answer, Exception):
            raise answer
        return http.Response(answer, b"job-1")

    harness.host.serve(serve)
    return harness, requests


def paint(harness: Harness, job: operation.Job = "running", **options: Any) -> Report:
    def step(_: Rack) -> None:
        last = operation.follow(lambda _: job)
        if last is None or last.state != "succeeded":
            operation.start("paint it", post, **options)

    return harness.run(step)


def test_a_job_is_polled_ever_less_often_and_forgotten_once_it_has_succeeded() -> None:
    harness, requests = answering(200)
    first = paint(harness)
    assert (first.reason, first.requeue_after) == ("WaitingForJob", 1)
    assert (stored(harness)["state"], stored(harness)["job"]) == ("running", "job-1")
    harness.host.advance(60)
    later = paint(harness)
    assert (later.reason, later.requeue_after, later.writes) == ("WaitingForJob", 10, [])
    assert paint(harness, "succeeded").raised is None
    assert (stored(harness), len(requests)) == (None, 1)


def test_the_operation_and_the_edits_so_far_are_stored_before_the_request() -> None:
    harness, seen = Harness(), []

    def request() -> str:
        seen.extend([stored(harness)["state"], stored(harness)["data"], harness.rack["status"]])
        return "job-1"

    def step(rack: Rack) -> None:
        rack.status.task = "painting"
        try:
            operation.start("paint it", request, data="red")
        finally:
            rack.status.task = None

    assert harness.run(step).reason == "WaitingForJob"
    assert seen == ["unanswered", "red", {"task": "painting"}]
    assert harness.rack["status"] == {}


@pytest.mark.parametrize("answer", [ReplyLostError(), 500, 408])
def test_a_request_that_may_have_acted_is_held_back(answer: int | Exception) -> None:
    harness, requests = answering(answer, 200)
    assert isinstance(paint(harness).raised, Error)
    harness.host.advance(119)
    held = paint(harness)
    assert isinstance(held.raised, Wait)
    assert (held.reason, held.requeue_after, len(requests)) == ("UnknownOutcome", 1, 1)
    harness.host.advance(1)
    assert paint(harness).reason == "WaitingForJob"


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (NotSentError(), {}),
        (422, {}),
        (ReplyLostError(), {"repeatable": True}),
        (500, {"refused_if": lambda error: isinstance(error, http.StatusError)}),
    ],
)
def test_a_refused_or_repeatable_request_is_sent_again_at_once(answer: Any, options: Any) -> None:
    harness, _ = answering(answer, 200)
    assert isinstance(paint(harness, **options).raised, Error)
    assert stored(harness) is None
    assert paint(harness, **options).reason == "WaitingForJob"


@pytest.mark.parametrize(("status", "is_kept"), [(422, False), (500, True)])
def test_any_exception_aborts_the_operation_and_propagates(status: int, is_kept: bool) -> None:
    harness, _ = answering(status)

    def request() -> str:
        raise LookupError(http.request("POST", "https://depot.test/jobs").status)

    with pytest.raises(LookupError, match=str(status)):
        harness.run(lambda _: operation.start("paint it", request))
    assert (stored(harness) is not None) == is_kept


def test_a_failed_job_fails_its_operation_without_retry_during_the_hold() -> None:
    harness, _ = answering(200, 200)
    paint(harness)
    failed = paint(harness, Failed("the tin is empty", reason="NoPaint"))
    assert isinstance(failed.raised, HostError)
    assert (failed.reason, failed.raised.retry, failed.requeue_after) == ("NoPaint", False, 120)
    assert failed.raised.message == "cannot paint it: the tin is empty"
    assert harness.failure(lambda: operation.check("paint it")).reason == "NoPaint"
    harness.host.advance(120)
    last = harness.value(operation.last)
    assert last
    assert (last.expired, last.failure) == (True, Failed("the tin is empty", reason="NoPaint"))
    assert paint(harness).reason == "WaitingForJob"


def test_an_unknown_job_counts_as_unanswered() -> None:
    harness, _ = answering(200)
    paint(harness)
    assert paint(harness, "unknown").reason == "UnknownOutcome"


def test_the_finalizer_stays_while_a_request_may_yet_take_effect() -> None:
    harness, _ = answering(ReplyLostError())
    paint(harness)
    harness.cluster.delete("Rack", RACK)
    assert harness.run().reason == "UnknownOutcome"
    harness.host.advance(120)
    assert harness.run().raised is None
    assert harness.cluster.keys("Rack") == []


def test_no_request_is_sent_if_the_operation_cannot_be_stored() -> None:
    harness, requests = answering()
    harness.run()
    harness.cluster.fail_next("patch", "Rack", NotSentError())
    assert paint(harness).reason == "Unreachable"
    assert (requests, stored(harness)) == ([], None)


def test_an_answer_without_a_job_has_succeeded() -> None:
    def finish() -> operation.Operation | None:
        operation.send("dust it", lambda: Accepted(data="after"), data="before")
        return operation.last()

    last = Harness().value(finish)
    assert last
    assert (last.state, last.data, last.job) == ("succeeded", "after", None)


def test_a_restored_job_holds_back_other_operations_until_it_is_forgotten() -> None:
    harness = Harness()
    harness.edit(metadata={"annotations": {ANNOTATION: "[]"}})
    assert "is damaged" in harness.failure(operation.last).message
    harness.run(lambda _: operation.restore("old", job="j", started=runtime.now()))
    assert harness.run(lambda _: operation.check("new")).reason == "WaitingForJob"
    harness.run(lambda _: operation.forget())
    assert stored(harness) is None


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: operation.start("", lambda: "j"), "needs a name"),
        (lambda: operation.start("é" * 129, lambda: "j"), "past 256 bytes"),
        (lambda: operation.start("a", lambda: "j", data="x" * 4097), "past 4096 bytes"),
        (lambda: operation.start("a", lambda: "j" * 513), "past 512 bytes"),
        (lambda: operation.start("a", lambda: ""), "the ID of its job"),
    ],
)
def test_invalid_operations_are_refused(call: Callable[[], object], problem: str) -> None:
    assert problem in Harness().failure(call).message


def test_a_handler_for_errors_lets_the_wait_for_a_job_through() -> None:
    def careless(_: Rack) -> None:
        with suppress(Exception):
            operation.start("paint it", lambda: "job-1")

    assert Harness().run(careless).reason == "WaitingForJob"


def test_the_timing_is_described_and_checked() -> None:
    def described(timing: Timing | None) -> Any:
        return FakeHost(lambda: Plugin("a", "1", operations=timing)).description.get("operations")

    assert described(None) is None
    assert described(Timing(poll=0.5)) == {"pollMs": 500, "holdMs": 120_000}
    with pytest.raises(ValueError, match="from 10 ms"):
        described(Timing(poll=0))
