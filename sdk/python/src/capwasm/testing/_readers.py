"""The readers of subjects in the fake host."""

from dataclasses import replace

from .._errors import HostError
from .._host import Query
from .._reader import Reader
from ..kube import Secret
from . import _access
from ._subject import Subject

_MAX_READER_SECRETS = 16


class Readers(Subject):
    """The part of a `Host` that lets a user read the subject, or Secrets in its namespace."""

    def set_reader(self, reader: Reader | None) -> None:
        if reader and len(reader.secrets) > _MAX_READER_SECRETS:
            raise HostError("too-large", f"a reader may get {_MAX_READER_SECRETS} Secrets")
        if reader and reader.secrets and not self.namespace:
            message = "the subject has no namespace, so its reader can get no Secret"
            raise HostError("invalid", message)
        users = [
            user
            for granted in self.state.grants
            for user in (granted.readers if self.namespace else granted.cluster_readers)
        ]
        if not users:
            raise _access.not_granted("readers")

        uid = self._stored["metadata"]["uid"]
        self.state.readers_by_uid.pop(uid, None)
        if reader is None:
            return
        if not any(_covers(pattern, reader.user) for pattern in users):
            raise _access.not_granted(f"the reader {reader.user}")
        allowed = [name for name in reader.secrets if self._may_get(name)]
        if reader.subject or allowed:
            self.state.readers_by_uid[uid] = replace(reader, secrets=allowed)
        if refused := [name for name in reader.secrets if name not in allowed]:
            raise _access.not_granted(f"get on Secret {self.namespace}/{refused[0]}")

    def _may_get(self, secret: str) -> bool:
        query = Query(kind=Secret.KIND)
        try:
            rules = _access.rules_for(self.state.grants, "get", query)
        except HostError:
            return False
        return _access.covers(rules, query, f"{self.namespace}/{secret}", self.namespace)


def _covers(pattern: str, user: str) -> bool:
    return user.startswith(pattern[:-1]) if pattern.endswith("*") else user == pattern
