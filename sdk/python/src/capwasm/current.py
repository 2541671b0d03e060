"""The running pass: its settings, and the mark, conditions and contract results of its subject.

What is set here is staged. The host writes it when the pass ends, in the fields that the installed
CRD has for it, and only where it differs from what is stored.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Literal, TypeVar

from ._arguments import require
from ._errors import Error, HostError, NotOwnerError
from ._host import host
from ._json import dumps
from ._mark import Mark
from ._model import MismatchError, decode, encode
from ._reader import Reader
from ._settings import read_settings
from ._subject import editing
from .capi import Address, Endpoint, FailureDomain
from .kube import Condition
from .kube._resource import R

__all__ = [
    "block_move",
    "check_backend",
    "check_owner",
    "edit",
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
    "set_node_provider_id",
    "set_provider_id",
    "set_provisioned",
    "set_reader",
    "set_state",
    "set_terminal_failure",
    "settings",
    "state",
]

_S = TypeVar("_S")


def settings(model: type[_S]) -> _S:
    """Returns the plugin's settings, as the dataclass that its `plugin` function takes."""
    return read_settings(model, host().settings())


def lane() -> int:
    """Returns the lowest number that no other running pass of this controller has.

    A pass that picks from a list of free resources can start at this index, so that concurrent
    passes do not pick the same one.
    """
    return host().lane()


def mark() -> Mark:
    """Returns the subject's ownership mark.

    The host has stored the mark by the time this returns.
    """
    return host().mark()


def check_owner(what: str, mark: str | None, provider_id: str | None = None) -> None:
    """Checks that the subject owns a backend resource, and so may adopt, change or destroy it.

    `mark` is the mark found on the resource. The check succeeds if that is the subject's mark in
    either form, or if the resource has no mark and the subject already has its provider ID. `what`
    names the resource in the error message, as in `the VM web-1`.

    Otherwise it raises a `NotOwnerError`, whose message names the owner.
    """
    given = {"mark": mark, "provider_id": provider_id}
    require(str, what=what, **{name: value for name, value in given.items() if value is not None})
    host().check_owner(what, mark, provider_id)


def owns(what: str, mark: str | None, provider_id: str | None = None) -> bool:
    """Reports whether the subject owns a backend resource.

    Use it during deletion, which must skip a resource that another object owns. The host records an
    event for each resource that a deletion skips. The rules and arguments are those of
    `check_owner`.
    """
    try:
        check_owner(what, mark, provider_id)
    except NotOwnerError:
        return False
    return True


def set_backend(backend: str) -> None:
    """Records which installation of the backend holds the subject's resources.

    Pass an ID that the backend reports about itself, not its URL. Call this before creating the
    first resource, and whenever you find a resource that the subject owns.
    """
    require(str, backend=backend)
    host().set_backend(backend)


def check_backend(backend: str) -> bool:
    """Checks that the subject's resources are in this installation of the backend.

    It returns true if the subject records this installation and false if it records none, and fails
    with the reason `WrongBackend` if it records another. Call it before concluding that a resource
    is gone.
    """
    require(str, backend=backend)
    return host().check_backend(backend)


def report_backend_unavailable() -> None:
    """Tells the host that the pass is about to fail because the backend is unavailable.

    A provisioned machine then keeps its last known state, and the failure shows on its
    infrastructure cluster. The host detects this by itself when requests get no response or are all
    refused.
    """
    host().report_backend_unavailable()


def set_reader(reader: Reader | None) -> None:
    """Gives one user read access to the subject or to some of its namespace's Secrets.

    The call replaces any earlier reader, and passing no reader revokes the access. The access also
    ends when the subject is deleted or the plugin is uninstalled. The user must be among
    `Permissions.readers`, or `cluster_readers` for a cluster-scoped subject.
    """
    host().set_reader(reader)


def state(model: type[_S]) -> _S:
    """Returns the plugin's own state of the subject, as a dataclass or a dict.

    It is empty at first, so give every field a default.
    """
    try:
        return decode(model, json.loads(host().provider_state()))
    except MismatchError as error:
        message = f"cannot decode the provider's state: {error}"
        raise Error("InvalidState", message, retry=False) from None


def set_state(state: object) -> None:
    """Replaces the state with a dataclass or a dict of up to 16 KiB.

    It survives a move and a restore, and is stored before the next HTTP request other than a `GET`
    or a `HEAD`. Users see it in `status.providerState`, so put no secret in it.
    """
    host().set_provider_state(dumps(encode(state)))


def edit(model: type[R]) -> AbstractContextManager[R]:
    """Opens the subject as it is stored, as in `with current.edit(Model) as subject:`.

    Its edits are staged when the block ends, with a wait or a failure too. A provider needs this
    only to write fields that its CRD prescribes.
    """
    return editing(model)


def set_node_provider_id(node: str | Mapping[str, str], provider_id: str) -> None:
    """Gives its provider ID to the workload cluster's Node with this name, or with these labels.

    It raises `Wait` until there is exactly one such Node, and `NotOwnerError` if that has another
    ID. It needs `Permissions.nodes`.
    """
    require(str, provider_id=provider_id)
    selector = {"name": node} if isinstance(node, str) else {"labels": dict(node)}
    host().set_node_provider_id(dumps(selector), provider_id)


def set_condition(
    type: str,
    status: bool | None,
    reason: str = "",
    message: str = "",
    *,
    severity: Literal["Error", "Warning", "Info"] | None = None,
) -> None:
    """Sets a condition on the subject.

    If the CRD has no conditions, the host reports each change as an event. Setting `Ready`
    overrides the condition that the host derives from the outcome of the pass. A `status` of None
    means `Unknown`.
    """
    require(str, type=type, reason=reason, message=message)
    status_text = {True: "True", False: "False", None: "Unknown"}[status]
    host().set_condition(Condition(type, status_text, reason, message, severity=severity))


def remove_condition(type: str) -> None:
    """Removes the condition of this type, if there is one."""
    require(str, type=type)
    host().remove_condition(type)


def set_provisioned() -> None:
    """Marks the subject provisioned, permanently. A machine needs a provider ID first."""
    host().set_provisioned()


def set_provider_id(provider_id: str) -> None:
    """Sets the machine's provider ID, which must equal that of its Node.

    It raises `NotOwnerError` if another object has this ID.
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
    """Reports the failure domain in which the machine was placed."""
    require(str, name=name)
    host().set_failure_domain(name)


def set_control_plane_endpoint(endpoint: Endpoint) -> None:
    """Reports the address of the cluster's API server."""
    require(str, host=endpoint.host)
    require(int, port=endpoint.port)
    if endpoint.port not in range(65536):
        raise HostError("invalid", f"{endpoint.port!r} is no TCP port")
    host().set_control_plane_endpoint(endpoint.host, endpoint.port)


def set_failure_domains(domains: Iterable[FailureDomain]) -> None:
    """Replaces the list of failure domains in which the cluster's machines can be placed."""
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
    """Blocks or unblocks `clusterctl move`.

    Block it while the plugin has work in progress that it cannot stop promptly.
    """
    require(bool, blocked=blocked)
    host().block_move(blocked)


def requeue_after(delay: float) -> None:
    """Asks for another pass after this many seconds at the latest, however this one ends."""
    host().requeue_after(delay)
