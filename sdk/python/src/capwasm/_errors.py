"""The exceptions that end a pass."""

_REASONS = {
    "not-granted": "NotGranted",
    "protected": "Protected",
    "missing-rbac": "MissingRBAC",
    "api": "APIError",
    "unknown-kind": "UnknownKind",
    "invalid": "InvalidCall",
    "too-large": "TooLarge",
    "not-sent": "Unreachable",
    "unknown-outcome": "UnknownOutcome",
    "not-owner": "NotOwner",
    "wrong-backend": "WrongBackend",
    "failed": "Failed",
}


class Wait(BaseException):
    """Ends a pass that waits for something that is in progress or missing.

    `reason` is one word in CamelCase, and shows on the subject. The next pass runs when something
    that this one read changes, or after `delay` seconds. Set a delay for systems that the host
    cannot watch.

    `except Exception` does not catch a `Wait`. If it did, a `delete` could return while its machine
    still exists.
    """

    def __init__(self, reason: str, message: str = "", *, delay: float | None = None) -> None:
        super().__init__(message or reason)
        self.reason = reason
        self.message = message
        self.delay = delay


class Error(Exception):
    """Fails a pass, and shows on the subject. The edits of the subject so far are written.

    `reason` is one word in CamelCase, and `message` tells a person what to do. The next pass runs
    when something that this one read changes and, with `retry`, after a backoff.
    """

    def __init__(self, reason: str, message: str, *, retry: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry = retry


class HostError(Error):
    """A call of the host failed.

    `code` is `not-granted`, `protected`, `missing-rbac`, `api`, `unknown-kind`, `invalid`,
    `too-large`, `not-sent`, `not-owner`, `wrong-backend`, `failed` if an earlier operation or
    shared fetch has failed and is not tried again yet, or `unknown-outcome` if the call may have
    taken effect. `status` is the API server's, if it answered.
    """

    def __init__(
        self, code: str, message: str, *, status: int | None = None, reason: str | None = None
    ) -> None:
        self.code = code if code in _REASONS else "unknown-outcome"
        self.status = status
        given = reason if code in ("api", "failed") else None
        super().__init__(given or _REASONS[self.code], message, retry=code != "failed")


class AlreadyExistsError(HostError):
    """A create failed because the name is in use."""


class ConflictError(HostError):
    """The object was changed or replaced since it was read."""


class NotFoundError(HostError):
    """A write failed because the object does not exist."""


class NotOwnerError(HostError):
    """The subject does not own the machine or resource."""


def host_error(code: str, message: str, status: int | None, reason: str | None) -> HostError | Wait:
    """Returns the most specific exception for an error that the host reported."""
    if code == "pending":
        return Wait(reason or "Pending", message)
    exception = HostError
    if code == "api" and reason == "AlreadyExists":
        exception = AlreadyExistsError
    elif code == "api" and status == 409:
        exception = ConflictError
    elif code == "api" and status == 404:
        exception = NotFoundError
    elif code == "not-owner":
        exception = NotOwnerError
    return exception(code, message, status=status, reason=reason)
