"""The fake host's IPAddressClaims. A test plays IPAM, and answers them."""

import json
from ipaddress import IPv4Address, IPv6Address, ip_address

from .._errors import Wait
from .._host import Query
from .._json import Json, at, dumps, without_nulls
from ..capi import CLUSTER_NAME_LABEL
from ..ipam import GROUP
from ..kube import Kind
from ..kube._resource import INHERITED_LABELS
from ._objects import Objects
from ._patches import merged

_CLAIM = Kind(GROUP, "v1beta2", "IPAddressClaim")
_ADDRESS = Kind(GROUP, "v1beta2", "IPAddress")


class Addresses(Objects):
    """The part of a `Host` that claims addresses for the subject."""

    def claim_address(self, request: str) -> str | None:
        wanted = json.loads(request)
        if pool := wanted.get("pool"):
            pool["kind"] = pool["kind"] or "InClusterIPPool"
            pool["apiGroup"] = pool["apiGroup"] or GROUP
        query = Query(kind=_CLAIM, name=wanted["name"])
        if text := self.get(query):
            claim = self._adopted(query, json.loads(text))
        elif pool:
            claim = json.loads(self.create(query, dumps(self._new_claim(wanted))))
        else:
            return None
        address = self.get(Query(kind=_ADDRESS, name=self._address_name(claim, pool)))
        return dumps(_allocation(claim, json.loads(address).get("spec", {}) if address else None))

    def _new_claim(self, wanted: Json) -> Json:
        status = self._stored.get("status")
        has_booted = at(status, "ready") or at(status, "initialization", "provisioned")
        has_booted = has_booted or at(self.context("Machine"), "spec", "providerID")
        if has_booted or "deletionTimestamp" in self._stored["metadata"]:
            problem = (
                "is gone, and a new one would get another address; restore it, or delete the "
                "Machine, since its address is no longer reserved"
            )
            raise _waiting(wanted["name"], problem)
        metadata = {key: wanted[key] for key in ("name", "labels", "annotations")}
        spec = {"poolRef": wanted["pool"], "clusterName": _cluster_name(self._stored)}
        return {"metadata": merged(metadata, self._ownership()), "spec": without_nulls(spec)}

    def _adopted(self, query: Query, claim: Json) -> Json:
        """Takes back a claim that a restore has left in the subject's Cluster without an owner."""
        ours = _cluster_name(self._stored)
        if ours and ours == _cluster_name(claim) and not at(claim, "metadata", "ownerReferences"):
            claim = json.loads(self.patch(query, dumps({"metadata": self._ownership()})))
        return claim

    def _ownership(self) -> Json:
        metadata = self._stored["metadata"]
        labels = {key: at(metadata, "labels", key) for key in INHERITED_LABELS}
        owner = {key: self._stored[key] for key in ("apiVersion", "kind")}
        owner |= {"name": metadata["name"], "uid": metadata["uid"], "controller": True}
        return {"labels": labels, "ownerReferences": [owner]}

    def _address_name(self, claim: Json, wanted_pool: Json | None) -> str:
        metadata, pool = claim["metadata"], at(claim, "spec", "poolRef")
        owners = [owner.get("uid") for owner in metadata.get("ownerReferences", [])]
        name: str | None = at(claim, "status", "addressRef", "name")
        if self._stored["metadata"]["uid"] not in owners:
            problem = "has another owner"
        elif "deletionTimestamp" in metadata:
            problem = "is being deleted"
        elif wanted_pool and _pool_name(wanted_pool) != _pool_name(pool):
            problem = f"is for another pool, {_pool_name(pool)}"
        elif not name:
            conditions = at(claim, "status", "conditions") or []
            cause = next((it.get("message") for it in conditions if it["type"] == "Ready"), None)
            problem = f"has no address from {_pool_name(pool)} yet{f': {cause}' if cause else ''}"
        else:
            return name
        raise _waiting(metadata["name"], problem)


def _allocation(claim: Json, spec: Json | None) -> Json:
    name, pool = claim["status"]["addressRef"]["name"], claim["spec"]["poolRef"]

    def unusable(problem: str) -> Wait:
        return _waiting(claim["metadata"]["name"], f"names the IPAddress {name}, which {problem}")

    def parse(field: str) -> IPv4Address | IPv6Address:
        try:
            return ip_address(str(at(spec, field)))
        except ValueError:
            raise unusable(f"has an invalid {field}") from None

    if spec is None:
        raise unusable("does not exist")
    if _pool_name(spec.get("poolRef")) != _pool_name(pool):
        raise unusable("is from another pool")
    address, prefix = parse("address"), spec.get("prefix")
    if type(prefix) is not int or not 0 <= prefix <= address.max_prefixlen:
        raise unusable("has an invalid prefix")
    return {
        "address": str(address),
        "prefix": prefix,
        "gateway": str(parse("gateway")) if spec.get("gateway") else None,
        "name": name,
        "pool": pool,
        "annotations": claim["metadata"].get("annotations", {}),
    }


def _cluster_name(stored: Json) -> object:
    return at(stored, "metadata", "labels", CLUSTER_NAME_LABEL)


def _pool_name(pool: object) -> str:
    return f"{at(pool, 'kind')} {at(pool, 'name')}"


def _waiting(claim: str, problem: str) -> Wait:
    return Wait("WaitingForAddress", f"IPAddressClaim {claim} {problem}")
