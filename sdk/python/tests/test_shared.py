from collections.abc import Callable

import pytest
from support import API_VERSION, Harness, Rack, Slot

from capwasm import Error, shared


def test_a_lock_lasts_for_its_block_or_else_for_the_pass() -> None:
    def step(_: Rack) -> None:
        with shared.lock("row"):
            assert shared.try_lock("row") is None
        shared.lock("row")
        shared.lock("row")

    harness = Harness()
    assert "already holds" in str(harness.run(step).raised)
    assert harness.value(lambda: shared.try_lock("row")) is not None


def test_a_second_release_leaves_a_later_lock_alone() -> None:
    def relock() -> object:
        with shared.lock("row") as first:
            first.release()
            shared.lock("row")
        return shared.try_lock("row")

    assert Harness().value(relock) is None


def test_a_pass_waits_for_another_ones_lock() -> None:
    harness = Harness()
    harness.host.set_locked("row")
    assert harness.run(lambda _: shared.lock("row")).reason == "WaitingForLock"
    harness.host.set_locked("row", False)
    assert harness.run(lambda _: shared.lock("row").release()).raised is None
    assert "past 1024 bytes" in harness.failure(lambda: shared.lock("x" * 1025)).message


def test_a_fetch_is_shared_within_a_namespace_until_it_expires_or_is_forgotten() -> None:
    harness, sizes = Harness(), iter(range(1, 9))

    def request() -> dict[str, Slot]:
        return {"a": Slot("a", next(sizes))}

    def member(name: str = "a") -> Slot | None:
        return harness.value(lambda: shared.fetch_member("k", name, Slot, request, lifetime=5))

    assert [member("b"), member(), member("b")] == [None, Slot("a", 1), None]
    whole = harness.value(lambda: shared.fetch("k", dict[str, Slot], request, lifetime=5))
    assert whole == {"a": Slot("a", 1)}
    harness.host.advance(5)
    assert member() == Slot("a", 2)
    harness.run(lambda _: shared.forget("k"))
    assert member() == Slot("a", 3)
    harness.cluster.add(API_VERSION, "Rack", "other/r1")
    harness.host.reconcile("Rack", "other/r1")
    assert (member(), next(sizes)) == (Slot("a", 3), 5)


@pytest.mark.parametrize(
    ("error", "reason", "message"),
    [
        (Error("Closed", "come back later"), "Closed", "come back later"),
        (KeyError("hunter2"), "FetchFailed", "a shared fetch raised KeyError"),
    ],
)
def test_a_failure_is_shared_for_ten_seconds(error: Exception, reason: str, message: str) -> None:
    harness = Harness()

    def fetch(request: Callable[[], int]) -> int:
        return harness.value(lambda: shared.fetch("k", int, request, lifetime=60))

    def fail() -> int:
        raise error

    with pytest.raises(type(error)):
        fetch(fail)
    with pytest.raises(Error, match=f"^{message}$") as second:
        fetch(lambda: 1)
    assert (second.value.reason, second.value.retry) == (reason, False)
    harness.host.advance(10)
    assert fetch(lambda: 1) == 1
