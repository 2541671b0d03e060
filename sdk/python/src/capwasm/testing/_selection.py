"""Selectors and field selection, as the real host applies them."""

from collections.abc import Sequence
from typing import Any

from .._host import Query
from .._json import Json, at, keys

_IDENTITY = (
    *("apiVersion", "kind", "metadata.name", "metadata.namespace"),
    *("metadata.uid", "metadata.resourceVersion"),
)


def matches(stored: Json, query: Query) -> bool:
    """Reports whether an object matches the query's filters."""
    return all(
        _passes(_values(stored, ["metadata", "labels", test.key]), test.operator, test.values)
        for test in query.labels
    ) and all(
        _passes(_values(stored, keys(test.path)), test.operator, test.values)
        for test in query.where
    )


def identity(stored: Json) -> Any:
    """Returns the fields that identify an object, which every read includes."""
    return select(stored, _IDENTITY)


def select(stored: Json, fields: Sequence[str]) -> Any:
    """Returns these fields and the identifying ones, or the whole object if `fields` is empty."""
    return _keep(stored, [keys(path) for path in (*_IDENTITY, *fields)]) if fields else stored


def _passes(found: list[Any], operator: str, wanted: Sequence[object]) -> bool:
    holds = any(value in wanted for value in found) if wanted else bool(found)
    return holds == (operator in ("In", "Exists"))


def _values(value: Any, path: list[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in _values(item, path)]
    if path:
        return _values(at(value, path[0]), path[1:])
    return [] if value is None else [value]


def _keep(value: Any, paths: list[list[str]]) -> Any:
    if [] in paths:
        return value
    if isinstance(value, list):
        return [_keep(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    below = {key: [path[1:] for path in paths if path[0] == key] for key in value}
    return {key: _keep(value[key], rest) for key, rest in below.items() if rest}
