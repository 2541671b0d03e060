"""Decodes JSON into a plugin's types.

Errors never quote a value, because it may come from a Secret.
"""

import base64
import contextlib
import json
from datetime import datetime
from typing import Any, TypeVar, cast

from .shapes import (
    Anything,
    Choice,
    IntOrString,
    ListOf,
    MapOf,
    Nullable,
    Record,
    Refined,
    Scalar,
    Shape,
    members,
    shape_of,
)

T = TypeVar("T")

_EXPECTED = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    bytes: "base64",
    datetime: "a time in RFC 3339",
    list: "a list",
    dict: "a map",
}


class MismatchError(Exception):
    """A value does not fit its type."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"{path.removeprefix('.')}: {problem}" if path else problem)
        self.problem = problem
        self.path = path

    def under(self, step: str) -> "MismatchError":
        return MismatchError(self.problem, step + self.path)


def decode(hint: type[T], value: object, *, as_settings: bool = False) -> T:
    """Decodes a parsed JSON value as the type `hint`.

    Settings are converted between types, because `--set` gives only strings and YAML guesses types,
    and an unknown key is an error. Any other value must have the right type, and unknown keys are
    ignored.
    """
    return cast(T, _decode(shape_of(hint), value, as_settings))


def _decode(shape: Shape, value: Any, settings: bool) -> Any:
    match shape:
        case Scalar():
            return _scalar(shape.type, value, settings)
        case Refined():
            return _decode(shape.inner, value, settings)
        case Record():
            return _record(shape.type, _convert(dict, value, settings), settings)
        case Nullable():
            return None if value is None else _decode(shape.inner, value, settings)
        case ListOf():
            return _list(shape.item, _convert(list, value, settings), settings)
        case MapOf():
            entries = _convert(dict, value, settings).items()
            return {key: _entry(key, shape.item, item, settings) for key, item in entries}
        case Choice():
            for json_value, option in shape.options.items():
                with contextlib.suppress(MismatchError):
                    if _convert(type(json_value), value, settings) == json_value:
                        return option
            raise MismatchError(f"expected one of {', '.join(map(str, shape.options))}")
        case IntOrString() if type(value) not in (int, str):
            raise MismatchError("expected a whole number or a string")
        case IntOrString() | Anything():
            return value


def _convert(wanted: type, value: Any, settings: bool) -> Any:
    if settings and wanted is str and type(value) in (bool, int, float):
        return json.dumps(value)
    if settings and wanted is not str and type(value) is str:
        with contextlib.suppress(ValueError):
            value = json.loads(value, parse_constant=str)
    if type(value) is wanted or (wanted is float and type(value) is int):
        return value
    raise MismatchError(f"expected {_EXPECTED.get(wanted, wanted.__name__)}")


def _scalar(wanted: type, value: Any, settings: bool) -> Any:
    if type(value) is wanted:
        return value
    if wanted not in (bytes, datetime):
        return _convert(wanted, value, settings)
    with contextlib.suppress(TypeError, ValueError):
        if wanted is bytes:
            return base64.b64decode(value, validate=True)
        return datetime.fromisoformat(value)
    raise MismatchError(f"expected {_EXPECTED[wanted]}")


def _list(shape: Shape, values: list[Any], settings: bool) -> list[Any]:
    # Decoding a long list of strings one by one would use much of a pass's CPU time.
    if isinstance(shape, Scalar) and set(map(type, values)) <= {shape.type}:
        return values
    items: list[Any] = []
    try:
        for value in values:
            items.append(_decode(shape, value, settings))  # noqa: PERF401 - counts them.
    except MismatchError as error:
        raise error.under(f"[{len(items)}]") from None
    return items


def _entry(key: str, shape: Shape, value: Any, settings: bool) -> Any:
    try:
        return _decode(shape, value, settings)
    except MismatchError as error:
        raise error.under(f".{key}") from None


def _record(record: type, values: dict[str, Any], settings: bool) -> Any:
    if settings:
        _refuse_unknown_keys([member.key for member in members(record)], values)
    arguments = {}
    for member in members(record):
        value = values.get(member.key)
        if value is not None:
            arguments[member.attribute] = _entry(member.key, member.shape, value, settings)
        elif member.nullable and (member.default is None or member.key in values):
            arguments[member.attribute] = None
        elif member.default is None:
            raise MismatchError("it is missing", f".{member.key}")
    try:
        return record(**arguments)
    except ValueError as error:  # From `__post_init__`.
        raise MismatchError(str(error)) from None


def _refuse_unknown_keys(known: list[str], values: dict[str, Any]) -> None:
    for key in values:
        if key not in known:
            others = f"there are: {', '.join(known)}" if known else "there are none"
            raise MismatchError(f"unknown setting `{key}`; {others}")
