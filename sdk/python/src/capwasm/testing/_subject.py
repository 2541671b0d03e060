"""The subject of a pass in the fake host: its finalizer, and the changes staged for it."""

import json
from collections.abc import Sequence
from typing import Any

from .._crd import role_of
from .._errors import Error, HostError, Wait, host_error
from .._host import Phase, Query
from .._json import Json, at, dumps
from .._model import encode
from .._plugin import ControllerSpec, finalizer_of
from ..capi import CLUSTER_NAME_LABEL, Address, FailureDomain
from ..kube import Condition
from ..kube._resource import kind_of
from ._cluster import FakeCluster, find, serve_write
from ._patches import difference, merged
from ._state import HostState, Report, Write

_BLOCK_MOVE = "clusterctl.cluster.x-k8s.io/block-move"


class Subject:
    """The part of a `Host` that handles the subject.

    It writes results to the fields of both contract versions.
    """

    def __init__(self, state: HostState, spec: ControllerSpec, key: str) -> None:
        self.state = state
        self.kind = kind_of(spec.model, spec.kind)
        self.key = key
        self.namespace = key.rpartition("/")[0]
        self.report = Report()
        self._spec = spec
        self._stored: Json = state.management.get(self.kind.name, key)
        self._staged = self._stored
        self._finalizer = finalizer_of(spec)
        self._phase = self._choose_phase()

    def begin(self) -> None:
        if self._phase == "normal" and self._finalizer not in (None, *self._finalizers()):
            self._set("metadata", "finalizers", [*self._finalizers(), self._finalizer])
            self.save()

    def end(self) -> None:
        try:
            self.save()
            if self._phase == "delete" and self.report.raised is None and self._finalizer:
                others = [name for name in self._finalizers() if name != self._finalizer]
                self._set("metadata", "finalizers", others)
                self.save()
        except HostError as error:
            self.report.raised = Error("SaveFailed", f"cannot save the subject: {error}")

    def context(self, kind: str) -> Json | None:
        """Returns the subject's Cluster or Machine."""
        metadata = self._stored["metadata"]
        names = [one["name"] for one in metadata.get("ownerReferences", []) if one["kind"] == kind]
        if kind == "Cluster":
            names.append(at(metadata, "labels", CLUSTER_NAME_LABEL))
        return find(self.state.management, kind, f"{self.namespace}/{names[0]}") if names else None

    def write(self, cluster: FakeCluster, verb: str, query: Query, key: str, body: Any) -> Any:
        """Sends a write, and puts it in the report."""
        self.report.writes.append(
            Write(
                verb=verb, kind=query.kind.name, key=key, subresource=query.subresource, body=body
            )
        )
        return serve_write(cluster, verb, query, key, body)

    def stopped(
        self, code: str, reason: str, message: str, delay: float | None = None
    ) -> HostError | Wait:
        """Returns the exception for `pending` or `failed`, and notes when the next pass is due."""
        if delay is not None:
            self.requeue_after(delay)
        return host_error(code, message, None, reason)

    def phase(self) -> Phase:
        return self._phase

    def subject(self) -> str:
        return dumps(self._stored)

    def stage_edit(self, before: str, after: str) -> None:
        self._stage(difference(self._staged, json.loads(before), json.loads(after)))

    def save(self) -> None:
        patch = difference(self._stored, self._stored, self._staged)
        status = {"status": patch.pop("status")} if "status" in patch else {}
        for subresource, step in ((None, patch), ("status", status)):
            if step:
                query = Query(kind=self.kind, subresource=subresource)
                self._stored = self.write(self.state.management, "patch", query, self.key, step)
        self._staged = self._stored

    def set_condition(self, condition: Condition) -> None:
        by_type = self._conditions() | {condition.type: encode(condition)}
        self._set("status", "conditions", list(by_type.values()))

    def remove_condition(self, type: str) -> None:
        by_type = self._conditions()
        if by_type.pop(type, None):
            self._set("status", "conditions", list(by_type.values()))

    def set_provisioned(self) -> None:
        role = self._spec.role or role_of(self._spec.model)
        if role == "infra-machine" and not at(self._staged, "spec", "providerID"):
            raise HostError("invalid", "a machine needs a provider ID before it is provisioned")
        self._set("status", "ready", True)
        self._set("status", "initialization", {"provisioned": True})

    def set_provider_id(self, provider_id: str) -> None:
        if not 1 <= len(provider_id) <= 512:
            raise HostError("invalid", "a provider ID has 1 to 512 characters")
        self._set("spec", "providerID", provider_id)

    def set_addresses(self, addresses: Sequence[Address]) -> None:
        self._set("status", "addresses", encode(addresses) or None)

    def set_failure_domain(self, name: str) -> None:
        self._set("spec", "failureDomain", name)
        self._set("status", "failureDomain", name)

    def set_control_plane_endpoint(self, host: str, port: int) -> None:
        self._set("spec", "controlPlaneEndpoint", {"host": host, "port": port})

    def set_failure_domains(self, domains: Sequence[FailureDomain]) -> None:
        by_name = sorted(domains, key=lambda domain: domain.name)
        self._set("status", "failureDomains", encode(by_name) or None)

    def set_terminal_failure(self, reason: str, message: str) -> None:
        self._set("status", "failureReason", reason)
        self._set("status", "failureMessage", message)

    def block_move(self, blocked: bool) -> None:
        self._annotate(_BLOCK_MOVE, "" if blocked else None)

    def requeue_after(self, delay: float) -> None:
        earlier = self.report.requeue_after
        self.report.requeue_after = delay if earlier is None else min(earlier, delay)

    def _choose_phase(self) -> Phase:
        metadata = self._stored["metadata"]
        annotated = "cluster.x-k8s.io/paused" in metadata.get("annotations", {})
        if annotated or at(self.context("Cluster"), "spec", "paused"):
            if not self._spec.while_paused:
                raise LookupError("the host runs no pass: the subject is paused")
            return "paused"
        if "deletionTimestamp" not in metadata:
            return "normal"
        if self._finalizer not in (None, *self._finalizers()):
            raise LookupError("the host runs no pass: the subject lacks the finalizer")
        return "delete"

    def _finalizers(self) -> list[str]:
        return list(self._stored["metadata"].get("finalizers", []))

    def _conditions(self) -> Json:
        return {one["type"]: one for one in at(self._staged, "status", "conditions") or []}

    def _set(self, section: str, field: str, value: object) -> None:
        self._stage({section: {field: value}})

    def _annotate(self, key: str, text: str | None) -> None:
        if at(self._staged, "metadata", "annotations", key) != text:
            self._set("metadata", "annotations", {key: text})

    def _store_annotation(self, key: str, text: str | None) -> None:
        """Writes one annotation now, and leaves the other changes staged."""
        self._annotate(key, text)
        patch = {"metadata": {"annotations": {key: text}}}
        self.write(self.state.management, "patch", Query(kind=self.kind), self.key, patch)
        self._stored = merged(self._stored, patch)

    def _stage(self, patch: Json) -> None:
        if self._spec.read_only:
            raise HostError("invalid", "a read-only controller can stage nothing")
        self._staged = merged(self._staged, patch)
