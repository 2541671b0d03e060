"""The provider layer: from a spec to infrastructure."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, TypeVar

from . import capi, current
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
    """A machine that exists, as Cluster API is told of it."""

    provider_id: str
    """Exactly what the machine's Node will carry."""
    _: KW_ONLY
    addresses: Sequence[Address] = ()
    failure_domain: str | None = None
    """Where the machine really is."""


@dataclass(kw_only=True)
class Infrastructure:
    """A cluster's infrastructure, as Cluster API is told of it."""

    endpoint: Endpoint | None = None
    """None leaves it to the user."""
    failure_domains: Sequence[FailureDomain] = ()


class _Marked:
    def mark(self) -> Mark:
        """What everything that is made for it carries; see `current.check_owner`."""
        return current.mark()


@dataclass(frozen=True, kw_only=True)
class Machine(_Marked):
    """An infrastructure machine to provision. Its Machine, Cluster and bootstrap data exist."""

    metadata: Metadata
    provider_id: str | None
    """What an earlier pass reported."""

    def owner(self) -> capi.Machine:
        """Cluster API's Machine."""
        return _present(capi.machine(), "the Machine")

    def cluster(self) -> capi.Cluster:
        """Cluster API's Cluster."""
        return _present(capi.cluster(), "the Cluster")

    def bootstrap_data(self) -> capi.Bootstrap:
        """What turns the machine into a Node."""
        return _present(capi.bootstrap_data(), "the bootstrap data")


@dataclass(frozen=True, kw_only=True)
class DeletingMachine(_Marked):
    """An infrastructure machine to remove."""

    metadata: Metadata
    provider_id: str | None
    """Set if provisioning got that far. Without one, something may still exist."""

    def owner(self) -> capi.Machine | None:
        """Cluster API's Machine, if it is still there."""
        return capi.machine()

    def cluster(self) -> capi.Cluster | None:
        """Cluster API's Cluster, if it is still there."""
        return capi.cluster()


@dataclass(frozen=True, kw_only=True)
class Cluster(_Marked):
    """An infrastructure cluster to provision. Its name may differ from its Cluster's."""

    metadata: Metadata
    endpoint: Endpoint | None = None
    """What an earlier pass reported or the user has set, once it has a host."""

    def owner(self) -> capi.Cluster:
        """Cluster API's Cluster."""
        return _present(capi.cluster(), "the Cluster")


@dataclass(frozen=True, kw_only=True)
class DeletingCluster(_Marked):
    """An infrastructure cluster to remove."""

    metadata: Metadata
    endpoint: Endpoint | None = None
    """What an earlier pass reported or the user has set, once it has a host."""

    def owner(self) -> capi.Cluster | None:
        """Cluster API's Cluster, if it is still there."""
        return capi.cluster()


class _Provider:
    KIND: ClassVar[Kind]
    """Unless set, the class's name in `infrastructure.cluster.x-k8s.io/v1alpha1`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "KIND" not in vars(cls):
            cls.KIND = Kind("infrastructure.cluster.x-k8s.io", "v1alpha1", cls.__name__)


class MachineProvider(_Provider, ABC):
    """The base of a dataclass that is a machine's spec. The CRD and its template come from it.

    Both methods run again and again, and may have been cut short at any point, so look for what
    exists before you create. A provider that must write fields of its own is a `Controller`.
    """

    @abstractmethod
    def provision(self, machine: Machine, /) -> Instance:
        """Runs once the Cluster's infrastructure and the bootstrap data are there.

        It raises `Wait` until the machine is up, and goes on running after that.
        """

    @abstractmethod
    def delete(self, machine: DeletingMachine, /) -> None:
        """Raises `Wait` while anything is left. Returning releases the finalizer."""


class ClusterProvider(_Provider, ABC):
    """Like `MachineProvider`, for what a cluster's machines share, such as a load balancer."""

    @abstractmethod
    def provision(self, cluster: Cluster, /) -> Infrastructure:
        """Runs once a Cluster owns the object, and goes on running after it first returns."""

    @abstractmethod
    def delete(self, cluster: DeletingCluster, /) -> None:
        """Raises `Wait` while anything is left. Returning releases the finalizer."""


def run_machine(model: type[MachineProvider]) -> None:
    """One pass over the host's subject."""
    subject = json.loads(host().subject())
    provider, metadata = _spec(model, subject), decode(Metadata, subject["metadata"])
    provider_id = at(subject, "spec", "providerID") or None
    match host().phase():
        case "normal":
            result = provider.provision(Machine(metadata=metadata, provider_id=provider_id))
            instance = _returned(Instance, result, model)
            current.set_provider_id(instance.provider_id)
            current.set_addresses(instance.addresses)
            if instance.failure_domain is not None:
                current.set_failure_domain(instance.failure_domain)
            current.set_provisioned()
        case "delete":
            run_step(provider.delete, DeletingMachine(metadata=metadata, provider_id=provider_id))


def run_cluster(model: type[ClusterProvider]) -> None:
    """One pass over the host's subject."""
    subject = json.loads(host().subject())
    provider, metadata = _spec(model, subject), decode(Metadata, subject["metadata"])
    stored = at(subject, "spec", "controlPlaneEndpoint")
    endpoint = Endpoint(stored["host"], stored.get("port", 0)) if at(stored, "host") else None
    match host().phase():
        case "normal":
            result = provider.provision(Cluster(metadata=metadata, endpoint=endpoint))
            made = _returned(Infrastructure, result, model)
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


def _returned(expected: type[T], result: object, model: type) -> T:
    if not isinstance(result, expected):
        raise TypeError(
            f"{model.__name__}.provision returned a {type(result).__name__}; "
            f"it must return an {expected.__name__}, or raise Wait or Error"
        )
    return result


def _present(value: T | None, what: str) -> T:
    """The host has seen it before a normal pass, but it can vanish during one."""
    if value is None:
        raise Error("ContextMissing", f"{what} does not exist", retry=False)
    return value
