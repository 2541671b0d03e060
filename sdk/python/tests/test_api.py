from collections.abc import Callable
from typing import Any

import pytest
from support import API_VERSION, Harness, Server, Slot, Spec, Status, sent

from capwasm import HostError, Permissions, Rule
from capwasm.kube import (
    AlreadyExistsError,
    Api,
    ConflictError,
    FieldRequirement,
    Kind,
    LabelRequirement,
    LabelSelector,
    Metadata,
    NotFoundError,
    SecretRef,
    Untyped,
)

servers = Api(Server)


@pytest.fixture
def harness() -> Harness:
    harness = Harness()
    for key, colour, owner in [
        ("dc/a", "red", "ada"),
        ("dc/b", "blue", "bob"),
        ("dc/c", "red", "cy"),
        ("lab/d", "red", "ada"),
    ]:
        spec = {"owner": owner, "slots": [{"name": colour}]}
        harness.add_server(key, metadata={"labels": {"depot.test/colour": colour}}, spec=spec)
    return harness


def get(name: str, *fields: str) -> Server:
    server = servers.get(name, fields=fields)
    assert server is not None
    return server


def expression(key: str, operator: str, *values: str) -> LabelSelector:
    return LabelSelector(match_expressions=[LabelRequirement(key, operator, list(values))])


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "abc"),
        ({"all_namespaces": True}, "abcd"),
        ({"labels": {"depot.test/colour": "red"}}, "ac"),
        ({"labels": expression("depot.test/colour", "NotIn", "red")}, "b"),
        ({"labels": expression("size", "Exists")}, ""),
        ({"where": [FieldRequirement("spec.owner", "In", ["bob", "cy"])]}, "bc"),
        ({"where": [FieldRequirement("spec.slots.name", "In", ["blue"])]}, "b"),
        ({"where": [FieldRequirement(r"metadata.labels.depot\.test/colour", "Exists")]}, "abc"),
    ],
)
def test_a_list_is_filtered(harness: Harness, options: dict[str, Any], names: str) -> None:
    found = harness.value(lambda: servers.list(**options))
    assert "".join(server.metadata.name for server in found) == names


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"labels": {"a b": "c"}}, "names no valid label"),
        ({"labels": {"Depot.test/a": "c"}}, "names no valid label"),
        ({"labels": {"a": "c\n"}}, "which no label can have"),
        ({"labels": expression("a", "In")}, "needs values for In"),
        ({"labels": expression("a", "Exists", "b")}, "takes no values for Exists"),
        ({"labels": expression("a", "in", "b")}, "has the operator 'in'"),
        ({"where": [FieldRequirement("spec.owner", "In", "ada")]}, "not a string"),
    ],
)
def test_a_bad_selector_is_named(harness: Harness, options: dict[str, Any], problem: str) -> None:
    error = harness.failure(lambda: servers.list(**options))
    assert (error.reason, error.retry) == ("InvalidSelector", False)
    assert problem in error.message


def test_pages_hold_only_the_fields_asked_for(harness: Harness) -> None:
    first = harness.value(lambda: servers.list(fields=["spec.owner"], limit=2))
    second = harness.value(
        lambda: servers.list(fields=["spec.owner"], limit=2, cursor=first.cursor)
    )
    assert [server.spec for server in first + second] == [Spec("ada"), Spec("bob"), Spec("cy")]
    assert second.cursor is None


def test_a_create_sends_no_status_and_reports_a_taken_name(harness: Harness) -> None:
    new = Server(Spec(note="é"), Status("t1"), metadata=Metadata("e"))
    assert harness.value(lambda: servers.create(new)).metadata.uid
    stored = harness.cluster.get("Server", "dc/e")
    assert (stored["apiVersion"], stored["spec"]["note"]) == (API_VERSION, "é")
    assert "status" not in stored
    error = harness.failure(lambda: servers.create(new))
    assert isinstance(error, AlreadyExistsError)
    assert (error.reason, error.code, error.status) == ("AlreadyExists", "api", 409)


@pytest.mark.parametrize("verbs", [["list", "patch"], ["get", "list", "patch"]])
def test_an_update_sends_each_edit_once_and_the_status_last(verbs: Any) -> None:
    harness = Harness(
        Permissions(management=[Rule("depot.test", ["servers", "servers/status"], verbs)])
    )
    harness.add_server("dc/a", spec={"owner": "ada"})

    def update(_: object) -> None:
        [server] = servers.list()
        servers.update(server)
        server.spec.slots.append(Slot("top"))
        server.status.task = "t1"
        servers.update(server)
        server.spec.owner = "bob"
        servers.update(server, if_unchanged=True)

    report = harness.run(update)
    assert report.raised is None
    assert sent(report) == [
        (None, {"spec": {"slots": [{"name": "top", "size": 1}]}}),
        ("status", {"status": {"task": "t1"}}),
        (None, {"spec": {"owner": "bob"}}),
    ]


@pytest.mark.parametrize(
    ("edit", "if_unchanged", "conflicts"),
    [
        (lambda spec: setattr(spec, "note", "mine"), False, False),
        (lambda spec: setattr(spec, "note", "mine"), True, True),
        (lambda spec: spec.slots.clear(), False, True),
    ],
)
def test_another_writer_conflicts_with_a_claim_or_a_replaced_list(
    harness: Harness, edit: Callable[[Spec], None], if_unchanged: bool, conflicts: bool
) -> None:
    def race(_: object) -> None:
        server = get("a")
        harness.cluster.patch("Server", "dc/a", {"spec": {"owner": "eve"}})
        edit(server.spec)
        servers.update(server, if_unchanged=if_unchanged)

    assert isinstance(harness.run(race).raised, ConflictError) == conflicts
    assert harness.cluster.get("Server", "dc/a")["spec"]["owner"] == "eve"


