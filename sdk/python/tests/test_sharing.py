from typing import Any

from support import RACK, Bench, Server

from capwasm import Permissions, Reader, Rule, current
from capwasm.kube import Api, Secret, SecretRef

ALLOWED = "capwasm.cluster.x-k8s.io/allowed-namespaces"
SELECTOR = "capwasm.cluster.x-k8s.io/allowed-namespace-selector"


def annotated(key: str, value: str) -> dict[str, Any]:
    return {"metadata": {"annotations": {key: value}}}


def test_only_shared_reads_what_is_open_to_the_subjects_namespace() -> None:
    bench = Bench()
    bench.cluster.add("v1", "Namespace", "dc", metadata={"labels": {"tier": "gold"}})
    bench.add_server("a/closed", **annotated(ALLOWED, "lab"))
    bench.add_server("b/listed", **annotated(ALLOWED, "lab, dc"))
    bench.add_server("c/selected", **annotated(SELECTOR, "tier=gold"))
    bench.add_server("confined", **annotated(ALLOWED, "lab"))
    bench.add_server("dc/own")
    bench.add_server("pooled")
    shared = Api(Server, namespace="a", only_shared=True)
    found = bench.value(lambda: shared.list(all_namespaces=True, limit=4))
    assert [one.metadata.name for one in found] == ["listed", "selected", "own", "pooled"]
    assert bench.value(lambda: shared.get("closed")) is None
    assert bench.value(lambda: Api(Server, namespace="a").get("closed")) is not None


def test_another_namespaces_secret_serves_while_it_is_shared_and_then_only_a_deletion() -> None:
    rule = Rule.of(Secret, "get", "list", namespaces=["*"])
    bench = Bench(Permissions(management=[rule]), finalizer=True)
    read = SecretRef("key", "far").read
    missing = bench.failure(read)
    assert missing.reason == "NotGranted"
    assert bench.run(lambda _: read()).backend_unavailable
    bench.cluster.add("v1", "Secret", "far/key")
    assert bench.failure(read).message == missing.message
    assert bench.value(lambda: Api(Secret).list(all_namespaces=True)) == []

    bench.cluster.patch("Secret", "far/key", annotated(ALLOWED, "dc"))
    assert bench.value(read).metadata.name == "key"
    bench.cluster.patch("Secret", "far/key", annotated(ALLOWED, ""))
    assert bench.failure(read).message == missing.message
    bench.cluster.delete("Rack", RACK)
    assert bench.value(read).metadata.name == "key"


def test_a_rule_that_spells_out_a_secret_needs_no_sharing() -> None:
    rule = Rule.of(Secret, "get", namespaces=["far"], names=["key"])
    bench = Bench(Permissions(management=[rule]))
    bench.cluster.add("v1", "Secret", "far/key")
    assert bench.value(SecretRef("key", "far").read).metadata.name == "key"


def test_a_reader_needs_its_name_granted_and_gets_only_what_the_plugin_may_get() -> None:
    bench = Bench(Permissions(management=[Rule.of(Secret, "get", names=["own"])]))
    agent = Reader("agent:1", subject=True, secrets=["own", "other"])
    assert bench.failure(lambda: current.set_reader(agent)).reason == "NotGranted"
    assert bench.host.reader("Rack", RACK) is None

    bench.host.grant(Permissions(readers=["agent:*"]))
    assert "dc/other" in bench.failure(lambda: current.set_reader(agent)).message
    assert bench.host.reader("Rack", RACK) == Reader("agent:1", subject=True, secrets=["own"])
    stranger = Reader("stranger", subject=True)
    assert "stranger" in bench.failure(lambda: current.set_reader(stranger)).message
    assert bench.host.reader("Rack", RACK) is None
    assert bench.run(lambda _: current.set_reader(None)).raised is None


def test_a_controller_can_have_provider_ids_compared_within_a_namespace() -> None:
    [controller] = Bench(provider_ids_per_namespace=True).host.description["controllers"]
    assert controller["providerIdsPerNamespace"] is True
