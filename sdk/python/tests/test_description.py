import enum
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NewType

import pytest
from support import Harness, Rack, Server

from capwasm import Column, Crd, Field, Permissions, Plugin, Rule
from capwasm.kube import Api, Kind, Resource
from capwasm.testing import FakeHost

PRESERVE = {"x-kubernetes-preserve-unknown-fields": True}
STRING = {"type": "string"}
INTEGER = {"type": "integer", "format": "int64"}


class Power(enum.Enum):
    ON = "On"
    OFF = "Off"


@dataclass
class Tree:
    """A tree,
    wrapped.

    More.
    """

    branch: "Tree | None"


def kind_of(crd: Crd) -> Any:
    return FakeHost(lambda: Plugin("depot", "1.0.0", crds=[crd])).description["kinds"][0]


def schema_with(*member: Any) -> Any:
    model = make_dataclass("Thing", [member], bases=(Resource,))
    return kind_of(Crd(model, kind=Kind("depot.test", "v1", "Thing")))["schema"]


@pytest.mark.parametrize(
    ("hint", "schema"),
    [
        (float, {"type": "number"}),
        (bytes, STRING | {"format": "byte"}),
        (datetime, STRING | {"format": "date-time"}),
        (Power, STRING | {"enum": ["On", "Off"]}),
        (Literal[1, 2], INTEGER | {"enum": [1, 2]}),
        (int | str, {"x-kubernetes-int-or-string": True}),
        (Any, PRESERVE),
        (NewType("Name", str), STRING),
        (dict[str, int], {"type": "object", "additionalProperties": INTEGER}),
        (list[str | None], {"type": "array", "items": STRING | {"nullable": True}}),
        (Annotated[int, Field(minimum=0, maximum=9)], INTEGER | {"minimum": 0, "maximum": 9}),
        (
            Annotated[str, Field("A name.", max_length=3, pattern="^a", schema={"format": "uri"})],
            STRING | {"description": "A name.", "maxLength": 3, "pattern": "^a", "format": "uri"},
        ),
        (
            Annotated[list[str], Field(min_length=1)],
            {"type": "array", "items": STRING, "minItems": 1},
        ),
        (
            Tree,
            {
                "type": "object",
                "description": "A tree, wrapped.\n\nMore.",
                "properties": {"branch": {"type": "object"} | PRESERVE},
            },
        ),
    ],
)
def test_a_type_gives_its_schema(hint: Any, schema: Any) -> None:
    assert schema_with("the_value", hint) == {
        "type": "object",
        "properties": {"theValue": schema},
        "required": ["theValue"],
    }


@pytest.mark.parametrize(
    ("member", "properties"),
    [
        (("a", str | None), {"a": STRING}),
        (("a", str, ""), {"a": STRING}),
        (("a", int, 2), {"a": INTEGER | {"default": 2}}),
        (("a", Power, Power.ON), {"a": STRING | {"enum": ["On", "Off"], "default": "On"}}),
        (("vm_id", Annotated[str, Field(name="vmID")] | None), {"vmID": STRING}),
    ],
)
def test_an_optional_field_has_its_default_unless_that_is_empty(
    member: Any, properties: Any
) -> None:
    assert schema_with(*member) == {"type": "object", "properties": properties}


@pytest.mark.parametrize("hint", [set[str], dict[int, str], list, int | bool, complex])
def test_a_type_that_json_cannot_hold_names_its_field(hint: Any) -> None:
    with pytest.raises(TypeError, match=r"^Thing\.odd: "):
        schema_with("odd", hint)


def test_a_forgotten_decorator_is_named() -> None:
    class Bare(Server):
        note: str = ""

    with pytest.raises(TypeError, match="Bare needs the decorator @dataclass"):
        kind_of(Crd(Bare))


def test_times_bytes_and_enums_are_encoded_as_kubernetes_writes_them() -> None:
    @dataclass
    class Meter(Resource):
        KIND = Kind("depot.test", "v1", "Meter")

        power: Power = Power.OFF
        times: list[datetime] = field(default_factory=list)
        key: bytes = b""

    harness = Harness()
    harness.cluster.add(
        "depot.test/v1", "Meter", "dc/m", power="On", times=["2026-01-01T02:00:00+02:00"]
    )
    [meter] = harness.value(Api(Meter).list)
    assert (meter.power, meter.times) == (Power.ON, [datetime(2026, 1, 1, tzinfo=UTC)])
    meter.power, meter.key, meter.times = Power.OFF, b"\xff", [datetime(2027, 1, 1, tzinfo=UTC)]
    [write] = harness.run(lambda _: Api(Meter).update(meter)).writes
    assert write.body == {"power": "Off", "key": "/w==", "times": ["2027-01-01T00:00:00Z"]}


@pytest.mark.parametrize(
    ("name", "plural"),
    [("Rack", "racks"), ("Policy", "policies"), ("Bay", "bays"), ("Box", "boxes")],
)
def test_a_kind_has_an_english_plural(name: str, plural: str) -> None:
    assert Kind("depot.test", "v1", name).resource == plural


def test_the_options_of_a_crd_are_described() -> None:
    column = Column("Owner", "string", ".spec.owner", wide=True)
    kind = kind_of(Crd(Rack, template="mutable", short_names=["rk"], columns=[column]))
    assert (kind["role"], kind["template"], kind["shortNames"]) == ("plain", "mutable", ["rk"])
    assert kind["columns"] == [
        {"name": "Owner", "type": "string", "jsonPath": ".spec.owner", "priority": 1}
    ]


def test_the_options_of_a_controller_and_its_permissions_are_described() -> None:
    permissions = Permissions(workload=[Rule.of(Server, "get", namespaces=["dc"], names=["a"])])
    harness = Harness(permissions, finalizer="depot.test/keep", gates=[], reports_ready=False)
    assert harness.host.description["controllers"] == [
        {
            "group": "depot.test",
            "kind": "Rack",
            "resource": "racks",
            "versions": ["v1"],
            "role": "plain",
            "finalizer": "depot.test/keep",
            "gates": [],
            "whilePaused": False,
            "reportsReady": False,
        }
    ]
    assert harness.host.description["permissions"]["workload"] == [
        {
            "apiGroups": ["depot.test"],
            "resources": ["servers"],
            "verbs": ["get"],
            "namespaces": ["dc"],
            "resourceNames": ["a"],
        }
    ]
