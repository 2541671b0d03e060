"""Reading a plugin's settings."""

import json
from typing import TypeVar

from ._errors import Error
from ._model import MismatchError, decode

S = TypeVar("S")


def read_settings(model: type[S], text: str) -> S:
    """Reads `"8080"` as a number and the reverse, and refuses a key that the model lacks."""
    try:
        return decode(model, json.loads(text), as_settings=True)
    except MismatchError as error:
        raise Error("InvalidSettings", str(error), retry=False) from None
