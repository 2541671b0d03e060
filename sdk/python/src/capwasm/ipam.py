"""Static addresses from the pools of Cluster API's IPAM. They need `Permissions.addresses`."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from ._arguments import require
from ._host import host
from ._json import dumps
from ._model import Field, decode, encode

__all__ = ["GROUP", "Allocation", "PoolRef", "claim", "existing"]

GROUP = "ipam.cluster.x-k8s.io"


@dataclass
class PoolRef:
    """A pool of IP addresses."""

    name: Annotated[str, Field("The pool's name.")]
    _: KW_ONLY
    kind: Annotated[str, Field("The pool's kind. The default is InClusterIPPool.")] = ""
    api_group: Annotated[str, Field(f"The API group of that kind. The default is {GROUP}.")] = ""


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """An address that IPAM has reserved for the subject, until the subject is gone."""

    address: str
    prefix: int
    """The length of the network's prefix, in bits."""
    gateway: str | None
    name: str
    """The name of the IPAddress object."""
    pool: PoolRef
    annotations: dict[str, str]
    """The claim's annotations."""

    @property
    def cidr(self) -> str:
        """The address with its prefix, as in `10.0.0.5/24`."""
        return f"{self.address}/{self.prefix}"


def claim(
    name: str,
    pool: PoolRef,
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> Allocation:
    """Creates an IPAddressClaim if necessary, and raises `Wait` until it has an address.

    `name` must be unique in the namespace, so start it with the subject's. `labels` and
    `annotations` are those of a new claim. For a subject that is provisioned or being deleted, this
    waits instead of creating a claim, because the new address would not be the one in use.
    """
    require(PoolRef, pool=pool)
    allocation = _request(name, pool=pool, labels=labels or {}, annotations=annotations or {})
    assert allocation is not None, "the host creates a claim that has a pool"
    return allocation


def existing(name: str) -> Allocation | None:
    """Raises `Wait` until a claim has an address from any pool. Returns None if it is absent."""
    return _request(name)


def _request(name: str, **request: object) -> Allocation | None:
    require(str, name=name)
    text = host().claim_address(dumps(encode({"name": name, **request})))
    return None if text is None else decode(Allocation, json.loads(text))
