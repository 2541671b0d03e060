"""The mark that proves which object owns a backend resource."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Mark:
    """The ownership mark of a subject.

    A plugin puts it on every backend resource that it creates, in the creating request itself if
    the backend allows that. The mark stays the same after `clusterctl move` and after a restore.
    """

    text: str
    """The mark in the form `NAMESPACE/NAME/RANDOM`, for a tag, a label or a description."""
    name: str
    """The mark as a name that any backend accepts.

    It has at most 63 lower-case letters, digits and hyphens, and starts with a letter.
    """
