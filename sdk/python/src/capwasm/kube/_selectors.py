"""Filters for a list, by labels and by fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from .._errors import Error
from .._model import Field

_NAME = r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")


@dataclass
class FieldRequirement:
    """A requirement on a field, such as `spec.owner`. `NotIn` also matches an absent field."""

    path: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: Sequence[str | float | bool] = ()


@dataclass
class LabelRequirement:
    """A test of one label."""

    key: Annotated[str, Field("The label to test.")]
    operator: Annotated[str, Field("`In`, `NotIn`, `Exists` or `DoesNotExist`.")]
    values: Annotated[list[str], Field("For `In` and `NotIn` only.", omit_empty=True)] = field(
        default_factory=list
    )


@dataclass(kw_only=True)
class LabelSelector:
    """Picks objects by their labels. All parts must hold, so an empty one picks everything."""

    match_labels: Annotated[
        dict[str, str], Field("Labels that must have exactly these values.", omit_empty=True)
    ] = field(default_factory=dict)
    match_expressions: Annotated[
        list[LabelRequirement], Field("Further tests of labels.", omit_empty=True)
    ] = field(default_factory=list)


def requirements(selector: LabelSelector) -> list[LabelRequirement]:
    """Returns a selector's requirements.

    Rejects a selector that Kubernetes would reject. A CRD's schema does not catch these.
    """
    tests = [LabelRequirement(key, "In", [value]) for key, value in selector.match_labels.items()]
    tests += selector.match_expressions
    for test in tests:
        if problem := _operator_problem(test.operator, test.values) or _label_problem(test):
            message = f"the selector for label {test.key!r} {problem}"
            raise Error("InvalidSelector", message, retry=False)
    return tests


def check(test: FieldRequirement) -> FieldRequirement:
    """Returns the requirement, or raises an error if its operator does not fit its values."""
    if problem := _operator_problem(test.operator, test.values):
        message = f"the selector for field {test.path!r} {problem}"
        raise Error("InvalidSelector", message, retry=False)
    return test


def _operator_problem(operator: str, values: Sequence[object]) -> str | None:
    if isinstance(values, str):
        return "needs a list of values, not a string"
    if operator in ("In", "NotIn"):
        return None if values else f"needs values for {operator}"
    if operator in ("Exists", "DoesNotExist"):
        return f"takes no values for {operator}" if values else None
    return f"has the operator {operator!r}; use In, NotIn, Exists or DoesNotExist"


def _label_problem(test: LabelRequirement) -> str | None:
    if not _KEY.fullmatch(test.key):
        return "names no valid label"
    for value in test.values:
        if not _VALUE.fullmatch(value):
            return f"has the value {value!r}, which no label can have"
    return None
