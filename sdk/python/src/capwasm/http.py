"""Sends HTTP requests to the origins that `plugin.yaml` grants.

Bodies are buffered. The host never retries a request and follows no redirect.
"""

import json as json_module
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self, TypeVar, overload
from urllib.parse import quote, urlencode

from . import _pem_files
from ._arguments import require, require_optional
from ._errors import Error
from ._host import host
from ._json import dumps
from ._model import MismatchError, decode, encode

__all__ = ["ClientCertificate", "Request", "Response", "StatusError", "pem_file", "request"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class ClientCertificate:
    """A client's certificate and its key. `repr` leaves out both, since one text may hold both."""

    chain: str = field(repr=False)
    """The certificate and then any intermediates, in PEM."""
    key: str = field(repr=False)
    """The private key in PEM, not encrypted."""

    def __post_init__(self) -> None:
        require(str, chain=self.chain, key=self.key)


@dataclass(kw_only=True)
class Request:
    """A request, as a test's server sees it.

    `repr` leaves out the parts that often hold credentials.
    """

    method: str
    url: str = field(repr=False)
    headers: Sequence[tuple[str, str]] = field(repr=False)
    body: bytes = field(repr=False)
    timeout: float | None
    ca: str | None = field(repr=False)
    only_ca: bool = False
    verify: bool
    client_certificate: ClientCertificate | None = None
    server_name: str | None = None
    pinned_certificate: str | None = field(default=None, repr=False)


class StatusError(Error):
    """A server answered with a status other than 2xx. The reason is `HTTPError`."""

    def __init__(self, response: "Response") -> None:
        # The body stays out, since it may echo credentials.
        message = f"the server answered {response.status} {response.reason_phrase}"
        super().__init__("HTTPError", message.rstrip())
        self.response = response


@dataclass
class Response:
    """An HTTP response."""

    status: int
    body: bytes = field(default=b"", repr=False)
    _: KW_ONLY
    reason_phrase: str = ""
    """The text after the code in the status line, where some servers put their error."""
    headers: Sequence[tuple[str, str]] = field(default=(), repr=False)

    @property
    def text(self) -> str:
        """The body as text, with invalid UTF-8 replaced."""
        return self.body.decode(errors="replace")

    def header(self, name: str) -> str | None:
        """Returns the first header of this name, ignoring case."""
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)

    def raise_for_status(self) -> Self:
        """Raises `StatusError` unless the status is 2xx."""
        if not 200 <= self.status < 300:
            raise StatusError(self)
        return self

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, model: type[_T]) -> _T: ...
    def json(self, model: Any = Any) -> Any:
        """Decodes the body, as plain JSON or as a type such as `list[Vm]`."""
        try:
            return decode(model, json_module.loads(self.body))
        except (ValueError, MismatchError) as error:
            message = f"cannot decode the server's answer ({self.status}): {error}"
            raise Error("InvalidResponse", message) from None


def pem_file(pem: str) -> str:
    """Returns a path that stands for certificates or a key, for a library that wants a file.

    An example is `requests.get(url, verify=http.pem_file(secret.text("ca.crt")))`. Only the TLS
    options of the client libraries understand the path.
    """
    require(str, pem=pem)
    return _pem_files.add(pem)


def request(
    method: str,
    url: str,
    *,
    params: Mapping[str, str | int] | None = None,
    headers: Mapping[str, str] | Sequence[tuple[str, str]] = (),
    body: bytes = b"",
    json: object = None,
    timeout: float | None = None,
    ca: str | None = None,
    only_ca: bool = False,
    verify: bool = True,
    client_certificate: ClientCertificate | None = None,
    server_name: str | None = None,
    pinned_certificate: str | None = None,
) -> Response:
    """Sends a request. Every HTTP status counts as a response, not as an error.

    `params` are escaped and added to the URL's query. `json`, which may hold dataclasses, takes
    the place of `body`. `timeout` bounds the whole exchange, at 30 seconds unless set. `ca` holds
    PEM certificates to trust as well as the system's, or with `only_ca` in their place.
    `verify=False` needs the grant `insecureTls`.

    `client_certificate` is presented to a server that asks for one. `server_name` is sent in the
    TLS handshake and verified, in place of the URL's host. The grant `http` must then also cover
    `https://NAME:PORT`, where the port is the URL's. `pinned_certificate`, in PEM or as a SHA-256
    fingerprint, is the only certificate to accept, whatever its issuer, names and dates. It cannot
    be combined with `ca` or `verify=False`.

    After a `HostError` with the code `unknown-outcome` or `too-large`, the server may have acted.
    """
    pairs = list(headers.items() if isinstance(headers, Mapping) else headers)
    require(str, method=method, url=url)
    require_optional(str, ca=ca, server_name=server_name, pinned_certificate=pinned_certificate)
    require_optional(ClientCertificate, client_certificate=client_certificate)
    require(bytes, body=body)
    if only_ca and ca is None:
        raise TypeError("only_ca needs ca")
    for name, value in pairs:
        require(str, **{name: value})
    if params:
        url += ("&" if "?" in url else "?") + urlencode(params, quote_via=quote)
    if json is not None:
        if body:
            raise TypeError("a request takes either body or json")
        body = dumps(encode(json)).encode()
        if all(name.lower() != "content-type" for name, _ in pairs):
            pairs.append(("content-type", "application/json"))
    return host().send(
        Request(
            method=method,
            url=url,
            headers=pairs,
            body=body,
            timeout=timeout,
            ca=ca,
            only_ca=only_ca,
            verify=verify,
            client_certificate=client_certificate,
            server_name=server_name,
            pinned_certificate=pinned_certificate,
        )
    )
