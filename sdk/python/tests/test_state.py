from typing import Any

import pytest
from support import Harness, Rack, Status

from capwasm import current, http

ANNOTATION = "capwasm.cluster.x-k8s.io/state"


def test_state_lasts_shows_in_the_status_and_is_replaced_whole() -> None:
    harness = Harness()
    assert harness.value(lambda: current.state(Status)) == Status()
    harness.run(lambda _: current.set_state({"task": "é", "old": 1}))
    assert harness.value(lambda: current.state(Status)) == Status("é")
    harness.run(lambda _: current.set_state(Status("t2")))
    assert harness.rack["status"] == {"providerState": {"task": "t2"}}
    assert harness.run(lambda _: current.set_state(Status("t2"))).writes == []
    harness.run(lambda _: current.set_state(Status()))
    assert (harness.rack["status"], harness.rack["metadata"]["annotations"]) == ({}, {})


def test_state_is_stored_before_a_request_that_changes_something() -> None:
    harness, seen = Harness(), []

    def serve(_: http.Request) -> http.Response:
        seen.append(harness.rack["metadata"].get("annotations"))
        return http.Response(200)

    def step(_: Rack) -> None:
        current.set_state(Status("t1"))
        for method in ("GET", "POST"):
            http.request(method, "https://depot.test")

    harness.host.serve(serve)
    harness.run(step)
    assert seen == [None, {ANNOTATION: '{"task":"t1"}'}]


@pytest.mark.parametrize(("state", "problem"), [([1], "object"), ({"a": "x" * 16384}, "16384")])
def test_invalid_state_is_refused(state: Any, problem: str) -> None:
    assert problem in Harness().failure(lambda: current.set_state(state)).message


@pytest.mark.parametrize(("text", "problem"), [("{", "damaged"), ('{"task":1}', "task: expected")])
def test_unreadable_state_names_its_fault(text: str, problem: str) -> None:
    harness = Harness()
    harness.edit(metadata={"annotations": {ANNOTATION: text}})
    assert problem in harness.failure(lambda: current.state(Status)).message
