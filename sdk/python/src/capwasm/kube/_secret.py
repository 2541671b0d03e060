"""Secrets, and references to them."""

from dataclasses import dataclass, field
from typing import Annotated

from .._errors import Error
from .._model import Field
from ._api import Api
from ._kind import Kind
from ._resource import Resource


@dataclass(kw_only=True)
class Secret(Resource):
    """A Secret. Its `repr` leaves the values out."""

    KIND = Kind("", "v1", "Secret")

    type: str | None = None
    data: dict[str, bytes] = field(default_factory=dict, repr=False)

    def text(self, key: str) -> str:
        """Returns the exact text under a key.

        It fails with the reason `InvalidSecret` if the key is missing or its value is not UTF-8.
        """
        try:
            return self.data[key].decode()
        except (KeyError, UnicodeDecodeError):
            problem = "is not UTF-8" if key in self.data else "is missing"
            message = f"key {key} of Secret {self.metadata.name} {problem}"
            raise Error("InvalidSecret", message, retry=False) from None

    def trimmed(self, key: str) -> str:
        """Returns the text under a key, without any byte order mark or whitespace around it.

        Use it for tokens and URLs, which often come with a final newline.
        """
        return self.text(key).strip().strip("\ufeff").strip()

    def optional(self, key: str) -> str | None:
        """Works like `trimmed`, but returns None if the key is missing or its value is blank."""
        return (self.trimmed(key) or None) if key in self.data else None


@dataclass
class SecretRef:
    """Names a Secret."""

    name: Annotated[str, Field("The Secret's name.")]
    namespace: Annotated[str | None, Field("Its namespace, if not that of this object.")] = None

    def read(self) -> Secret:
        """Reads the Secret, which needs the permission to `get` it.

        If it does not exist, this fails with the reason `SecretNotFound`, and the subject gets
        another pass when it is created.
        """
        secret = Api(Secret, namespace=self.namespace).get(self.name, fields=["type", "data"])
        if secret is None:
            where = f" in {self.namespace}" if self.namespace else ""
            raise Error("SecretNotFound", f"Secret {self.name} does not exist{where}", retry=False)
        return secret
