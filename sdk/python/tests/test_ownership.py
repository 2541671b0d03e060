import re

import pytest
from support import RACK, Bench

from capwasm import NotOwnerError, current

MARK = "capwasm.cluster.x-k8s.io/mark"
BACKEND = "capwasm.cluster.x-k8s.io/backend"


def test_the_mark_is_stored_once_and_names_the_subject() -> None:
    bench = Bench()
    reports = [bench.run(lambda _: [current.mark()].clear()) for _ in range(2)]
    assert [len(report.writes) for report in reports] == [1, 0]
    mark = bench.value(current.mark)
    assert re.fullmatch("dc/r1/[0-9a-f]{16} r1-[0-9a-f]{16}", f"{mark.text} {mark.name}")
    assert bench.rack["metadata"]["annotations"] == {MARK: mark.text}


@pytest.mark.parametrize(
    ("found", "provider_id", "is_ours"),
    [
        ("{0.text}", None, True),
        ("{0.name}", None, True),
        (None, "acme://1", True),
        ("", "acme://1", True),
        (None, "acme://2", False),
        (None, None, False),
        ("r1-01", "acme://1", False),
        ("other/r1/01", "acme://1", False),
    ],
)
def test_only_the_mark_or_a_known_provider_id_is_proof(
    found: str | None, provider_id: str | None, is_ours: bool
) -> None:
    bench = Bench()
    bench.edit(spec={"providerID": "acme://1"})
    carried = found and found.format(bench.value(current.mark))
    assert bench.value(lambda: current.owns("it", carried, provider_id)) is is_ours


def test_a_refusal_names_the_owner_and_a_deletion_says_what_it_leaves() -> None:
    bench = Bench(finalizer=True)
    report = bench.run(lambda _: current.check_owner("the VM", "dc/web/01"))
    assert isinstance(report.raised, NotOwnerError)
    assert (report.reason, report.events) == ("NotOwner", [])
    assert report.raised.message.startswith("the VM belongs to dc/web")
    foreign = bench.failure(lambda: current.check_owner("it", "other/web/01"))
    assert foreign.message == "it belongs to another namespace, by its mark"

    bench.cluster.delete("Rack", RACK)
    report = bench.run(lambda _: [current.owns("the VM", "other/web/01")].clear())
    assert (report.raised, [event.reason for event in report.events]) == (None, ["NotOwner"])


def test_another_backend_than_the_recorded_one_counts_as_unavailable() -> None:
    bench = Bench()
    assert not bench.value(lambda: current.check_backend("north"))
    assert not bench.run(lambda _: current.set_backend("north")).backend_unavailable
    assert bench.rack["metadata"]["annotations"] == {BACKEND: "north"}
    assert bench.value(lambda: current.check_backend("north"))

    report = bench.run(lambda _: current.check_backend("south"))
    assert (report.reason, report.backend_unavailable) == ("WrongBackend", True)


def test_a_pass_can_report_its_backend_unavailable() -> None:
    assert Bench().run(lambda _: current.report_backend_unavailable()).backend_unavailable
