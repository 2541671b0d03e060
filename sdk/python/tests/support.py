"""A small plugin whose passes the tests supply."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from capwasm import Controller, ControllerSpec, Error, Permissions, Plugin, Rule
from capwasm.kube import Kind, Resource
from capwasm.testing import FakeHost, Report

T = TypeVar("T")

API_VERSION = "depot.test/v1"
RACK = "dc/r1"
EVERYTHING = Permissions(
    management=[Rule("*", ["*", "*/status"], ["get", "list", "create", "patch", "delete"])],
    workload=[Rule("*", ["*"], ["get", "list"])],
    http=["https://depot.test"],
)


@dataclass
class Slot:
    name: str
    size: int = 1


@dataclass
class Spec:
    owner: str = "nobody"
    note: str | None = None
    serial: int = 0
    slots: list[Slot] = field(default_factory=list)


@dataclass
class Status:
    task: str | None = None


@dataclass
class Server(Resource):
    KIND = Kind("depot.test", "v1", "Server")

    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)


@dataclass
class Rack(Resource):
    KIND = Kind("depot.test", "v1", "Rack")

    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)


class Harness:
    """A fake host with one Rack, whose passes run a function that the test supplies."""

    def __init__(self, permissions: Permissions = EVERYTHING, **options: Any) -> None:
        self._step: Callable[[Any], Any] = print
        self.phases: list[str] = []

        def step(phase: str, rack: Rack) -> Any:
            self.phases.append(phase)
            return self._step(rack)

        class Racks(Rack, Controller):
            def reconcile(self) -> Any:
                return step("reconcile", self)

            def delete(self) -> Any:
                return step("delete", self)

            def paused(self) -> Any:
                return step("paused", self)

        controllers = [ControllerSpec(Racks, **options)]
        self.host = FakeHost(
            lambda: Plugin("depot", "1.0.0", controllers=controllers, permissions=permissions)
        )
        self.cluster = self.host.management
        self.cluster.add(API_VERSION, "Rack", RACK)

    @property
    def rack(self) -> Any:
        return self.cluster.get("Rack", RACK)

    def edit(self, **patch: Any) -> None:
        self.cluster.patch("Rack", RACK, patch)

    def add_server(self, key: str, **fields: Any) -> None:
        self.cluster.add(API_VERSION, "Server", key, **fields)

    def run(self, step: Callable[[Any], Any] = lambda _: None) -> Report:
        """Runs a pass, which hands its subject to `step`."""
        self._step = step
        return self.host.reconcile("Rack", RACK)

    def value(self, call: Callable[[], T]) -> T:
        """Runs `call` in a pass and returns its result. Any exception propagates."""
        values: list[T] = []
        if raised := self.run(lambda _: values.append(call())).raised:
            raise raised
        return values[0]

    def failure(self, call: Callable[[], object]) -> Error:
        """Runs `call` in a pass and returns the error with which it fails."""
        raised = self.run(lambda _: [call()].clear()).raised
        assert isinstance(raised, Error)
        return raised


def sent(report: Report) -> list[tuple[str | None, Any]]:
    """Returns the subresource and body of each write."""
    return [(write.subresource, write.body) for write in report.writes]
