"""The places where the libraries open sockets and files, and what takes their place."""

import http.client
import importlib
import io
import os.path
import ssl
import sys
from collections.abc import Iterator
from typing import Any

from .. import _pem_files
from .connection import NO_PROXY, Connection, refusal

Replacement = tuple[object, str, object]
"""An owner, the name of one of its attributes, and the value to give it."""

_real_exists = os.path.exists


def replacements() -> Iterator[Replacement]:
    """Yields the replacements for the libraries that have been imported."""
    yield http.client.HTTPConnection, "connect", _connect_standard_library
    yield os.path, "exists", _exists
    if urllib3 := sys.modules.get("urllib3"):
        yield urllib3.connection.HTTPConnection, "_new_conn", _connect_urllib3
        # botocore waits a moment for `100 Continue`, and then sends the body anyway.
        yield urllib3.util, "wait_for_read", lambda *_: False
        # urllib3 reads a key to see whether it is encrypted.
        yield urllib3.util.ssl_, "open", lambda path, **_: io.StringIO(_pem_files.read(path))
    if "httpx" in sys.modules or "httpcore" in sys.modules:
        yield importlib.import_module("httpcore").SyncBackend, "connect_tcp", _connect_httpcore


def _exists(path: Any) -> bool:
    return _pem_files.exists(path) or _real_exists(path)


def _connect_standard_library(client: Any) -> None:
    _check_direct(client._tunnel_host, client.source_address)
    client.sock = Connection(client.host, client.port, client.timeout)


def _connect_urllib3(client: Any) -> Connection:
    errors = sys.modules["urllib3.exceptions"]

    def not_sent(error: OSError) -> Any:
        if isinstance(error, ssl.SSLError):
            return errors.SSLError(error)
        if isinstance(error, TimeoutError):
            return errors.ConnectTimeoutError(client, str(error))
        return errors.NewConnectionError(client, str(error))

    _check_direct(client.proxy, client.source_address)
    return Connection(client.host, client.port, client.timeout, not_sent)


def _connect_httpcore(
    _: object,
    host: str,
    port: int,
    timeout: float | None = None,
    local_address: str | None = None,
    socket_options: object = None,
) -> Any:
    httpcore = sys.modules["httpcore"]

    def not_sent(error: OSError) -> Any:
        is_timeout = isinstance(error, TimeoutError)
        return (httpcore.ConnectTimeout if is_timeout else httpcore.ConnectError)(error)

    _check_direct(None, local_address)
    return httpcore._backends.sync.SyncStream(Connection(host, port, timeout, not_sent))


def _check_direct(proxy: object, source_address: object) -> None:
    if proxy:
        raise refusal(NO_PROXY)
    if source_address:
        raise refusal("a plugin cannot choose the address that its requests come from")
