"""Recognises the exceptions of HTTP client libraries, without importing any.

Left uncaught, they fail the pass as the SDK's own would. As traps, they would let an outage of the
backend roll the plugin back.
"""

from typing import Any

from ._errors import Error, HostError

_BASES = {
    "botocore.exceptions.ClientError",
    "botocore.exceptions.ConnectionError",
    "botocore.exceptions.HTTPClientError",
    "httpx.HTTPError",
    "requests.exceptions.RequestException",
    "urllib.error.URLError",
    "urllib3.exceptions.HTTPError",
}
# A chain of exceptions can be a circle.
_MAX_LINKS = 16


def failure_of(error: BaseException) -> Error | None:
    """Returns the failure that an exception stands for, or None if it is a fault of the plugin.

    The message never quotes the library's, which may hold a query string or the server's reply.
    """
    if isinstance(error, Error):
        return error
    failure = None
    link: BaseException | None = error
    for _ in range(_MAX_LINKS):
        if link is None:
            break
        if isinstance(link, OSError) and isinstance(link.__cause__, HostError):
            return link.__cause__
        if failure is None and _is_from_library(link):
            if status := _status(link):
                return Error("HTTPError", f"the server answered {status}".rstrip())
            failure = Error("HTTPError", f"the request failed with {type(link).__name__}")
        # Outside a library, an exception that merely happened in a handler is a fault of its own.
        link = _wrapped_by_library(link) if failure else link.__cause__
    return failure


def _wrapped_by_library(error: BaseException) -> BaseException | None:
    arguments = (argument for argument in error.args if isinstance(argument, BaseException))
    return error.__cause__ or next(arguments, error.__context__)


def _is_from_library(error: BaseException) -> bool:
    return any(f"{base.__module__}.{base.__name__}" in _BASES for base in type(error).__mro__)


def _status(error: Any) -> str | None:
    """Returns the status for which a library has raised this exception, if it has."""
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", "")
        code = response.get("Error", {}).get("Code", "")
        return str(status) if code == str(status) else f"{status} {code}"
    if hasattr(response, "reason_phrase"):  # httpx
        return f"{response.status_code} {response.reason_phrase}"
    if getattr(response, "status_code", 0) >= 400:  # requests
        return f"{response.status_code} {response.reason}"
    return f"{error.code} {error.reason}" if hasattr(error, "code") else None  # urllib
