"""Runs the code in docs/writing-plugins/python.md."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from capwasm.testing import FakeHost

MANUAL = Path(__file__).parents[3] / "docs/writing-plugins/python.md"


def test_the_snippets_run(monkeypatch: pytest.MonkeyPatch) -> None:
    provider, controller, its_test = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    module = ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    exec(provider, vars(module))
    [kind] = FakeHost(module.plugin).description["kinds"]
    assert kind["schema"]["properties"]["spec"]["properties"]["cpus"]["default"] == 2
    exec(controller + its_test, vars(module))
    assert module.host.management.get("Rack", "dc/r1")["status"] == {"servers": 1}
