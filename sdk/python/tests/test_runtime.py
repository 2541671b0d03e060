from datetime import timedelta

from support import Harness

from capwasm import current, runtime


def test_the_memo_outlives_a_pass_until_it_expires() -> None:
    harness = Harness()
    began = harness.value(runtime.now)
    assert harness.value(lambda: runtime.memo_add("token", b"first", lifetime=60))
    assert not harness.value(lambda: runtime.memo_add("token", b"second", lifetime=60))
    assert harness.value(lambda: runtime.memo_get("token")) == b"first"
    harness.host.advance(60)
    assert harness.value(lambda: runtime.memo_get("token")) is None
    assert harness.value(runtime.now) - began == timedelta(minutes=1)


def test_a_pass_reports_its_events_and_its_earliest_requeue() -> None:
    def step(_: object) -> None:
        runtime.event("Dusted", "all shelves")
        current.requeue_after(5)
        current.requeue_after(60)

    report = Harness().run(step)
    assert [(event.key, event.reason) for event in report.events] == [("dc/r1", "Dusted")]
    assert report.requeue_after == 5
