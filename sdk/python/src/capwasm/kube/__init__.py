"""Kubernetes objects, in the management cluster or the subject's workload cluster."""

from .._errors import AlreadyExistsError, ConflictError, NotFoundError
from ._api import Api, Page
from ._kind import Kind
from ._metadata import Condition, Metadata, OwnerReference
from ._resource import Resource, Untyped
from ._secret import Secret, SecretRef
from ._selectors import FieldRequirement, LabelRequirement, LabelSelector

__all__ = [
    "AlreadyExistsError",
    "Api",
    "Condition",
    "ConflictError",
    "FieldRequirement",
    "Kind",
    "LabelRequirement",
    "LabelSelector",
    "Metadata",
    "NotFoundError",
    "OwnerReference",
    "Page",
    "Resource",
    "Secret",
    "SecretRef",
    "Untyped",
]
