from dataclasses import dataclass
from typing import Any

import pytest

import capwasm
from capwasm import (
    Address,
    Endpoint,
    Error,
    FailureDomain,
    Infrastructure,
    Instance,
    Plugin,
    Wait,
    current,
)
from capwasm.kube import Untyped
from capwasm.testing import FakeHost

API_VERSION = "infrastructure.cluster.x-k8s.io/v1alpha1"


@dataclass
class AcmeMachine(capwasm.MachineProvider):
    image: str

    def provision(self, machine: capwasm.Machine) -> Any:
        if self.image == "forgetful":
            return None
        if self.image == "untidy":
            Instance("acme://early").publish()
            with current.edit(Untyped) as subject:
                subject.body["spec"]["serial"] = "7"
                raise Wait("Tidying")
        hostname = f"{machine.cluster().metadata.name}.{machine.bootstrap_data().data.decode()}"
        return Instance(
            f"acme://{machine.metadata.key}",
            addresses=[Address("Hostname", hostname)],
            failure_domain=machine.owner().spec.failure_domain,
        )

    def delete(self, machine: capwasm.DeletingMachine) -> None:
        raise Wait("Destroying", f"{machine.provider_id} of {machine.owner()}")


@dataclass
class AcmeCluster(capwasm.ClusterProvider):
    port: int = 6443

    def provision(self, cluster: capwasm.Cluster) -> Infrastructure:
        return Infrastructure(
            endpoint=Endpoint(f"{cluster.owner().metadata.name}.acme.test", self.port),
            failure_domains=[FailureDomain("north", control_plane=True)],
        )

    def delete(self, cluster: capwasm.DeletingCluster) -> None:
        raise Wait("Destroying", f"{cluster.endpoint} of {cluster.mark().text}")


@pytest.fixture
def host() -> FakeHost:
    host = FakeHost(lambda: Plugin("acme", "1.0.0", providers=[AcmeMachine, AcmeCluster]))
    add = host.management.add
    add("cluster.x-k8s.io/v1beta2", "Cluster", "dc/prod")
    spec = {"failureDomain": "north", "bootstrap": {"dataSecretName": "boot"}}
    add("cluster.x-k8s.io/v1beta2", "Machine", "dc/m", spec=spec)
    add("v1", "Secret", "dc/boot", data={"value": b"join"})
    metadata = {
        "labels": {"cluster.x-k8s.io/cluster-name": "prod"},
        "ownerReferences": [{"kind": "Machine", "name": "m"}],
    }
    add(API_VERSION, "AcmeMachine", "dc/web", metadata=metadata, spec={"image": "debian"})
    add(API_VERSION, "AcmeCluster", "dc/net", metadata={"labels": metadata["labels"]})
    return host


def test_an_instance_fulfils_the_machine_contract(host: FakeHost) -> None:
    assert host.reconcile("AcmeMachine", "dc/web").raised is None
    machine = host.management.get("AcmeMachine", "dc/web")
    assert machine["spec"]["providerID"] == "acme://dc/web"
    assert machine["status"] == {
        "addresses": [{"type": "Hostname", "address": "prod.join"}],
        "failureDomain": "north",
        "initialization": {"provisioned": True},
        "ready": True,
    }
    assert host.reconcile("AcmeMachine", "dc/web").writes == []


def test_infrastructure_fulfils_the_cluster_contract(host: FakeHost) -> None:
    assert host.reconcile("AcmeCluster", "dc/net").raised is None
    cluster = host.management.get("AcmeCluster", "dc/net")
    assert cluster["spec"] == {"controlPlaneEndpoint": {"host": "prod.acme.test", "port": 6443}}
    assert cluster["status"]["failureDomains"][0]["name"] == "north"
    assert cluster["status"]["ready"]


def test_a_deleting_cluster_knows_its_endpoint_and_its_mark(host: FakeHost) -> None:
    host.reconcile("AcmeCluster", "dc/net")
    host.management.delete("AcmeCluster", "dc/net")
    message = str(host.reconcile("AcmeCluster", "dc/net").raised)
    assert message.startswith(f"{Endpoint('prod.acme.test', 6443)} of dc/net/")


def test_a_port_out_of_range_is_refused(host: FakeHost) -> None:
    host.management.patch("AcmeCluster", "dc/net", {"spec": {"port": 65536}})
    assert str(host.reconcile("AcmeCluster", "dc/net").raised) == "65536 is no TCP port"


def test_a_deleting_machine_knows_its_id_but_may_have_no_owner(host: FakeHost) -> None:
    host.reconcile("AcmeMachine", "dc/web")
    host.management.delete("Machine", "dc/m")
    assert host.reconcile("AcmeMachine", "dc/web").reason == "ContextMissing"
    host.management.delete("AcmeMachine", "dc/web")
    assert str(host.reconcile("AcmeMachine", "dc/web").raised) == "acme://dc/web of None"


def test_a_spec_that_does_not_fit_is_not_retried(host: FakeHost) -> None:
    host.management.patch("AcmeMachine", "dc/web", {"spec": None})
    error = host.reconcile("AcmeMachine", "dc/web").raised
    assert isinstance(error, Error)
    assert (error.reason, error.retry) == ("InvalidSpec", False)
    assert error.message == "cannot decode spec: image: it is missing"


def test_there_is_no_success_without_an_instance(host: FakeHost) -> None:
    host.management.patch("AcmeMachine", "dc/web", {"spec": {"image": "forgetful"}})
    with pytest.raises(
        TypeError, match="provision returned a NoneType; it must return an Instance"
    ):
        host.reconcile("AcmeMachine", "dc/web")


def test_a_provider_implies_a_controller_a_crd_and_a_permission(host: FakeHost) -> None:
    description = host.description
    assert description["controllers"][0] == {
        "group": "infrastructure.cluster.x-k8s.io",
        "kind": "AcmeMachine",
        "resource": "acmemachines",
        "versions": ["v1alpha1"],
        "role": "infra-machine",
        "finalizer": "acmemachine.infrastructure.cluster.x-k8s.io",
        "whilePaused": False,
    }
    assert description["permissions"]["bootstrapData"]
    machine, cluster = description["kinds"]
    assert (machine["template"], machine["schema"]["required"]) == ("immutable", ["spec"])
    assert "template" not in cluster
    assert "required" not in cluster["schema"]
    status = cluster["schema"]["properties"]["status"]
    assert status["properties"]["failureDomains"]["items"]["required"] == ["name"]


def test_a_provider_can_publish_and_edit_before_it_waits(host: FakeHost) -> None:
    host.management.patch("AcmeMachine", "dc/web", {"spec": {"image": "untidy"}})
    assert host.reconcile("AcmeMachine", "dc/web").reason == "Tidying"
    machine = host.management.get("AcmeMachine", "dc/web")
    assert machine["spec"] == {"image": "untidy", "providerID": "acme://early", "serial": "7"}
    assert machine["status"]["ready"]
