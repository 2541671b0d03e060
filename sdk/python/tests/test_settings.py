from dataclasses import dataclass, field
from typing import Any, Literal

import pytest

from capwasm import Error, Plugin
from capwasm.testing import FakeHost


@dataclass
class Proxy:
    port: int


@dataclass
class Settings:
    dry_run: bool = True
    ratio: float = 1
    region: str = "north"
    size: Literal[1, 2] = 1
    zones: list[str] = field(default_factory=list)
    proxy: Proxy | None = None

    def __post_init__(self) -> None:
        if self.ratio > 1:
            raise ValueError("ratio is at most 1")


def read(given: dict[str, Any]) -> Settings:
    seen = []

    def plugin(settings: Settings) -> Plugin:
        seen.append(settings)
        return Plugin("depot", "1.0.0")

    FakeHost(plugin, given)
    return seen[0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, Settings()),
        ({"dryRun": "false", "ratio": " 0.5\n", "size": "2"}, Settings(False, 0.5, size=2)),
        ({"region": 7}, Settings(region="7")),
        ({"region": True}, Settings(region="true")),
        ({"region": "007"}, Settings(region="007")),
        ({"zones": '["a", 2]'}, Settings(zones=["a", "2"])),
        ({"proxy": '{"port": "8080"}'}, Settings(proxy=Proxy(8080))),
        ({"proxy": {"port": "9007199254740993"}}, Settings(proxy=Proxy(9007199254740993))),
    ],
)
def test_a_setting_becomes_the_type_of_its_field(given: Any, expected: Settings) -> None:
    assert read(given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dryRun": "s3cret"}, "dryRun: expected true or false"),
        ({"dryRun": 1}, "dryRun: expected true or false"),
        ({"ratio": "NaN"}, "ratio: expected a number"),
        ({"ratio": 2}, "ratio is at most 1"),
        ({"size": True}, "size: expected one of 1, 2"),
        ({"zones": [[]]}, "zones[0]: expected a string"),
        ({"proxy": {}}, "proxy.port: it is missing"),
        ({"proxy": {"port": 1.5}}, "proxy.port: expected a whole number"),
        ({"proxy": {"prot": 1}}, "proxy: unknown setting `prot`; there are: port"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(given: Any, message: str) -> None:
    with pytest.raises(Error) as caught:
        read(given)
    assert (caught.value.reason, caught.value.message) == ("InvalidSettings", message)


def test_a_plugin_without_settings_refuses_any() -> None:
    with pytest.raises(Error, match="unknown setting `region`; there are none"):
        FakeHost(lambda: Plugin("depot", "1.0.0"), {"region": "north"})


def test_settings_need_a_type() -> None:
    with pytest.raises(TypeError, match="annotated with their dataclass"):
        FakeHost(lambda settings: Plugin("depot", "1.0.0"))
