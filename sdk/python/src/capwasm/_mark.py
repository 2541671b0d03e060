"""The proof of whose a resource is."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Mark:
    """What a plugin puts on the things that it makes for its subject.

    It belongs in the creating call itself wherever the backend has room, and lasts through a move
    and a restore.
    """

    text: str
    """`NAMESPACE/NAME/RANDOM`, for a tag, a label or a description."""
    name: str
    """The same as a name that any backend accepts: at most 63 of `a-z0-9-`, with a letter first."""
