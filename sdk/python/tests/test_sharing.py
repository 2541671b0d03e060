from typing import Any

from support import RACK, Harness, Server

from capwasm import Permissions, Reader, Rule, current
from capwasm.kube import Api, Secret, SecretRef

ALLOWED = "capwasm.cluster.x-k8s.io/allowed-namespaces"
SELECTOR = "capwasm.cluster.x-k8s.io/allowed-namespace-selector"


def annotated(key: str, value: str) -> dict[str, Any]:
    return {"metadata": {"annotations": {key: value}}}


def test_only_shared_reads_what_is_open_to_the_subjects_namespace() -> None:
    harness = Harness()
    harness.cluster.add("v1", "Namespace", "dc", metadata={"labels": {"tier": "gold"}})
    harness.add_server("a/closed", **annotated(ALLOWED, "lab"))
    harness.add_server("b/listed", **annotated(ALLOWED, "lab, dc"))
    harness.add_server("c/selected", **annotated(SELECTOR, "tier=gold"))
    harness.add_server("confined", **annotated(ALLOWED, "lab"))
    harness.add_server("dc/own")
    harness.add_server("pooled")
    shared = Api(Server, namespace="a", only_shared=True)
    found = harness.value(lambda: shared.list(all_namespaces=True, limit=4))
    assert [one.metadata.name for one in found] == ["listed", "selected", "own", "pooled"]
    assert harness.value(lambda: shared.get("closed")) is None
    assert harness.value(lambda: Api(Server, namespace="a").get("closed")) is not None


def test_a_foreign_secret_is_readable_while_shared_and_afterwards_only_for_deletion() -> None:
    rule = Rule.of(Secret, "get", "list", namespaces=["*"])
    harness = Harness(Permissions(management=[rule]), finalizer=True)
    read = SecretRef("key", "far").read
    missing = harness.failure(read)
    assert missing.reason == "NotGranted"
    assert harness.run(lambda _: read()).backend_unavailable
    harness.cluster.add("v1", "Secret", "far/key")
    assert harness.failure(read).message == missing.message
    assert harness.value(lambda: Api(Secret).list(all_namespaces=True)) == []

    harness.cluster.patch("Secret", "far/key", annotated(ALLOWED, "dc"))
    assert harness.value(read).metadata.name == "key"
    harness.cluster.patch("Secret", "far/key", annotated(ALLOWED, ""))
    assert harness.failure(read).message == missing.message
    harness.cluster.delete("Rack", RACK)
    assert harness.value(read).metadata.name == "key"


def test_a_rule_that_names_a_secret_needs_no_sharing() -> None:
    rule = Rule.of(Secret, "get", namespaces=["far"], names=["key"])
    harness = Harness(Permissions(management=[rule]))
    harness.cluster.add("v1", "Secret", "far/key")
    assert harness.value(SecretRef("key", "far").read).metadata.name == "key"


def test_a_reader_needs_its_name_granted_and_gets_only_what_the_plugin_may_get() -> None:
    harness = Harness(Permissions(management=[Rule.of(Secret, "get", names=["own"])]))
    agent = Reader("agent:1", subject=True, secrets=["own", "other"])
    assert harness.failure(lambda: current.set_reader(agent)).reason == "NotGranted"
    assert harness.host.reader("Rack", RACK) is None

    harness.host.grant(Permissions(readers=["agent:*"]))
    assert "dc/other" in harness.failure(lambda: current.set_reader(agent)).message
    assert harness.host.reader("Rack", RACK) == Reader("agent:1", subject=True, secrets=["own"])
    stranger = Reader("stranger", subject=True)
    assert "stranger" in harness.failure(lambda: current.set_reader(stranger)).message
    assert harness.host.reader("Rack", RACK) is None
    assert harness.run(lambda _: current.set_reader(None)).raised is None


def test_a_controller_can_have_provider_ids_compared_within_a_namespace() -> None:
    [controller] = Harness(provider_ids_per_namespace=True).host.description["controllers"]
    assert controller["providerIdsPerNamespace"] is True
