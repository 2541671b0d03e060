"""The provider base classes, which turn a spec into infrastructure."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, TypeVar

from . import capi, current, ipam
from ._controller import run_step
from ._errors import Error
from ._host import host
from ._json import at
from ._mark import Mark
from ._model import MismatchError, decode
from .capi import Address, Endpoint, FailureDomain
from .kube import Kind, Metadata

T = TypeVar("T")


@dataclass
class Instance:
    """The result of provisioning a machine, which the host reports to Cluster API."""

    provider_id: str
    """The provider ID, which must equal that of the machine's Node."""
    _: KW_ONLY
    addresses: Sequence[Address] = ()
    failure_domain: str | None = None
    """The failure domain in which the machine was placed."""

    def publish(self) -> None:
        """Reports the machine as provisioned now.

        Returning it from `provision` does the same, so call this only if the pass goes on to a step
        that may wait, such as a clean-up.
        """
        current.set_provider_id(self.provider_id)
        current.set_addresses(self.addresses)
        if self.failure_domain is not None:
            current.set_failure_domain(self.failure_domain)
        current.set_provisioned()


@dataclass(kw_only=True)
class Infrastructure:
    """The result of provisioning a cluster, which the host reports to Cluster API."""

    endpoint: Endpoint | None = None
    """The address of the API server. If it is None, the user must set it."""
    failure_domains: Sequence[FailureDomain] = ()


class _HasMark:
    def mark(self) -> Mark:
        """Returns the mark to put on every resource that is created for this object.

        See `current.check_owner`.
        """
        return current.mark()


@dataclass(frozen=True, kw_only=True)
class Machine(_HasMark):
    """An infrastructure machine to provision. Its Machine, Cluster and bootstrap data exist."""

    metadata: Metadata
    provider_id: str | None
    """The provider ID that an earlier pass reported, if any."""

    def owner(self) -> capi.Machine:
        """Returns Cluster API's Machine, which owns this object."""
        return _require_present(capi.machine(), "the Machine")

    def cluster(self) -> capi.Cluster:
        """Returns the Cluster that the machine belongs to."""
        return _require_present(capi.cluster(), "the Cluster")

    def claim_address(self, pool: ipam.PoolRef) -> ipam.Allocation:
        """Returns the machine's address from a pool of IPAM, and raises `Wait` until it has one.

        For several addresses, see `ipam.claim`.
        """
        return ipam.claim(self.metadata.name, pool)

    def bootstrap_data(self) -> capi.Bootstrap:
        """Returns the bootstrap data that turns the machine into a Node."""
        return _require_present(capi.bootstrap_data(), "the bootstrap data")


@dataclass(frozen=True, kw_only=True)
class DeletingMachine(_HasMark):
    """An infrastructure machine to remove."""

    metadata: Metadata
    provider_id: str | None
    """The provider ID, if provisioning got that far. Resources may exist even if there is none."""

    def owner(self) -> capi.Machine | None:
        """Returns Cluster API's Machine, if it still exists."""
        return capi.machine()

    def cluster(self) -> capi.Cluster | None:
        """Returns Cluster API's Cluster, if it still exists."""
        return capi.cluster()


@dataclass(frozen=True, kw_only=True)
class Cluster(_HasMark):
    """An infrastructure cluster to provision. Its name may differ from its Cluster's."""

    metadata: Metadata
    endpoint: Endpoint | None = None
    """The endpoint that an earlier pass reported or the user set, or None while it has no host."""

    def owner(self) -> capi.Cluster:
        """Returns Cluster API's Cluster, which owns this object."""
        return _require_present(capi.cluster(), "the Cluster")


@dataclass(frozen=True, kw_only=True)
class DeletingCluster(_HasMark):
    """An infrastructure cluster to remove."""

    metadata: Metadata
    endpoint: Endpoint | None = None
    """The endpoint that an earlier pass reported or the user set, or None while it has no host."""

    def owner(self) -> capi.Cluster | None:
        """Returns Cluster API's Cluster, if it still exists."""
        return capi.cluster()


