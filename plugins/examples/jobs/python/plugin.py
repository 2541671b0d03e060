"""A provider of VMs with static addresses, for the jobs of the service of `capwasm-sim vms`."""

from dataclasses import dataclass
from typing import Annotated

import capwasm
from capwasm import Address, Error, Field, Permissions, Plugin, Rule, current, http, operation
from capwasm.kube import Secret, SecretRef


@dataclass
class Item:
    id: str
    state: str | None
    error: str | None


@dataclass
class JobsMachine(capwasm.MachineProvider):
    """A virtual machine with a static address."""

    image: Annotated[str, Field("The disk image to boot.")]
    pool: Annotated[capwasm.PoolRef, Field("The pool that its address comes from.")]
    credentials: Annotated[SecretRef, Field("A Secret with the keys `url` and `token`.")]

    def provision(self, machine: capwasm.Machine) -> capwasm.Instance:
        vm = self.find()
        if vm is None and machine.provider_id:
            raise Error("VMGone", f"{machine.provider_id} is gone")
        ip = machine.claim_address(self.pool)
        if vm is None:
            data = machine.bootstrap_data().data
            spec = {"name": machine.mark().name, "image": self.image}
            spec |= {"address": ip.cidr, "gateway": ip.gateway or ""}
            operation.start("create the VM", lambda: self.submit("create", data, **spec))
        return capwasm.Instance(f"jobs://{vm.id}", addresses=[Address("InternalIP", ip.address)])

    def delete(self, machine: capwasm.DeletingMachine) -> None:
        if vm := self.find():
            operation.start(
                "destroy the VM", lambda: self.submit("destroy", b"", id=vm.id), repeatable=True
            )

    def find(self) -> Item | None:
        """Waits for the last job, and returns the VM that is named after the machine's mark."""
        operation.follow(self.job)
        reply = self.send("GET", "/vms", b"", name=current.mark().name)
        return next(iter(reply.raise_for_status().json(list[Item])), None)

    def submit(self, action: str, body: bytes, **params: str) -> str:
        """Asks for a job, and returns its ID."""
        reply = self.send("POST", "/jobs", body, action=action, **params)
        return reply.raise_for_status().json(Item).id

    def job(self, id: str) -> operation.Job:
        reply = self.send("GET", "/jobs", b"", id=id)
        if reply.status == 404:
            return "unknown"
        job = reply.raise_for_status().json(Item)
        if job.error is not None:
            return operation.Failed(job.error)
        return "succeeded" if job.state == "succeeded" else "running"

    def send(self, method: str, path: str, body: bytes, **params: str) -> http.Response:
        """Sends a request, and fails if another installation than the machine's answers."""
        secret = self.credentials.read()
        url = secret.trimmed("url").rstrip("/") + path
        headers = {"authorization": f"Bearer {secret.trimmed('token')}"}
        reply = http.request(method, url, params=params, headers=headers, body=body)
        if installation := reply.header("x-installation"):
            current.check_backend(installation)
            if reply.status < 300:
                current.set_backend(installation)
        return reply


@dataclass
class JobsCluster(capwasm.ClusterProvider):
    """A cluster whose endpoint the user provides."""

    def provision(self, cluster: capwasm.Cluster) -> capwasm.Infrastructure:
        return capwasm.Infrastructure()

    def delete(self, cluster: capwasm.DeletingCluster) -> None:
        pass


def plugin() -> Plugin:
    return Plugin(
        "jobs-python",
        "0.1.0",
        providers=[JobsMachine, JobsCluster],
        permissions=Permissions(management=[Rule.of(Secret, "get")], addresses=True),
        operations=operation.Timing(poll=1, hold=5),  # The service's jobs take two seconds.
    )
