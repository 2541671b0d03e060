from dataclasses import dataclass

import pytest
from support import Harness, Slot

from capwasm import Error, Permissions, http
from capwasm.http import ClientCertificate, Request, Response


def request_of(url: str, **options: object) -> Request:
    harness = Harness()
    seen: list[Request] = []

    def server(request: Request) -> Response:
        seen.append(request)
        return Response(204)

    harness.host.serve(server)
    harness.value(lambda: http.request("POST", url, **options))  # type: ignore[arg-type]
    return seen[0]


def test_parameters_stay_text_in_a_url() -> None:
    request = request_of("https://depot.test/vms?all", params={"name": "a&b/é #+", "cpus": 2})
    assert request.url == "https://depot.test/vms?all&name=a%26b%2F%C3%A9%20%23%2B&cpus=2"


def test_a_json_body_may_hold_dataclasses() -> None:
    request = request_of("https://depot.test", json={"slot": Slot("é"), "id": 2**64 + 1})
    assert request.body.decode() == '{"slot":{"name":"é","size":1},"id":18446744073709551617}'
    assert request.headers == [("content-type", "application/json")]


def test_a_request_does_not_show_its_credentials() -> None:
    request = request_of("https://depot.test?key=t0k", headers={"x-key": "t0k"}, body=b"t0k")
    assert "t0k" not in repr(request)


@pytest.mark.parametrize(
    ("url", "verify", "reason"),
    [
        ("https://a.depot.test:443/x", True, "Unreachable"),
        ("http://[::1]:80", False, "Unreachable"),
        ("https://a.depot.test", False, "NotGranted"),
        ("https://a.depot.test:8443", True, "NotGranted"),
        ("http://a.depot.test", True, "NotGranted"),
        ("https://other.test/.depot.test", True, "NotGranted"),
    ],
)
def test_only_granted_origins_are_tried(url: str, verify: bool, reason: str) -> None:
    origins = ["https://*.depot.test", "http://[::1]:*"]
    harness = Harness(Permissions(http=origins, insecure_tls=origins[1:]))
    assert harness.failure(lambda: http.request("GET", url, verify=verify)).reason == reason


@pytest.mark.parametrize(
    ("port", "name", "granted"),
    [
        (443, "Inner.test", True),
        (443, "::1", True),
        (443, "other.test", False),
        (8443, "inner.test", False),
    ],
)
def test_a_server_name_needs_a_grant_for_the_urls_port(port: int, name: str, granted: bool) -> None:
    origins = ["https://depot.test:*", "https://inner.test", "https://[::1]"]
    harness = Harness(Permissions(http=origins))
    url = f"https://depot.test:{port}"
    failure = harness.failure(lambda: http.request("GET", url, server_name=name))
    assert failure.reason == ("Unreachable" if granted else "NotGranted")


def test_a_client_certificate_reaches_the_server_and_does_not_show() -> None:
    certificate = ClientCertificate("chain and t0k", "t0k")
    request = request_of("https://depot.test", client_certificate=certificate)
    assert request.client_certificate == certificate
    assert "t0k" not in repr(request)


@pytest.mark.parametrize(
    ("scheme", "ca", "verify"),
    [("http", None, True), ("https", "ca", True), ("https", None, False)],
)
def test_a_pin_needs_tls_and_no_other_trust(scheme: str, ca: str | None, verify: bool) -> None:
    url = f"{scheme}://depot.test"
    failure = Harness().failure(
        lambda: http.request("GET", url, ca=ca, verify=verify, pinned_certificate="ab" * 32)
    )
    assert failure.reason == "InvalidCall"


def test_a_bad_status_is_an_error_without_the_body() -> None:
    response = Response(503, b"t0k", reason_phrase="Busy", headers=[("retry-after", "3")])
    with pytest.raises(http.StatusError, match=r"^the server answered 503 Busy$") as caught:
        response.raise_for_status()
    assert (caught.value.reason, caught.value.retry) == ("HTTPError", True)
    assert caught.value.response.header("Retry-After") == "3"


@dataclass
class Vm:
    id: str
    ip: str | None


def test_an_answer_is_read_as_a_type() -> None:
    response = Response(200, b'\xef\xbb\xbf[{"id": "vm-7", "state": "booting"}]\r\n')
    assert response.json(list[Vm]) == [Vm("vm-7", None)]
    assert response.json()[0]["state"] == "booting"


@pytest.mark.parametrize("body", [b"<html>", b"\xff", b"", b"[{}]", b"null"])
def test_an_answer_that_does_not_fit_is_an_error(body: bytes) -> None:
    with pytest.raises(Error, match=r"cannot decode the server's answer \(200\): ") as caught:
        Response(200, body).json(list[Vm])
    assert caught.value.reason == "InvalidResponse"
