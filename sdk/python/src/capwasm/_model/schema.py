"""Converts a plugin's types to the structural subset of OpenAPI v3 that a CRD may use."""

import inspect
from datetime import datetime
from typing import Any

from .._json import Json, without_nulls
from .encoding import encode
from .shapes import (
    Anything,
    Choice,
    Field,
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

_PRESERVE = "x-kubernetes-preserve-unknown-fields"

_SCALARS: dict[type, Json] = {
    str: {"type": "string"},
    int: {"type": "integer", "format": "int64"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    bytes: {"type": "string", "format": "byte"},
    datetime: {"type": "string", "format": "date-time"},
}


def schema_of(hint: Any) -> Json:
    """Returns the schema of a type, and raises `TypeError` if a CRD cannot express it."""
    return _schema(shape_of(hint), ())


def _schema(shape: Shape, within: tuple[type, ...]) -> Json:
    match shape:
        case Scalar():
            return dict(_SCALARS[shape.type])
        case Choice():
            kinds = {type(option) for option in shape.options}
            if len(kinds) != 1 or not kinds <= _SCALARS.keys():
                raise TypeError(f"the choices {list(shape.options)} must be of one simple type")
            return _SCALARS[kinds.pop()] | {"enum": list(shape.options)}
        case ListOf():
            return {"type": "array", "items": _schema(shape.item, within)}
        case MapOf():
            return {"type": "object", "additionalProperties": _schema(shape.item, within)}
        case Nullable():
            return _schema(shape.inner, within) | {"nullable": True}
        case Refined():
            return _refined(_schema(shape.inner, within), shape.field)
        case IntOrString():
            return {"x-kubernetes-int-or-string": True}
        case Anything():
            return {_PRESERVE: True}
        case Record() if shape.type in within:
            return {"type": "object", _PRESERVE: True}
        case Record():
            return _record(shape.type, (*within, shape.type))


def _refined(schema: Json, field: Field) -> Json:
    counted = {"array": "Items", "object": "Properties"}.get(schema.get("type", ""), "Length")
    keywords: Json = without_nulls(
        {
            "description": field.description,
            "minimum": field.minimum,
            "maximum": field.maximum,
            f"min{counted}": field.min_length,
            f"max{counted}": field.max_length,
            "pattern": field.pattern,
        }
    )
    return schema | keywords | dict(field.schema or {})


def _record(record: type, within: tuple[type, ...]) -> Json:
    schema: Json = {"type": "object", "properties": {}}
    if description := _description(record):
        schema["description"] = description
    for member in members(record):
        field = schema["properties"][member.key] = _schema(member.shape, within)
        # The API server then drops a null, so None is always stored as an absent field.
        field.pop("nullable", None)
        if member.default is None:
            if not member.nullable:
                schema.setdefault("required", []).append(member.key)
        elif not _is_zero(default := encode(member.default())):
            field["default"] = without_nulls(default)
    return schema


def _is_zero(default: object) -> bool:
    """Reports whether a default is zero or empty.

    Such a default only makes the field optional, and in a CRD it would be written into every
    object.
    """
    return all(map(_is_zero, default.values())) if isinstance(default, dict) else not default


def _description(record: type) -> str:
    text = record.__doc__ or ""
    # A dataclass without a docstring is given its signature as one.
    if text == record.__name__ or text.startswith(f"{record.__name__}("):
        return ""
    paragraphs = inspect.cleandoc(text).split("\n\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
