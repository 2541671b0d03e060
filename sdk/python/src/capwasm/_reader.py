"""Read access that a plugin gives a user to the subject or to Secrets in its namespace."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ._arguments import require


@dataclass(frozen=True)
class Reader:
    """A user of the management cluster, such as an agent on a machine, and what it may read."""

    user: str
    _: KW_ONLY
    subject: bool = False
    """Whether the user may get, list and watch the subject, by its name."""
    secrets: Sequence[str] = ()
    """Up to 16 Secrets in the subject's namespace that the user may get.

    The plugin must be allowed to get them itself.
    """

    def __post_init__(self) -> None:
        if isinstance(self.secrets, str):
            raise TypeError(f"secrets takes a list of names, such as [{self.secrets!r}]")
        require(str, user=self.user)
        for name in self.secrets:
            require(str, secret=name)
