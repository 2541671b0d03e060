"""The running pass: its settings, and the conditions and contract results of its subject.

What is set here is staged. The host writes it when the pass ends, in the fields that the installed
CRD has for it, and only where it differs from what is stored.
"""

from collections.abc import Iterable
from typing import Literal, TypeVar

from ._arguments import require
from ._errors import HostError
from ._host import host
from ._settings import read_settings
from .capi import Address, Endpoint, FailureDomain
from .kube import Condition

__all__ = [
    "block_move",
    "lane",
    "remove_condition",
    "requeue_after",
    "set_addresses",
    "set_condition",
    "set_control_plane_endpoint",
    "set_failure_domain",
    "set_failure_domains",
    "set_provider_id",
    "set_provisioned",
    "set_terminal_failure",
    "settings",
]

_S = TypeVar("_S")


def settings(model: type[_S]) -> _S:
    """The plugin's settings, as the dataclass that its `plugin` function takes."""
    return read_settings(model, host().settings())


def lane() -> int:
    """The lowest number that no other running pass of this controller has.

    An allocator starts at this candidate, so that concurrent passes do not collide.
    """
    return host().lane()


def set_condition(
    type: str,
    status: bool | None,
    reason: str = "",
    message: str = "",
    *,
    severity: Literal["Error", "Warning", "Info"] | None = None,
) -> None:
    """Sets a condition; None stands for `Unknown`.

    Where the CRD has no conditions, a change shows as an event. Setting `Ready` overrides the one
    that the host derives from how the pass ends.
    """
    require(str, type=type, reason=reason, message=message)
    spelling = {True: "True", False: "False", None: "Unknown"}[status]
    host().set_condition(Condition(type, spelling, reason, message, severity=severity))


def remove_condition(type: str) -> None:
    """Removes the condition of this type, if there is one."""
    require(str, type=type)
    host().remove_condition(type)


def set_provisioned() -> None:
    """Marks the subject provisioned, for good. A machine needs a provider ID first."""
    host().set_provisioned()


def set_provider_id(provider_id: str) -> None:
    """Sets exactly the provider ID that the machine's Node will carry."""
    require(str, provider_id=provider_id)
    host().set_provider_id(provider_id)


def set_addresses(addresses: Iterable[Address]) -> None:
    """Replaces a machine's addresses."""
    addresses = list(addresses)
    for one in addresses:
        require(str, type=one.type, address=one.address)
    host().set_addresses(addresses)


def set_failure_domain(name: str) -> None:
    """Says where a machine really is."""
    require(str, name=name)
    host().set_failure_domain(name)


def set_control_plane_endpoint(endpoint: Endpoint) -> None:
    """Says where a cluster's API server is reached."""
    require(str, host=endpoint.host)
    require(int, port=endpoint.port)
    if endpoint.port not in range(65536):
        raise HostError("invalid", f"{endpoint.port!r} is no TCP port")
    host().set_control_plane_endpoint(endpoint.host, endpoint.port)


def set_failure_domains(domains: Iterable[FailureDomain]) -> None:
    """Says where a cluster's machines can go."""
    domains = list(domains)
    for one in domains:
        require(str, name=one.name)
        require(bool, control_plane=one.control_plane)
        require(str, **one.attributes)
    host().set_failure_domains(domains)


def set_terminal_failure(reason: str, message: str) -> None:
    """Sets `failureReason` and `failureMessage`, which older Cluster API releases never clear.

    Raise an `Error` as well, for the condition.
    """
    require(str, reason=reason, message=message)
    host().set_terminal_failure(reason, message)


def block_move(blocked: bool) -> None:
    """Makes `clusterctl move` wait while work cannot stop promptly."""
    require(bool, blocked=blocked)
    host().block_move(blocked)


def requeue_after(delay: float) -> None:
    """Asks for another pass after this many seconds at the latest, however this one ends."""
    host().requeue_after(delay)
