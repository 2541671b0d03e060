from typing import Any

import pytest
from support import Harness, Rack, Slot, sent

from capwasm import Error, Wait, current


def test_defaults_and_unmodelled_fields_are_not_written() -> None:
    harness = Harness()
    harness.edit(spec={"colour": "red", "serial": 2**63 - 1})
    assert harness.run().writes == []

    def annotate(rack: Rack) -> None:
        rack.spec.note = "dusty"
        rack.spec.serial -= 1
        rack.metadata.labels["row"] = "7"

    spec = {"note": "dusty", "serial": 2**63 - 2}
    assert sent(harness.run(annotate)) == [
        (None, {"metadata": {"labels": {"row": "7"}}, "spec": spec})
    ]


def test_none_and_a_deleted_key_remove_their_field_alone() -> None:
    harness = Harness()
    harness.edit(metadata={"labels": {"row": "7"}}, spec={"note": "dusty"})

    def clear(rack: Rack) -> None:
        rack.spec.note = None
        del rack.metadata.labels["row"]

    patch = {"metadata": {"labels": {"row": None}}, "spec": {"note": None}}
    assert sent(harness.run(clear)) == [(None, patch)]


def test_the_items_of_an_edited_list_keep_their_unmodelled_fields() -> None:
    harness = Harness()
    harness.edit(spec={"slots": [{"name": name, "cable": name * 2} for name in "abc"]})

    def shuffle(rack: Rack) -> None:
        rack.spec.slots = [Slot("new"), rack.spec.slots[2], Slot("a", size=4)]

    harness.run(shuffle)
    assert harness.rack["spec"]["slots"] == [
        {"name": "new", "size": 1},
        {"name": "c", "cable": "cc"},
        {"name": "a", "cable": "aa", "size": 4},
    ]


@pytest.mark.parametrize("ending", [Wait("Cooling", delay=5), Error("Jammed", "it is stuck")])
def test_edits_are_written_when_a_pass_waits_or_fails(ending: Exception) -> None:
    def end(rack: Rack) -> None:
        rack.status.task = "t1"
        raise ending

    report = Harness().run(end)
    assert report.raised is ending
    assert sent(report) == [("status", {"status": {"task": "t1"}})]


def test_an_uncaught_exception_discards_all_that_was_not_saved() -> None:
    def crash(rack: Any) -> None:
        rack.status.task = "saved"
        rack.save()
        rack.status.task = "half made"
        current.set_condition("Cabled", True)
        raise KeyError("oops")

    harness = Harness()
    with pytest.raises(KeyError):
        harness.run(crash)
    assert harness.rack["status"] == {"task": "saved"}


def test_a_save_shows_what_is_stored_in_the_parts_that_the_pass_holds() -> None:
    harness = Harness()

    def save(rack: Any) -> None:
        spec, labels = rack.spec, rack.metadata.labels
        rack.spec.note = "first"
        harness.edit(spec={"owner": "ada"}, metadata={"labels": {"row": "7"}})
        rack.save()
        spec.note = f"seen {spec.owner}"
        labels["copy"] = labels["row"]

    second = {"metadata": {"labels": {"copy": "7"}}, "spec": {"note": "seen ada"}}
    assert sent(harness.run(save)) == [(None, {"spec": {"note": "first"}}), (None, second)]


def test_a_refused_edit_does_not_hide_the_failure_before_it() -> None:
    def fail(rack: Rack) -> None:
        rack.spec.note = "dusty"
        raise Error("Jammed", "it is stuck", retry=False)

    error = Harness(read_only=True).run(fail).raised
    assert isinstance(error, Error)
    assert (error.reason, error.retry) == ("Jammed", True)
    assert error.message.startswith("it is stuck; then cannot record the changes: ")


def test_only_a_delete_that_returns_releases_the_finalizer() -> None:
    def keep_waiting(_: Rack) -> None:
        raise Wait("Deleting")

    harness = Harness(finalizer=True)
    harness.run()
    harness.cluster.delete("Rack", "dc/r1")
    assert harness.run(keep_waiting).reason == "Deleting"
    with pytest.raises(TypeError, match="delete returned a Wait; it must return None, or raise"):
        harness.run(lambda _: Wait("Deleting"))
    assert harness.rack["metadata"]["finalizers"] == ["rack.depot.test"]
    harness.run()
    assert harness.cluster.keys("Rack") == []
    assert harness.phases == ["reconcile", "delete", "delete", "delete"]


def test_a_paused_subject_gets_a_pass_only_on_request() -> None:
    asking, other = Harness(while_paused=True), Harness()
    for harness in (asking, other):
        harness.edit(metadata={"annotations": {"cluster.x-k8s.io/paused": ""}})
    asking.run()
    assert asking.phases == ["paused"]
    with pytest.raises(LookupError, match="paused"):
        other.run()


def test_a_subject_that_does_not_fit_its_model_names_the_field() -> None:
    harness = Harness()
    harness.edit(spec={"slots": [{"name": "a"}, {"name": "b", "size": "large"}]})
    report = harness.run()
    assert report.reason == "InvalidObject"
    assert (
        str(report.raised) == "cannot decode Rack r1: spec.slots[1].size: expected a whole number"
    )


def test_conditions_are_set_read_and_removed() -> None:
    harness = Harness()
    harness.value(lambda: current.set_condition("Cabled", False, "Loose", "push", severity="Info"))
    harness.value(lambda: current.set_condition("Powered", None, "Unmetered"))

    def move(rack: Rack) -> None:
        cabled = rack.condition("Cabled")
        assert cabled is not None
        rack.status.task = f"{cabled.status} {cabled.reason} {cabled.severity}"
        current.remove_condition("Cabled")

    harness.run(move)
    assert harness.rack["status"] == {
        "task": "False Loose Info",
        "conditions": [{"type": "Powered", "status": "Unknown", "reason": "Unmetered"}],
    }
