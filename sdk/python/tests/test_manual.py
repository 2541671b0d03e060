"""Runs the code in docs/writing-plugins/python.md."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from support import Harness

from capwasm.http import ClientCertificate, Request, Response
from capwasm.kube import Secret
from capwasm.testing import FakeHost

MANUAL = Path(__file__).parents[3] / "docs/writing-plugins/python.md"
SNIPPETS = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)


def test_the_snippets_run(monkeypatch: pytest.MonkeyPatch) -> None:
    provider, _, controller, its_test = SNIPPETS
    module = ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    exec(provider, vars(module))
    [kind] = FakeHost(module.plugin).description["kinds"]
    assert kind["schema"]["properties"]["spec"]["properties"]["cpus"]["default"] == 2
    exec(controller + its_test, vars(module))
    assert module.host.management.get("Rack", "dc/r1")["status"] == {"servers": 1}


def test_the_library_snippet_passes_a_secrets_certificates() -> None:
    def serve(request: Request) -> Response:
        assert (request.ca, request.client_certificate) == ("ca", ClientCertificate("crt", "key"))
        return Response(200, b"[7]")

    module, harness = ModuleType("manual"), Harness()
    exec(SNIPPETS[1], vars(module))
    harness.host.serve(serve)
    data = {"url": b"https://depot.test", "ca.crt": b"ca", "tls.crt": b"crt", "tls.key": b"key"}
    assert harness.value(lambda: module.list_vms(Secret(data=data))) == [7]
