from typing import Any

import pytest
from support import Harness

from capwasm import NotOwnerError, Permissions, PoolRef, Wait, current, ipam
from capwasm.testing import NotSentError

VERSION = "ipam.cluster.x-k8s.io/v1beta2"
POOL = {"name": "ips", "kind": "InClusterIPPool", "apiGroup": "ipam.cluster.x-k8s.io"}
CLUSTER = {"cluster.x-k8s.io/cluster-name": "main"}


def claim(harness: Harness) -> ipam.Allocation:
    return harness.value(lambda: ipam.claim("r1", PoolRef("ips"), annotations={"nic": "0"}))


def answered() -> Harness:
    """Returns a harness whose subject has a claim with an address."""
    harness = Harness(Permissions(addresses=True))
    harness.edit(metadata={"labels": CLUSTER})
    assert harness.value(lambda: ipam.existing("r1")) is None
    with pytest.raises(Wait, match="no address from InClusterIPPool ips yet"):
        claim(harness)
    spec = {"address": "10.0.0.5", "prefix": 24, "gateway": "10.0.0.1", "poolRef": POOL}
    harness.cluster.add(VERSION, "IPAddress", "dc/a1", spec=spec)
    harness.cluster.patch("IPAddressClaim", "dc/r1", {"status": {"addressRef": {"name": "a1"}}})
    return harness


def test_a_claim_belongs_to_the_subject_and_gives_its_address() -> None:
    harness = answered()
    found = claim(harness)
    assert (found.cidr, found.gateway) == ("10.0.0.5/24", "10.0.0.1")
    assert (found.name, found.annotations) == ("a1", {"nic": "0"})
    assert harness.value(lambda: ipam.existing("r1")) == found
    stored = harness.cluster.get("IPAddressClaim", "dc/r1")
    assert stored["spec"] == {"poolRef": POOL, "clusterName": "main"}
    assert stored["metadata"]["labels"] == CLUSTER

    harness.cluster.patch("IPAddressClaim", "dc/r1", {"metadata": {"ownerReferences": None}})
    assert claim(harness) == found
    [owner] = harness.cluster.get("IPAddressClaim", "dc/r1")["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (harness.rack["metadata"]["uid"], True)


@pytest.mark.parametrize(
    ("kind", "patch", "problem"),
    [
        ("IPAddressClaim", {"metadata": {"ownerReferences": [{"uid": "x"}]}}, "another owner"),
        ("IPAddressClaim", {"spec": {"poolRef": {"name": "x"}}}, "is for another pool"),
        ("IPAddressClaim", {"status": {"addressRef": {"name": "x"}}}, "does not exist"),
        ("IPAddress", {"spec": {"poolRef": {"name": "x"}}}, "is from another pool"),
        ("IPAddress", {"spec": {"address": "10.0.0"}}, "invalid address"),
        ("IPAddress", {"spec": {"prefix": 33}}, "invalid prefix"),
        ("IPAddress", {"spec": {"gateway": "x"}}, "invalid gateway"),
    ],
)
def test_an_unusable_address_is_a_wait(kind: str, patch: Any, problem: str) -> None:
    harness = answered()
    harness.cluster.patch(kind, harness.cluster.keys(kind)[0], patch)
    with pytest.raises(Wait, match=problem):
        claim(harness)


def test_a_provisioned_subject_gets_no_new_claim() -> None:
    harness = answered()
    harness.edit(status={"ready": True})
    harness.cluster.delete("IPAddressClaim", "dc/r1")
    with pytest.raises(Wait, match="is gone"):
        claim(harness)
    assert harness.cluster.keys("IPAddressClaim") == []


def test_addresses_and_nodes_need_their_permissions() -> None:
    harness = Harness(Permissions())
    assert harness.failure(lambda: ipam.existing("r1")).reason == "NotGranted"
    assert harness.failure(lambda: current.set_node_provider_id("n", "a")).reason == "NotGranted"


@pytest.mark.parametrize("node", ["n1", {"rack": "r1"}])
def test_a_node_gets_its_provider_id_once_and_keeps_it(node: Any) -> None:
    harness = Harness(Permissions(nodes=True))
    with pytest.raises(Wait, match="no Node has"):
        harness.value(lambda: current.set_node_provider_id(node, "depot://1"))
    harness.host.workload.add("v1", "Node", "n1", metadata={"labels": {"rack": "r1"}})
    passes = [harness.run(lambda _: current.set_node_provider_id(node, "depot://1")) for _ in "12"]
    assert [(it.raised, len(it.writes)) for it in passes] == [(None, 1), (None, 0)]
    with pytest.raises(NotOwnerError, match="has the provider ID depot://1"):
        harness.value(lambda: current.set_node_provider_id(node, "depot://2"))


def test_an_ambiguous_choice_of_nodes_changes_none() -> None:
    harness = Harness(Permissions(nodes=True))
    for name in ("n1", "n2"):
        harness.host.workload.add("v1", "Node", name, metadata={"labels": {"rack": "r1"}})
    report = harness.run(lambda _: current.set_node_provider_id({"rack": "r1"}, "depot://1"))
    assert (str(report.raised), report.writes) == (
        "several Nodes have the label rack=r1: n1, n2",
        [],
    )
    assert "a name or a label" in str(
        harness.failure(lambda: current.set_node_provider_id({}, "a"))
    )


@pytest.mark.parametrize(
    ("ready", "reason"), [("False", "WaitingForNode"), ("True", "Unreachable")]
)
def test_an_unreachable_cluster_is_an_outage_only_once_ready(ready: str, reason: str) -> None:
    harness = Harness(Permissions(nodes=True))
    harness.edit(status={"conditions": [{"type": "Ready", "status": ready}]})
    harness.host.workload.fail_next("get", "Node", NotSentError())
    report = harness.run(lambda _: current.set_node_provider_id("n1", "depot://1"))
    assert (report.reason, report.backend_unavailable) == (reason, ready == "True")
