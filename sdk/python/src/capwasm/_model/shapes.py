"""Maps type annotations to the JSON shapes that they describe."""

import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, MISSING, dataclass
from datetime import datetime
from typing import Annotated, Any, Literal


@dataclass(frozen=True, eq=False)
class Field:
    """Adds a description or constraints to a field.

    An example is `Annotated[int, Field("Processors.", minimum=1)]`. The constraints go into the
    CRD, and the API server enforces them.
    """

    description: str | None = None
    _: KW_ONLY
    name: str | None = None
    """The field's key in JSON. The default is the attribute's name in camelCase."""
    omit_empty: bool = False
    """Whether the field is left out of the JSON while it is false, zero or empty."""
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    """The minimum length of a string, a list or a dict."""
    max_length: int | None = None
    pattern: str | None = None
    schema: Mapping[str, object] | None = None
    """Further schema keywords, such as `format` or `x-kubernetes-validations`."""


@dataclass
class Scalar:
    type: type


@dataclass
class Choice:
    """An enum or a literal. `options` maps each JSON value to its Python value."""

    options: dict[Any, Any]


@dataclass
class ListOf:
    item: "Shape"


@dataclass
class MapOf:
    item: "Shape"


@dataclass
class Nullable:
    inner: "Shape"


@dataclass
class Refined:
    inner: "Shape"
    field: Field


@dataclass
class Record:
    """A dataclass. Its `members` are looked up late, since it may contain itself."""

    type: type


class IntOrString:
    pass


class Anything:
    pass


Shape = Scalar | Choice | ListOf | MapOf | Nullable | Refined | Record | IntOrString | Anything


@dataclass
class Member:
    """One field of a dataclass."""

    attribute: str
    key: str
    shape: Shape
    default: Callable[[], object] | None
    omit_empty: bool

    @property
    def nullable(self) -> bool:
        shape = self.shape
        while isinstance(shape, Refined):
            shape = shape.inner
        return isinstance(shape, Nullable)


def shape_of(hint: Any) -> Shape:
    """Returns the shape of a type, and raises `TypeError` if JSON cannot hold it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        fields = [note for note in arguments[1:] if isinstance(note, Field)]
        return functools.reduce(_refine, fields, shape_of(arguments[0]))
    if origin in (typing.Union, types.UnionType):
        return _union(hint, [option for option in arguments if option is not types.NoneType])
    if origin is Literal:
        return Choice({value: value for value in arguments})
    if origin is list:
        return ListOf(shape_of(arguments[0]))
    if origin is dict and arguments[0] is str:
        return MapOf(shape_of(arguments[1]))
    if hint is Any:
        return Anything()
    if hint in (str, int, float, bool, bytes, datetime):
        return Scalar(hint)
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return Choice({option.value: option for option in hint})
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return Record(hint)
    if isinstance(hint, typing.NewType):
        return shape_of(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":  # The statement `type`, from Python 3.12 on.
        return shape_of(hint.__value__)
    raise TypeError(
        f"{hint!r} has no form in JSON; use str, int, float, bool, bytes, datetime, an enum, a "
        "Literal, a dataclass, list[T], dict[str, T], T | None, int | str or Any"
    )


def _refine(shape: Shape, field: Field) -> Shape:
    return Refined(shape, field)


def _union(hint: Any, options: list[Any]) -> Shape:
    if len(options) == 1:
        shape = shape_of(options[0])
    elif set(options) == {int, str}:
        shape = IntOrString()
    else:
        raise TypeError(f"a CRD cannot tell the types of {hint!r} apart")
    return Nullable(shape) if len(options) < len(typing.get_args(hint)) else shape


@functools.cache
def members(record: type) -> list[Member]:
    """Returns the fields that a dataclass's constructor takes."""
    own_hints = inspect.get_annotations(record).keys() - {"KIND"}
    if not dataclasses.is_dataclass(record) or (
        own_hints and "__dataclass_fields__" not in vars(record)
    ):
        raise TypeError(f"{record.__name__} needs the decorator @dataclass")
    hints = typing.get_type_hints(record, include_extras=True)
    found = []
    for field in dataclasses.fields(record):
        if field.init:
            try:
                found.append(_member(field, shape_of(hints[field.name])))
            except TypeError as error:
                raise TypeError(f"{record.__name__}.{field.name}: {error}") from None
    return found


def _member(field: "dataclasses.Field[Any]", shape: Shape) -> Member:
    notes = []
    layer = shape
    while isinstance(layer, Refined | Nullable):
        notes += [layer.field] if isinstance(layer, Refined) else []
        layer = layer.inner
    default: Callable[[], object] | None = None
    if field.default_factory is not MISSING:
        default = field.default_factory
    elif field.default is not MISSING:
        default = functools.partial(getattr, field, "default")
    key = next((note.name for note in notes if note.name), _camel_case(field.name))
    return Member(field.name, key, shape, default, any(note.omit_empty for note in notes))


def _camel_case(name: str) -> str:
    if name == "provider_id":
        return "providerID"
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)
