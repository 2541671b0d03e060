"""Connects HTTP client libraries to the fake host for the length of a pass."""

import os
import re
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .._libraries import tls
from .._libraries.seams import Replacement, replacements

_ABSENT = object()
# A plugin has no environment, so these settings of the developer's must not reach its libraries.
_NETWORK_VARIABLES = re.compile("AWS_.*|SSL.*|.*_CA_BUNDLE|.*_PROXY", re.IGNORECASE)


class LibraryPatches:
    """The replacements that a build makes permanently, and a test must undo."""

    def __init__(self) -> None:
        methods = [(ssl.SSLContext, method.__name__, method) for method in tls.METHODS]
        environment = {k: v for k, v in os.environ.items() if not _NETWORK_VARIABLES.fullmatch(k)}
        self._patched: list[Replacement] = [*replacements(), *methods, (os, "environ", environment)]
        self._original = _present(self._patched)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with _replaced(self._patched):
            yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Lets a test's server use the libraries to pass a request on to a real one."""
        with _replaced(self._original):
            yield


@contextmanager
def _replaced(values: list[Replacement]) -> Iterator[None]:
    before = _present(values)
    _assign(values)
    try:
        yield
    finally:
        _assign(before)


def _present(values: Iterable[Replacement]) -> list[Replacement]:
    return [(owner, name, vars(owner).get(name, _ABSENT)) for owner, name, _ in values]


def _assign(values: Iterable[Replacement]) -> None:
    for owner, name, value in values:
        if value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)
