import re

import pytest
from support import RACK, Harness

from capwasm import NotOwnerError, current

MARK = "capwasm.cluster.x-k8s.io/mark"
BACKEND = "capwasm.cluster.x-k8s.io/backend"


def test_the_mark_is_stored_once_and_names_the_subject() -> None:
    harness = Harness()
    reports = [harness.run(lambda _: [current.mark()].clear()) for _ in range(2)]
    assert [len(report.writes) for report in reports] == [1, 0]
    mark = harness.value(current.mark)
    assert re.fullmatch("dc/r1/[0-9a-f]{16} r1-[0-9a-f]{16}", f"{mark.text} {mark.name}")
    assert harness.rack["metadata"]["annotations"] == {MARK: mark.text}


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
    harness = Harness()
    harness.edit(spec={"providerID": "acme://1"})
    carried = found and found.format(harness.value(current.mark))
    assert harness.value(lambda: current.owns("it", carried, provider_id)) is is_ours


def test_a_refusal_names_the_owner_and_a_deletion_says_what_it_leaves() -> None:
    harness = Harness(finalizer=True)
    report = harness.run(lambda _: current.check_owner("the VM", "dc/web/01"))
    assert isinstance(report.raised, NotOwnerError)
    assert (report.reason, report.events) == ("NotOwner", [])
    assert report.raised.message.startswith("the VM belongs to dc/web")
    foreign = harness.failure(lambda: current.check_owner("it", "other/web/01"))
    assert foreign.message == "it belongs to another namespace, by its mark"

    harness.cluster.delete("Rack", RACK)
    report = harness.run(lambda _: [current.owns("the VM", "other/web/01")].clear())
    assert (report.raised, [event.reason for event in report.events]) == (None, ["NotOwner"])


def test_another_backend_than_the_recorded_one_counts_as_unavailable() -> None:
    harness = Harness()
    assert not harness.value(lambda: current.check_backend("north"))
    assert not harness.run(lambda _: current.set_backend("north")).backend_unavailable
    assert harness.rack["metadata"]["annotations"] == {BACKEND: "north"}
    assert harness.value(lambda: current.check_backend("north"))

    report = harness.run(lambda _: current.check_backend("south"))
    assert (report.reason, report.backend_unavailable) == ("WrongBackend", True)


def test_a_pass_can_report_its_backend_unavailable() -> None:
    assert Harness().run(lambda _: current.report_backend_unavailable()).backend_unavailable
