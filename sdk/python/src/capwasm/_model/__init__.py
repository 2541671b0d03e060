"""Dataclasses as models of JSON: reading them, writing them, and their schemas."""

from .decoding import MismatchError, decode
from .encoding import encode
from .schema import schema_of
from .shapes import Field

__all__ = ["Field", "MismatchError", "decode", "encode", "schema_of"]
