"""The running pass: its settings, and the mark, conditions and contract results of its subject.

What is set here is staged. The host writes it when the pass ends, in the fields that the installed
CRD has for it, and only where it differs from what is stored.
"""

from collections.abc import Iterable
from typing import Literal, TypeVar

from ._arguments import require
from ._errors import HostError, NotOwnerError
from ._host import host
from ._mark import Mark
from ._reader import Reader
from ._settings import read_settings
from .capi import Address, Endpoint, FailureDomain
from .kube import Condition

__all__ = [
    "block_move",
    "check_backend",
    "check_owner",
    "lane",
    "mark",
    "owns",
    "remove_condition",
    "report_backend_unavailable",
    "requeue_after",
    "set_addresses",
    "set_backend",
    "set_condition",
    "set_control_plane_endpoint",
    "set_failure_domain",
    "set_failure_domains",
    "set_provider_id",
    "set_provisioned",
    "set_reader",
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


def mark() -> Mark:
    """The subject's mark, which is stored by the time this returns."""
    return host().mark()


def check_owner(what: str, mark: str | None, provider_id: str | None = None) -> None:
    """Returns if something found in the backend is the subject's to adopt, change or destroy.

    That is so if `mark`, which is what it carries, is the subject's in either form, or if it
    carries none and the subject already has its `provider_id`. Otherwise a `NotOwnerError` says
    whose it is. `what` names it there, as in `the VM web-1`.
    """
    given = {"mark": mark, "provider_id": provider_id}
    require(str, what=what, **{name: value for name, value in given.items() if value is not None})
    host().check_owner(what, mark, provider_id)


def owns(what: str, mark: str | None, provider_id: str | None = None) -> bool:
    """Like `check_owner`, for a deletion, which leaves another's resource alone and goes on.

    The host then says so in an event.
    """
    try:
        check_owner(what, mark, provider_id)
    except NotOwnerError:
        return False
    return True


def set_backend(backend: str) -> None:
    """Records which installation of the backend holds the subject's resources.

    `backend` is something that it says of itself. Call this before making the first resource, and
    on finding one that is the subject's.
    """
    require(str, backend=backend)
    host().set_backend(backend)


def check_backend(backend: str) -> bool:
    """Fails if the subject records another installation, and otherwise says if it records any.

    Call it before concluding that something is gone.
    """
    require(str, backend=backend)
    return host().check_backend(backend)


def report_backend_unavailable() -> None:
    """Says that the pass is about to fail because the backend cannot be asked.

    A provisioned machine then keeps its last known state, and the failure shows on its
    infrastructure cluster. The host sees for itself when requests get no answer or are all refused.
    """
    host().report_backend_unavailable()


def set_reader(reader: Reader | None) -> None:
    """Gives the subject its one reader in place of any earlier one, or takes the right back.

    The user must be among `Permissions.readers`, or `cluster_readers`. The right also ends with the
    subject, and when the plugin is uninstalled.
    """
    host().set_reader(reader)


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
    """Marks the subject provisioned, permanently. A machine needs a provider ID first."""
    host().set_provisioned()


def set_provider_id(provider_id: str) -> None:
    """Sets exactly the provider ID that the machine's Node will carry.

    It raises `NotOwnerError` if another object holds it.
    """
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
