"""The component's entry point.

The build imports it, which loads `plugin.py`, and then takes a snapshot of the interpreter.
"""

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
from . import network, snapshot
from .imports import Imports, milliseconds

# How many of a traceback's innermost frames are logged. This stays well within `limits.logVolume`.
_MAX_FRAMES = 30

network.before_plugin_import()
_module = importlib.import_module("plugin")
if not callable(getattr(_module, "plugin", None)):
    raise TypeError("plugin.py must define a function `plugin` that returns a capwasm.Plugin")
_make = _module.plugin
_project = f"{os.path.dirname(str(_module.__file__))}/"
network.after_plugin_import(_project)
snapshot.prepare(_plugin.settings_model(_make))


class WitWorld(wit_world.WitWorld):
    """The exports. Each call gets a fresh copy of the snapshot."""

    def describe(self, settings: str) -> str:
        try:
            return dumps(_plugin.describe(_plugin.load(_make, settings)))
        except Error as error:
            message = error.message
        except BaseException as error:  # noqa: BLE001 - it is reported to the host.
            message = _summary(error)
        raise Err(_text(message))

    def reconcile(self, controller: str) -> types.Outcome:
        # Without a new seed, every pass would get the snapshot's random numbers.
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
        except BaseException as error:  # noqa: BLE001 - it is reported to the host.
            # Only a trap discards the staged changes. The host reports the last logged error with
            # the trap.
            trace = "".join(traceback.format_exception(error, limit=-_MAX_FRAMES))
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
    """Describes the exception in one line, with its innermost location in the author's code."""
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    places = [
        f" ({frame.f_code.co_filename.removeprefix(_project)}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(_project)
    ]
    return summary + "".join(places[-1:])


def _text(value: object) -> str:
    """Converts a value to a string that the host accepts, by escaping any lone surrogate."""
    return str(value).encode(errors="backslashreplace").decode()
