"""A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs."""

from dataclasses import dataclass
from typing import Annotated

import capwasm
from capwasm import Address, Endpoint, Error, Field, Permissions, Plugin, Rule, Wait, http
from capwasm.kube import Secret, SecretRef

Credentials = Annotated[SecretRef, Field("A Secret with the keys `url` and `token`.")]


@dataclass
class ExampleMachine(capwasm.MachineProvider):
    """A virtual machine."""

    image: Annotated[str, Field("The disk image to boot.")]
    credentials: Credentials
    cpus: Annotated[int, Field("How many processors it has.", minimum=1)] = 2

    def provision(self, machine: capwasm.Machine) -> capwasm.Instance:
        vms = Service(self.credentials, "vms", machine.metadata.key)
        vm = vms.find()
        if vm is None and machine.provider_id:
            # A second VM would join the cluster under the first one's name.
            raise Error("VMGone", f"{machine.provider_id} is gone", retry=False)
        if vm is None:
            vm = vms.create(machine.bootstrap_data().data, image=self.image, cpus=self.cpus)
        if vm.ip is None:
            raise Wait("Booting", delay=1)
        return capwasm.Instance(f"example://{vm.id}", addresses=[Address("InternalIP", vm.ip)])

    def delete(self, machine: capwasm.DeletingMachine) -> None:
        Service(self.credentials, "vms", machine.metadata.key).destroy()


@dataclass
class ExampleCluster(capwasm.ClusterProvider):
    """A load balancer for a cluster's API servers."""

    credentials: Credentials

    def provision(self, cluster: capwasm.Cluster) -> capwasm.Infrastructure:
        balancers = Service(self.credentials, "balancers", cluster.metadata.key)
        balancer = balancers.find() or balancers.create()
        if balancer.ip is None:
            raise Wait("Booting", delay=1)
        return capwasm.Infrastructure(endpoint=Endpoint(balancer.ip, 6443))

    def delete(self, cluster: capwasm.DeletingCluster) -> None:
        Service(self.credentials, "balancers", cluster.metadata.key).destroy()


def plugin() -> Plugin:
    return Plugin(
        "example-python",
        "0.1.0",
        providers=[ExampleMachine, ExampleCluster],
        permissions=Permissions(management=[Rule.of(Secret, "get")]),
    )


@dataclass
class Server:
    id: str
    ip: str | None


class Service:
    """The service's VMs or balancers of one name."""

    def __init__(self, credentials: SecretRef, collection: str, name: str) -> None:
        secret = credentials.read()
        self.url = f"{secret.trimmed('url').rstrip('/')}/{collection}"
        self.headers = {"authorization": f"Bearer {secret.trimmed('token')}"}
        self.name = name

    def find(self) -> Server | None:
        found = self.send("GET").json(list[Server])
        return found[-1] if found else None

    def create(self, body: bytes = b"", **params: str | int) -> Server:
        return self.send("POST", body, **params).json(Server)

    def destroy(self) -> None:
        if server := self.find():
            self.send("DELETE", id=server.id)
            raise Wait("Destroying", delay=1)

    def send(self, method: str, body: bytes = b"", **params: str | int) -> http.Response:
        params = {"name": self.name, **params}
        response = http.request(method, self.url, params=params, headers=self.headers, body=body)
        if response.status == 422:
            raise Error("Refused", response.text, retry=False)
        return response.raise_for_status()
