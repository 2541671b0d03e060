"""The `Controller` base class, which reconciles objects of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ._host import host
from ._subject import editing, stage_open_edits
from .kube import Resource, _resource


class Controller(Resource, ABC):
    """The base of a dataclass that models a kind and reconciles it. `self` is the subject.

    Edit its fields, labels, annotations and owner references in place. The edits are written when
    a method returns or raises `Wait` or `Error`; any other exception discards them. Conditions and
    the results of the Cluster API contract are set through `capwasm.current`.
    """

    @abstractmethod
    def reconcile(self) -> None:
        """Reconciles a subject that is not being deleted.

        The host calls it only after the controller's gates are met and its finalizer is stored.
        """

    def delete(self) -> None:
        """Cleans up after a subject that is being deleted.

        The host removes the finalizer when this returns.
        """

    def paused(self) -> None:
        """Runs while the subject or its Cluster is paused, if the spec sets `while_paused`."""

    def save(self) -> None:
        """Writes the subject's changes so far to the API server.

        Call it before a side effect that the next pass must know about, even after a crash.
        Afterwards the subject holds the stored object.
        """
        stage_open_edits()
        host().save()
        _resource.refresh(self, host().subject())


def run_controller(model: type[Controller]) -> None:
    """Runs one pass, and stages the subject's edits even if the pass waits or fails."""
    with editing(model) as subject:
        steps = {"normal": subject.reconcile, "delete": subject.delete, "paused": subject.paused}
        run_step(steps[host().phase()])


def run_step(step: Callable[..., object], *arguments: object) -> None:
    """Calls a step, and raises `TypeError` if it returns a value.

    A `Wait` that is returned instead of raised would otherwise remove the finalizer.
    """
    result = step(*arguments)
    if result is not None:
        raise TypeError(
            f"{step.__qualname__} returned a {type(result).__name__}; "
            "it must return None, or raise Wait or Error"
        )
