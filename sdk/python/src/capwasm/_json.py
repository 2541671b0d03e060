"""JSON documents and field paths."""

import json
import re
from typing import Any

Json = dict[str, Any]


def dumps(value: object) -> str:
    """Returns compact JSON, and raises `ValueError` for NaN or infinity."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def without_nulls(value: Any) -> Any:
    """Drops null members, which mean "absent" to Kubernetes."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def keys(path: str) -> list[str]:
    """Splits a field path into its keys."""
    return [re.sub(r"\\(.)", r"\1", key) for key in re.findall(r"(?:\\.|[^.\\])+", path)]


def at(value: Any, *path: str) -> Any:
    """Returns the value under these keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
