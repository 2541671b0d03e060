"""The component's entry point. Importing it loads `plugin.py`, and ends in the snapshot."""

import importlib
import logging
import os
import random
import traceback

import wit_world
from componentize_py_types import Err
from wit_world.imports import runtime, types

from .. import _plugin
from .._errors import Error, Wait
from .._host import connected
from .._json import dumps
from . import snapshot
from .imports import Imports, milliseconds

# The innermost frames of a traceback, which keeps it well within `limits.logVolume`.
_FRAMES = 30

_module = importlib.import_module("plugin")
if not callable(getattr(_module, "plugin", None)):
    raise TypeError("plugin.py must define a function `plugin` that returns a capwasm.Plugin")
_make = _module.plugin
snapshot.prepare(_plugin.settings_model(_make))


class WitWorld(wit_world.WitWorld):
    """The exports. Each call gets a fresh copy of the snapshot."""

    def describe(self, settings: str) -> str:
        try:
            return dumps(_plugin.describe(_plugin.load(_make, settings)))
        except Error as error:
            objection = error.message
        except BaseException as error:  # noqa: BLE001 - the host is told.
            objection = _summary(error)
        raise Err(_text(objection))

    def reconcile(self, controller: str) -> types.Outcome:
        # Else every pass would draw the same numbers.
        random.seed()
        logging.root.addHandler(_HostLog())
        host = Imports()
        try:
            with connected(host):
                _plugin.run(_plugin.load(_make, host.settings()), controller)
        except Wait as wait:
            delay = None if wait.delay is None else milliseconds(wait.delay)
            return types.Outcome_Wait(types.Wait(_text(wait.reason), _text(wait.message), delay))
        except Error as error:
            failure = types.Failure(_text(error.reason), _text(error.message), bool(error.retry))
            return types.Outcome_Failure(failure)
        except BaseException as error:  # noqa: BLE001 - the host is told.
            # Only a trap discards what is staged. The host shows the last error with it.
            trace = "".join(traceback.format_exception(error, limit=-_FRAMES))
            runtime.log(runtime.Level.ERROR, _text(trace.rstrip()))
            runtime.log(runtime.Level.ERROR, _text(_summary(error)))
            os.abort()
        return types.Outcome_Done()


class _HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = runtime.Level.DEBUG
        if record.levelno >= logging.ERROR:
            level = runtime.Level.ERROR
        elif record.levelno >= logging.WARNING:
            level = runtime.Level.WARN
        elif record.levelno >= logging.INFO:
            level = runtime.Level.INFO
        runtime.log(level, _text(self.format(record)))


def _summary(error: BaseException) -> str:
    """The exception, and the last place outside the SDK that it came through."""
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    places = [
        f" ({os.path.basename(frame.f_code.co_filename)}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("capwasm.")
    ]
    return summary + "".join(places[-1:])


def _text(value: object) -> str:
    """A string that can cross into the host, which one with a lone surrogate cannot."""
    return str(value).encode(errors="backslashreplace").decode()
