"""The general layer: a controller for any kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ._errors import Error, Wait
from ._host import host
from ._json import dumps
from .kube import Resource, _resource


class Controller(Resource, ABC):
    """The base of a dataclass that models a kind and reconciles it. `self` is the subject.

    Edit its fields, labels, annotations and owner references in place. The edits are written when
    a method returns or raises `Wait` or `Error`; any other exception discards them. Conditions and
    the results of the Cluster API contract are set through `capwasm.current`.
    """

    @abstractmethod
    def reconcile(self) -> None:
        """Runs for a live subject, once its gates are open and its finalizer is stored."""

    def delete(self) -> None:
        """Runs while the subject is being deleted. Returning releases the finalizer."""

    def paused(self) -> None:
        """Runs while the subject or its Cluster is paused, if `while_paused` asks for it."""

    def save(self) -> None:
        """Writes the changes so far, as one does before a side effect that must not be forgotten.

        The subject then holds what is stored.
        """
        _stage(self)
        host().save()
        _resource.refresh(self, host().subject())


def run_controller(model: type[Controller]) -> None:
    """One pass over the host's subject."""
    subject = _resource.read(model, host().subject())
    steps = {"normal": subject.reconcile, "delete": subject.delete, "paused": subject.paused}
    ending: Wait | Error | None = None
    try:
        run_step(steps[host().phase()])
    except (Wait, Error) as raised:
        ending = raised
    try:
        _stage(subject)
    except Error as error:
        message = f"cannot record the changes: {error.message}"
        if isinstance(ending, Error):
            retry = ending.retry or error.retry
            raise Error(ending.reason, f"{ending.message}; then {message}", retry=retry) from error
        raise Error(error.reason, message, retry=error.retry) from error
    if ending is not None:
        raise ending


def run_step(step: Callable[..., object], *arguments: object) -> None:
    """Refuses a result, since a `Wait` returned by mistake would release the finalizer."""
    result = step(*arguments)
    if result is not None:
        raise TypeError(
            f"{step.__qualname__} returned a {type(result).__name__}; "
            "it must return None, or raise Wait or Error"
        )


def _stage(subject: Controller) -> None:
    if patch := _resource.edits(subject):
        host().stage(dumps(patch))
        _resource.mark_sent(subject, patch)
