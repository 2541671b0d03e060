"""Reads the subject, and hands its edits to the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ._errors import Error, Wait
from ._host import host
from .kube import Resource, _resource
from .kube._resource import R

_open: ContextVar[tuple[Resource, ...]] = ContextVar("subjects", default=())


@contextmanager
def editing(model: type[R]) -> Iterator[R]:
    """Yields the subject, and stages its edits however the block ends."""
    subject = _resource.read(model, host().subject())
    ending: Wait | Exception | None = None
    token = _open.set((*_open.get(), subject))
    try:
        yield subject
    except (Wait, Exception) as raised:  # noqa: BLE001 - it is raised again below.
        ending = raised
    finally:
        _open.reset(token)
    try:
        _stage(subject)
    except Error as error:
        if not isinstance(ending, Wait | Error | None):
            raise ending from None
        message = f"cannot record the changes: {error.message}"
        if isinstance(ending, Error):
            retry = ending.retry or error.retry
            raise Error(ending.reason, f"{ending.message}; then {message}", retry=retry) from error
        raise Error(error.reason, message, retry=error.retry) from error
    if ending is not None:
        raise ending


def stage_open_edits() -> None:
    """Stages the edits so far of every `editing` block that is running."""
    for subject in _open.get():
        _stage(subject)


def _stage(subject: Resource) -> None:
    if edit := _resource.edit_of(subject):
        host().stage_edit(edit.before, edit.after)
        _resource.mark_staged(subject, edit)