class _Provider:
    KIND: ClassVar[Kind]
    """The provider's kind.

    The default is the class's name in `infrastructure.cluster.x-k8s.io/v1alpha1`.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "KIND" not in vars(cls):
            cls.KIND = Kind("infrastructure.cluster.x-k8s.io", "v1alpha1", cls.__name__)


class MachineProvider(_Provider, ABC):
    """The base of a dataclass that is a machine's spec, and creates and deletes machines.

    The CRD and its template are generated from the dataclass.

    Both methods are called repeatedly, and an earlier call may have been interrupted at any point.
    Always check what exists before you create anything. Use `capwasm.operation` for a change that
    takes effect later, and `current.set_state` for what a later pass must know.
    """

    @abstractmethod
    def provision(self, machine: Machine, /) -> Instance:
        """Creates the machine if necessary, and reports its state.

        The host first calls it once the Cluster's infrastructure is provisioned, the bootstrap data
        exists and the finalizer is stored. It keeps calling it after the machine is provisioned.
        Raise `Wait` until the machine is up.
        """

    @abstractmethod
    def delete(self, machine: DeletingMachine, /) -> None:
        """Deletes the machine.

        Raise `Wait` while anything is left. The host removes the finalizer when this returns.
        """


class ClusterProvider(_Provider, ABC):
    """The base of a dataclass that creates and deletes what a cluster's machines share.

    An example is a load balancer. It works like `MachineProvider`.
    """

    @abstractmethod
    def provision(self, cluster: Cluster, /) -> Infrastructure:
        """Creates the cluster's infrastructure if necessary, and reports its state.

        The host first calls it once a Cluster owns the object and the finalizer is stored. It keeps
        calling it after the infrastructure is provisioned.
        """

    @abstractmethod
    def delete(self, cluster: DeletingCluster, /) -> None:
        """Deletes the cluster's infrastructure.

        Raise `Wait` while anything is left. The host removes the finalizer when this returns.
        """


def run_machine(model: type[MachineProvider]) -> None:
    """Runs one pass of a machine provider, and stages its results."""
    subject = json.loads(host().subject())
    provider, metadata = _spec(model, subject), decode(Metadata, subject["metadata"])
    provider_id = at(subject, "spec", "providerID") or None
    match host().phase():
        case "normal":
            result = provider.provision(Machine(metadata=metadata, provider_id=provider_id))
            _require_result(Instance, result, model).publish()
        case "delete":
            run_step(provider.delete, DeletingMachine(metadata=metadata, provider_id=provider_id))


def run_cluster(model: type[ClusterProvider]) -> None:
    """Runs one pass of a cluster provider, and stages its results."""
    subject = json.loads(host().subject())
    provider, metadata = _spec(model, subject), decode(Metadata, subject["metadata"])
    stored = at(subject, "spec", "controlPlaneEndpoint")
    endpoint = Endpoint(stored["host"], stored.get("port", 0)) if at(stored, "host") else None
    match host().phase():
        case "normal":
            result = provider.provision(Cluster(metadata=metadata, endpoint=endpoint))
            made = _require_result(Infrastructure, result, model)
            if made.endpoint is not None:
                current.set_control_plane_endpoint(made.endpoint)
            current.set_failure_domains(made.failure_domains)
            current.set_provisioned()
        case "delete":
            run_step(provider.delete, DeletingCluster(metadata=metadata, endpoint=endpoint))


def _spec(model: type[T], subject: object) -> T:
    try:
        return decode(model, at(subject, "spec") or {})
    except MismatchError as error:
        raise Error("InvalidSpec", f"cannot decode spec: {error}", retry=False) from None


def _require_result(expected: type[T], result: object, model: type) -> T:
    if not isinstance(result, expected):
        raise TypeError(
            f"{model.__name__}.provision returned a {type(result).__name__}; "
            f"it must return an {expected.__name__}, or raise Wait or Error"
        )
    return result


def _require_present(value: T | None, what: str) -> T:
    """Fails with `ContextMissing` if the value is absent.

    The host checks that it exists before a normal pass, but it can be deleted during the pass.
    """
    if value is None:
        raise Error("ContextMissing", f"{what} does not exist", retry=False)
    return value
