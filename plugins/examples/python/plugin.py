"""A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import capwasm
from capwasm import Address, Endpoint, Error, Field, Permissions, Plugin, Rule, Wait, current, http
from capwasm.kube import Secret, SecretRef

Credentials = Annotated[SecretRef, Field("A Secret with the keys `url` and `token`.")]


@dataclass
class ExampleMachine(capwasm.MachineProvider):
    """A virtual machine."""

    image: Annotated[str, Field("The disk image to boot.")]
    credentials: Credentials
    cpus: Annotated[int, Field("How many processors it has.", minimum=1)] = 2

    def provision(self, machine: capwasm.Machine) -> capwasm.Instance:
        vms = Service(self.credentials, "vms", machine.mark())
        vm = vms.find()
        if vm is None and machine.provider_id:
            # A second VM would join the cluster under the first one's name.
            raise Error("VMGone", f"{machine.provider_id} is gone")
        if vm is None:
            vm = vms.create(machine.bootstrap_data().data, image=self.image, cpus=self.cpus)
        if vm.ip is None:
            raise Wait("Booting", delay=1)
        return capwasm.Instance(vm.provider_id, addresses=[Address("InternalIP", vm.ip)])

    def delete(self, machine: capwasm.DeletingMachine) -> None:
        Service(self.credentials, "vms", machine.mark()).destroy()


@dataclass
class ExampleCluster(capwasm.ClusterProvider):
    """A load balancer for a cluster's API servers."""

    credentials: Credentials

    def provision(self, cluster: capwasm.Cluster) -> capwasm.Infrastructure:
        balancers = Service(self.credentials, "balancers", cluster.mark())
        balancer = balancers.find(cluster.endpoint)
        if balancer is None and cluster.endpoint:
            # A second balancer would have an address that no machine knows.
            raise Error("BalancerGone", f"{cluster.endpoint.host} is gone")
        if balancer is None:
            balancer = balancers.create()
        if balancer.ip is None:
            raise Wait("Booting", delay=1)
        return capwasm.Infrastructure(endpoint=Endpoint(balancer.ip, 6443))

    def delete(self, cluster: capwasm.DeletingCluster) -> None:
        Service(self.credentials, "balancers", cluster.mark()).destroy(cluster.endpoint)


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
    label: str | None
    ip: str | None

    @property
    def provider_id(self) -> str:
        return f"example://{self.id}"


class Service:
    """The service's VMs or balancers that have one object's name.

    A name does not prove ownership, so the server that belongs to the object also has the object's
    mark as its label.
    """

    def __init__(self, credentials: SecretRef, collection: str, mark: capwasm.Mark) -> None:
        """Lists the servers.

        Fails if the service cannot be reached, or if it is a different installation from the one
        that the object records.
        """
        self.mark = mark
        try:
            secret = credentials.read()
            self.url = f"{secret.trimmed('url').rstrip('/')}/{collection}"
            self.headers = {"authorization": f"Bearer {secret.trimmed('token')}"}
            reply = self.send("GET")
            self.servers = reply.json(list[Server])
        except Error:
            current.report_backend_unavailable()
            raise
        self.installation = reply.header("x-installation") or ""
        current.check_backend(self.installation)

    def find(self, endpoint: Endpoint | None = None) -> Server | None:
        """Returns the server that the object owns, if any.

        Raises `NotOwnerError` if all the servers of this name belong to others.
        """
        refusal = None
        for server in self.servers:
            try:
                # For a balancer without a label, the endpoint serves as the provider ID.
                if server.label or not endpoint or server.ip != endpoint.host:
                    current.check_owner(server.provider_id, server.label, server.provider_id)
            except capwasm.NotOwnerError as error:
                refusal = error
            else:
                current.set_backend(self.installation)
                return server
        if refusal:
            raise refusal
        return None

    def create(self, body: bytes = b"", **params: str | int) -> Server:
        current.set_backend(self.installation)
        return self.send("POST", body, label=self.mark.text, **params).json(Server)

    def destroy(self, endpoint: Endpoint | None = None) -> None:
        with suppress(capwasm.NotOwnerError):
            if server := self.find(endpoint):
                self.send("DELETE", id=server.id)
                raise Wait("Destroying", delay=1)

    def send(self, method: str, body: bytes = b"", **params: str | int) -> http.Response:
        # After a handover, only the mark still has the original owner's namespace and name.
        params = {"name": self.mark.text.rpartition("/")[0], **params}
        response = http.request(method, self.url, params=params, headers=self.headers, body=body)
        if response.status == 422:
            raise Error("Refused", response.text, retry=False)
        return response.raise_for_status()
