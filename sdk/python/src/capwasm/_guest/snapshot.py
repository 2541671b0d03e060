"""Prepares the interpreter for the snapshot. A component cannot import from files later."""

import gc
import importlib
import logging
import sys
from collections.abc import Iterator

from .._model import schema_of
from .._providers import ClusterProvider, MachineProvider
from ..kube import Resource

# The standard library imports these modules only on first use, as in `strptime` or `uuid5`.
_LATE_IMPORTS = ("_strptime", "annotationlib", "difflib", "hashlib", "heapq", "warnings")
_CODECS = (
    *("ascii", "cp1252", "idna", "latin_1", "punycode", "raw_unicode_escape", "unicode_escape"),
    *("utf_8_sig", "utf_16", "utf_16_be", "utf_16_le", "utf_32", "utf_32_be", "utf_32_le"),
)


def prepare(settings: type) -> None:
    """Does once, at build time, what every pass would otherwise do or could not do."""
    for name in (*_LATE_IMPORTS, *(f"encodings.{codec}" for codec in _CODECS)):
        importlib.import_module(name)
    # This works out the models' fields, and fails the build for one that JSON cannot hold.
    for model in (settings, *_models(Resource, MachineProvider, ClusterProvider)):
        schema_of(model)
    if logging.root.level == logging.WARNING:
        logging.root.setLevel(logging.INFO)
    sys.meta_path.append(_NoFiles())
    # A collection in a pass then leaves the snapshot's pages alone, which all passes share.
    gc.collect()
    gc.freeze()
    # The collector counts objects, not bytes. At its default of 2000, cycles that hold 200 kB each
    # exceed the memory limit before it runs. At 50, each may hold a megabyte.
    gc.set_threshold(50)


def _models(*bases: type[object]) -> Iterator[type]:
    for base in bases:
        for model in base.__subclasses__():
            if hasattr(model, "__dataclass_fields__"):
                yield model
            yield from _models(model)


class _NoFiles:
    """The last finder on the path, which explains why the others failed."""

    def find_spec(self, name: str, *_: object) -> None:
        raise ModuleNotFoundError(
            f"no module named {name!r} was built in; import it at the top of plugin.py", name=name
        )
