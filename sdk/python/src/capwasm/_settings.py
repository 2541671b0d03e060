"""Reading a plugin's settings."""

import json
from typing import TypeVar

from ._errors import Error
from ._model import MismatchError, decode

S = TypeVar("S")


def read_settings(model: type[S], text: str) -> S:
    """Decodes settings, converting between strings and other types.

    A key that the model lacks is an error.
    """
    try:
        return decode(model, json.loads(text), as_settings=True)
    except MismatchError as error:
        raise Error("InvalidSettings", str(error), retry=False) from None
