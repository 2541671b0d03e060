"""A stand-in for a socket, which has the host send the one request that is written to it."""

import io
import re
import ssl
from collections.abc import Callable
from typing import Any

from .. import http
from .._errors import HostError
from . import wire

NO_PROXY = "a plugin cannot send its requests through a proxy"

_MAY_HAVE_ACTED = ("unknown-outcome", "too-large")
# The host's codes say whether a request was sent. Only its message says why it failed.
_TIMEOUT = re.compile(r"no (answer|connection) within \S+$")
_UNTRUSTED = re.compile(r" invalid peer certificate")
_HANDSHAKE = re.compile(r" client certificate| received fatal alert| received corrupt message")


class Connection:
    """The part of a socket's interface that HTTP clients use.

    The request is sent when its response is read, because libraries set their read timeout only
    then. By that time they take any `OSError` for a broken connection, so `not_sent` makes the
    exception with which this library reports a failure to connect. Without `not_sent`, the request
    is sent as soon as it is whole, and such a failure is raised from the write.
    """

    def __init__(
        self,
        host: str,
        port: int,
        timeout: object,
        not_sent: Callable[[OSError], Exception] | None = None,
    ) -> None:
        self.host = canonical_name(host)
        self.tls: dict[str, Any] | None = None
        """The TLS arguments of `http.request`, once the library has asked for TLS."""
        self._port = port
        self._not_sent = not_sent
        self._written = bytearray()
        self._outcome: io.BytesIO | OSError | None = None
        self.settimeout(timeout)

    def settimeout(self, timeout: object) -> None:
        # Each library has an object of its own for the default.
        self._timeout = timeout if isinstance(timeout, int | float) else None

    def gettimeout(self) -> float | None:
        return self._timeout

    def sendall(self, data: Any) -> None:
        self._written += memoryview(data)
        if self._not_sent is None:
            self._exchange()

    def send(self, data: bytes) -> int:
        self.sendall(data)
        return len(data)

    def recv(self, size: int) -> bytes:
        self._exchange()
        if self._outcome is None:
            raise refusal("the request is shorter than its headers say")
        if isinstance(self._outcome, OSError):
            raise self._outcome
        return self._outcome.read(size)

    def makefile(self, *_: object) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def close(self) -> None:
        """Does nothing, since a response is still read after its connection is closed."""

    def selected_alpn_protocol(self) -> str:
        return "http/1.1"

    def getpeercert(self, binary_form: bool = False) -> dict[str, object]:
        """Returns the name that the host verifies, for a library that checks names itself."""
        if binary_form:
            message = "a plugin cannot see the server's certificate; use capwasm.http.request"
            raise refusal(f"{message} with pinned_certificate", ssl.SSLError)
        if self.tls is None or not self.tls["verify"]:
            return {}
        name = self.tls["server_name"] or self.host
        is_address = ":" in name or name.replace(".", "").isdigit()
        return {"subjectAltName": (("IP Address" if is_address else "DNS", name),)}

    def _exchange(self) -> None:
        """Sends the request if it is whole and has not been sent."""
        if self._outcome is not None:
            return
        try:
            if message := self._parse():
                response = self._send(message)
                self._outcome = io.BytesIO(wire.format_response(response, message.method))
        except HostError as error:
            self._outcome = _os_error(error)
            if error.code in _MAY_HAVE_ACTED:
                return
            if self._not_sent is None:
                raise self._outcome from error
            raise self._not_sent(self._outcome) from self._outcome

    def _parse(self) -> wire.Message | None:
        try:
            return wire.parse_request(self._written)
        except ValueError as error:
            raise HostError("invalid", str(error)) from None

    def _send(self, message: wire.Message) -> http.Response:
        scheme, default_port = ("http", 80) if self.tls is None else ("https", 443)
        host = f"[{self.host}]" if ":" in self.host else self.host
        authority = f"{host}:{self._port}"
        spellings = [authority, host] if self._port == default_port else [authority]
        if not message.target.startswith("/"):
            raise HostError("invalid", NO_PROXY)
        if message.host is not None and message.host.lower() not in spellings:
            raise HostError("invalid", "the host sets the header host itself, from the URL")
        return http.request(
            message.method,
            f"{scheme}://{spellings[-1]}{message.target}",
            headers=message.headers,
            body=message.body,
            timeout=self._timeout,
            **(self.tls or {}),
        )


def canonical_name(host: str) -> str:
    return host.strip("[]").rstrip(".").encode("idna").decode().lower()


def refusal(message: str, exception: type[OSError] = OSError) -> OSError:
    """Returns the exception for an option that the host cannot honour."""
    error = _with_message(exception, message)
    error.__cause__ = HostError("invalid", message)
    return error


def _os_error(error: HostError) -> OSError:
    """Returns the exception that a real socket would raise."""
    exception: type[OSError] = OSError
    if error.code in ("not-granted", "protected"):
        exception = PermissionError
    elif _TIMEOUT.search(error.message):
        exception = TimeoutError
    elif error.code == "unknown-outcome":
        exception = ConnectionResetError
    elif error.code == "not-sent":
        exception = ConnectionRefusedError
        if _UNTRUSTED.search(error.message):
            exception = ssl.SSLCertVerificationError
        elif _HANDSHAKE.search(error.message):
            exception = ssl.SSLError
    translated = _with_message(exception, error.message)
    translated.__cause__ = error
    return translated


def _with_message(exception: type[OSError], message: str) -> OSError:
    # A real `SSLError` prints its second argument, and without one the tuple of its arguments.
    arguments = (ssl.SSL_ERROR_SSL, message) if issubclass(exception, ssl.SSLError) else (message,)
    return exception(*arguments)


class _Reader(io.RawIOBase):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._connection.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)
