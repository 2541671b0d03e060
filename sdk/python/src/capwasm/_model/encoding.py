"""Encodes a plugin's values as JSON."""

import base64
import dataclasses
import enum
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from .shapes import members


def encode(value: object) -> Any:
    """Returns a copy that `json` can write. A dataclass leaves out the fields that are None."""
    match value:
        case enum.Enum():
            return encode(value.value)
        case None | str() | int() | float():
            return value
        case list() | tuple():
            return [encode(item) for item in value]
        case Mapping():
            return {key: encode(item) for key, item in value.items()}
        case bytes():
            return base64.b64encode(value).decode()
        case datetime():
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    record: type = type(value)
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"a value of the type {record.__name__} has no form in JSON")
    fields = ((member, getattr(value, member.attribute)) for member in members(record))
    return {
        member.key: encode(item)
        for member, item in fields
        if item is not None and (item or not member.omit_empty)
    }
