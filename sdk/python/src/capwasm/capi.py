"""Reads the subject's Cluster and Machine, in the v1beta2 shape whichever version is served.

Only the fields modelled here are read, so changes to replica counters, phases and conditions
trigger no pass. To read more, name the paths in `fields` and get them with `lookup`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Literal

from ._host import host
from ._model import Field
from .kube import Kind, Resource
from .kube._api import field_paths
from .kube._resource import read

__all__ = [
    "CLUSTER_NAME_LABEL",
    "CONTROL_PLANE_LABEL",
    "WATCH_FILTER_LABEL",
    "Address",
    "Bootstrap",
    "Cluster",
    "ClusterInitialization",
    "ClusterSpec",
    "ClusterStatus",
    "ContractReference",
    "Endpoint",
    "FailureDomain",
    "Machine",
    "MachineBootstrap",
    "MachineSpec",
    "bootstrap_data",
    "cluster",
    "machine",
]

CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name"
CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"
WATCH_FILTER_LABEL = "cluster.x-k8s.io/watch-filter"

_CLUSTER_FIELDS = (
    "metadata.labels",
    "metadata.deletionTimestamp",
    "spec.controlPlaneEndpoint",
    "spec.infrastructureRef",
    "status.initialization.infrastructureProvisioned",
)
_MACHINE_FIELDS = (
    "metadata.labels",
    "metadata.ownerReferences",
    "metadata.deletionTimestamp",
    "spec.version",
    "spec.failureDomain",
    "spec.bootstrap.dataSecretName",
)


@dataclass
class Address:
    """One of a machine's addresses."""

    type: Literal["Hostname", "InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS"]
    address: str


@dataclass
class Endpoint:
    """Where a cluster's API server is reached."""

    host: Annotated[str, Field("A DNS name or an IP address.")] = ""
    port: Annotated[int, Field("A TCP port.", minimum=0, maximum=65535)] = 0


@dataclass
class FailureDomain:
    """A place where machines can go."""

    name: Annotated[str, Field("What a Machine puts in `spec.failureDomain` to go there.")]
    _: KW_ONLY
    control_plane: Annotated[bool, Field("Whether control-plane machines may go there.")] = False
    attributes: Annotated[dict[str, str], Field("Anything else that the provider says.")] = field(
        default_factory=dict
    )


@dataclass(kw_only=True)
class Bootstrap:
    """The bootstrap data that turns a machine into a Node.

    For a control-plane machine it contains the cluster's private keys. `repr` therefore leaves the
    data out.
    """

    data: bytes = field(repr=False)
    format: str | None = None
    """`cloud-config` or `ignition`, if the Secret gives a format."""


@dataclass(kw_only=True)
class ContractReference:
    """A reference to a provider's object in the same namespace."""

    api_group: str = ""
    kind: str = ""
    name: str = ""


@dataclass(kw_only=True)
class ClusterSpec:
    """Part of a Cluster's spec."""

    control_plane_endpoint: Endpoint | None = None
    infrastructure_ref: ContractReference | None = None


@dataclass(kw_only=True)
class ClusterInitialization:
    """The steps of a Cluster's initialization that are permanently complete."""

    infrastructure_provisioned: bool = False


@dataclass(kw_only=True)
class ClusterStatus:
    """Part of a Cluster's status."""

    initialization: ClusterInitialization = field(default_factory=ClusterInitialization)


@dataclass(kw_only=True)
class Cluster(Resource):
    """The fields of a Cluster that providers need and that rarely change."""

    KIND = Kind("cluster.x-k8s.io", "", "Cluster")

    spec: ClusterSpec = field(default_factory=ClusterSpec)
    status: ClusterStatus = field(default_factory=ClusterStatus)


@dataclass(kw_only=True)
class MachineBootstrap:
    """The location of a Machine's bootstrap data, once it exists."""

    data_secret_name: str | None = None


@dataclass(kw_only=True)
class MachineSpec:
    """Part of a Machine's spec."""

    version: str | None = None
    failure_domain: str | None = None
    bootstrap: MachineBootstrap = field(default_factory=MachineBootstrap)


@dataclass(kw_only=True)
class Machine(Resource):
    """The fields of a Machine that providers need and that rarely change."""

    KIND = Kind("cluster.x-k8s.io", "", "Machine")

    spec: MachineSpec = field(default_factory=MachineSpec)


def cluster(*, fields: Sequence[str] = ()) -> Cluster | None:
    """Returns the subject's Cluster, if it exists, with its labels and deletion timestamp.

    The call needs no grant.
    """
    paths = _CLUSTER_FIELDS + field_paths(fields)
    text = host().cluster(paths)
    return None if text is None else read(Cluster, text, paths)


def machine(*, fields: Sequence[str] = ()) -> Machine | None:
    """Returns the Machine that owns the subject, if it exists.

    It has its labels, owners and deletion timestamp. The call needs no grant.
    """
    paths = _MACHINE_FIELDS + field_paths(fields)
    text = host().machine(paths)
    return None if text is None else read(Machine, text, paths)


def bootstrap_data() -> Bootstrap | None:
    """Returns the Machine's bootstrap data, or None while the Machine names no Secret.

    The call needs the permission `bootstrap_data`.
    """
    return host().bootstrap_data()