def test_what_was_not_read_cannot_be_replaced(harness: Harness) -> None:
    partial = harness.value(lambda: get("a", "spec.owner"))
    partial.spec.slots.append(Slot("top"))
    error = harness.failure(lambda: servers.update(partial))
    assert error.message == "cannot replace spec.slots of a without reading all of it"
    error = harness.failure(lambda: servers.update(Server(metadata=Metadata("a"))))
    assert error.message == "Server a was not read from a cluster; get or create it first"


def test_a_write_does_not_touch_a_recreated_object(harness: Harness) -> None:
    old = harness.value(lambda: get("a"))
    harness.add_server("dc/a")
    assert isinstance(harness.failure(lambda: servers.delete(old)), ConflictError)
    assert isinstance(harness.failure(lambda: servers.patch(old, {"spec": {}})), ConflictError)
    assert harness.value(lambda: servers.delete("a"))
    assert isinstance(harness.failure(lambda: servers.patch("a", {"spec": {}})), NotFoundError)


def test_a_delete_says_whether_the_object_is_gone(harness: Harness) -> None:
    harness.value(lambda: servers.patch("a", {"metadata": {"finalizers": ["depot.test/keep"]}}))
    assert harness.value(lambda: [servers.delete(name) for name in "abz"]) == [False, True, True]


def test_a_write_whose_reply_is_lost_has_an_unknown_outcome(harness: Harness) -> None:
    harness.cluster.lose_next_reply()
    assert harness.failure(lambda: servers.delete("a")).reason == "UnknownOutcome"
    assert "dc/a" not in harness.cluster.keys("Server")


def test_an_untyped_object_is_edited_as_json(harness: Harness) -> None:
    def edit(rack: Server) -> None:
        api = Api(Untyped, Server.KIND, namespace="lab")
        [server] = api.list()
        server.body["spec"]["owner"] += "!"
        server.metadata.owner_references.append(rack.as_owner(controller=True))
        api.update(server)
        api.event(server, "Moved", "to the lab", warning=True)

    report = harness.run(edit)
    owner = {"apiVersion": API_VERSION, "kind": "Rack", "name": "r1", "controller": True}
    owners = [owner | {"uid": harness.rack["metadata"]["uid"]}]
    patch = {"metadata": {"ownerReferences": owners}, "spec": {"owner": "ada!"}}
    assert sent(report) == [(None, patch)]
    assert [(event.key, event.warning) for event in report.events] == [("lab/d", True)]


def test_the_workload_cluster_is_separate_from_the_management_cluster(harness: Harness) -> None:
    harness.host.workload.add("v1", "Node", "n1")
    node = Kind("", "v1", "Node", cluster_scoped=True)
    assert harness.value(lambda: Api(Untyped, node, workload=True).get("n1"))
    assert harness.value(lambda: Api(Untyped, node).get("n1")) is None


@pytest.mark.parametrize(
    ("call", "granted"),
    [
        (lambda: servers.get("a"), True),
        (lambda: servers.get("b"), False),
        (lambda: servers.list(), False),
        (lambda: servers.delete("a"), False),
        (lambda: Api(Server, workload=True).get("a"), False),
        (lambda: SecretRef("key").read(), True),
        (lambda: SecretRef("key", "lab").read(), False),
    ],
)
def test_only_declared_calls_are_allowed(call: Callable[[], object], granted: bool) -> None:
    rules = [Rule.of(Server, "get", names=["a"]), Rule("", ["secrets"], ["get"])]
    harness = Harness(Permissions(management=rules))
    harness.cluster.add("v1", "Secret", "dc/key")
    assert harness.run(lambda _: [call()].clear()).reason == (None if granted else "NotGranted")


def test_a_secret_is_read_without_its_padding_and_never_shown(harness: Harness) -> None:
    data = {"token": "\ufeff t0k\r\n".encode(), "binary": b"\xff"}
    harness.cluster.add("v1", "Secret", "dc/key", data=data)
    secret = harness.value(SecretRef("key").read)
    assert secret.trimmed("token") == "t0k"
    assert [secret.optional(key) for key in ("token", "absent")] == ["t0k", None]
    assert "t0k" not in repr(secret)
    errors = [
        harness.failure(lambda: secret.text("binary")),
        harness.failure(lambda: secret.text("url")),
        harness.failure(SecretRef("other").read),
    ]
    assert [(error.reason, error.message, error.retry) for error in errors] == [
        ("InvalidSecret", "key binary of Secret key is not UTF-8", False),
        ("InvalidSecret", "key url of Secret key is missing", False),
        ("SecretNotFound", "Secret other does not exist", False),
    ]


def test_an_unknown_code_counts_as_an_unknown_outcome() -> None:
    error = HostError("from-a-later-host", "who knows")
    assert (error.code, error.reason, error.retry) == ("unknown-outcome", "UnknownOutcome", True)


def test_a_call_outside_a_pass_says_so() -> None:
    with pytest.raises(RuntimeError, match="only during a pass"):
        servers.get("a")
