"""Gives a Node its provider ID in the fake host."""

import json
from dataclasses import replace

from .._errors import HostError, NotOwnerError, Wait
from .._host import Query
from .._json import Json, at, dumps
from ..kube import Kind, LabelRequirement
from ._objects import Objects

_NODES = Query(kind=Kind("", "v1", "Node", cluster_scoped=True), workload=True)
_WAITING = "WaitingForNode"


class Nodes(Objects):
    """The part of a `Host` that pairs the subject with a Node of the workload cluster."""

    def set_node_provider_id(self, node: str, provider_id: str) -> None:
        selector = json.loads(node)
        if selector.get("labels") == {}:
            raise HostError("invalid", "a Node needs a name or a label")
        if not 1 <= len(provider_id) <= 512:
            raise HostError("invalid", "a provider ID has 1 to 512 characters")
        found = self._find_nodes(selector)
        names = [one["metadata"]["name"] for one in found]
        if not found:
            raise Wait(_WAITING, f"no Node has {_describe(selector)}")
        if len(found) > 1:
            raise Wait(_WAITING, f"several Nodes have {_describe(selector)}: {', '.join(names)}")
        present = at(found[0], "spec", "providerID")
        if not present:
            self.patch(replace(_NODES, name=names[0]), dumps({"spec": {"providerID": provider_id}}))
        elif present != provider_id:
            problem = f"has the provider ID {present}, which cannot be changed to {provider_id}"
            raise NotOwnerError("not-owner", f"Node {names[0]} {problem}")

    def _find_nodes(self, selector: Json) -> list[Json]:
        try:
            if "name" in selector:
                text = self.get(replace(_NODES, name=selector["name"]))
                return [] if text is None else [json.loads(text)]
            labels = [LabelRequirement(key, "In", [it]) for key, it in selector["labels"].items()]
            return [json.loads(text) for text in self.list(replace(_NODES, labels=labels))[0]]
        except HostError as error:
            if error.code != "not-sent":
                raise
            conditions = at(self._stored, "status", "conditions") or []
            if any((one["type"], one["status"]) == ("Ready", "True") for one in conditions):
                self.report_backend_unavailable()
                raise
            raise Wait(_WAITING, f"cannot read the workload cluster's Nodes: {error}") from None


def _describe(selector: Json) -> str:
    if "name" in selector:
        return f"the name {selector['name']}"
    pairs = (f"{key}={value}" for key, value in sorted(selector["labels"].items()))
    return f"the label {' and '.join(pairs)}"
