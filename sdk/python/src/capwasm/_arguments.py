"""Checks the types of arguments before they are passed to the host.

The bindings react to a wrong type with a panic that gives no location and may quote the value.
These checks raise an ordinary exception instead, in native tests too.
"""


def require(wanted: type, /, **arguments: object) -> None:
    """Raises `TypeError` for the first argument of another type."""
    for name, value in arguments.items():
        if not isinstance(value, wanted):
            raise TypeError(f"{name} must be {wanted.__name__}, not {type(value).__name__}")


def require_optional(wanted: type, /, **arguments: object) -> None:
    """Works like `require`, but accepts None."""
    require(wanted, **{name: value for name, value in arguments.items() if value is not None})


def require_count(**arguments: int) -> None:
    """Raises `TypeError` or `ValueError` for the first argument that does not fit a `u32`."""
    require(int, **arguments)
    for name, value in arguments.items():
        if not 0 <= value < 2**32:
            raise ValueError(f"{name} must be between 0 and {2**32 - 1}, not {value}")
