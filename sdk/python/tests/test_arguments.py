from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import pytest
from support import Harness, Server

from capwasm import Address, FailureDomain, Plugin, current, http, runtime
from capwasm.kube import Api
from capwasm.testing import FakeHost

URL = "https://depot.test"


@pytest.mark.parametrize(
    ("call", "value", "message"),
    [
        (lambda v: http.request("PUT", URL, body=v), "t0k", "body must be bytes, not str"),
        (lambda v: http.request("GET", URL, headers={"x-n": v}), 1, "x-n must be str, not int"),
        (lambda v: current.owns("it", v), 7, "mark must be str, not int"),
        (current.check_backend, None, "backend must be str, not NoneType"),
        (current.set_provider_id, 7, "provider_id must be str, not int"),
        (
            lambda v: current.set_addresses([Address("InternalIP", v)]),
            ip_address("10.0.0.7"),
            "address must be str, not IPv4Address",
        ),
        (
            lambda v: current.set_failure_domains([FailureDomain("a", attributes={"row": v})]),
            7,
            "row must be str, not int",
        ),
        (lambda v: runtime.memo_set("k", v, lifetime=1), "t0k", "value must be bytes, not str"),
        (lambda v: runtime.event("Broke", v), KeyError(), "message must be str, not KeyError"),
        (Api(Server).get, None, "name must be str, not NoneType"),
        (lambda v: Api(Server).list(limit=v), -1, "limit must be between 0 and 4294967295, not -1"),
        (
            lambda v: Api(Server).list(fields=v),
            "spec",
            "fields takes a list of paths, such as ['spec']",
        ),
    ],
)
def test_a_wrong_argument_is_named(call: Callable[[Any], object], value: Any, message: str) -> None:
    with pytest.raises((TypeError, ValueError)) as caught:
        Harness().value(lambda: call(value))
    assert str(caught.value) == message


def test_a_model_in_place_of_its_controller_is_named() -> None:
    models: Any = [Server]
    with pytest.raises(TypeError, match="controller must be ControllerSpec"):
        FakeHost(lambda: Plugin("depot", "1.0.0", controllers=models))
