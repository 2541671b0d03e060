"""Tests client libraries against the fake host. An end-to-end test runs them in the real one."""

import gzip
import http.client as http_client
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any

import boto3
import botocore.config
import httpx
import pytest
import requests
import urllib3
from support import Harness

from capwasm import Error, HostError, Permissions, operation, shared
from capwasm.http import ClientCertificate, Request, Response, pem_file
from capwasm.testing import NotSentError, ReplyLostError

URL = "https://depot.test/racks?key=t0k"


def served(*answers: Response | Exception) -> tuple[Harness, list[Request]]:
    """Returns a harness whose server gives these answers in order, and the requests that it got."""
    origins = ["https://depot.test", "https://inner.test", "http://[::1]:81"]
    harness, seen = Harness(Permissions(http=origins, insecure_tls=origins)), list[Request]()

    def serve(request: Request) -> Response:
        answer = answers[len(seen)]
        seen.append(request)
        if isinstance(answer, Exception):
            raise answer
        return answer

    harness.host.serve(serve)
    return harness, seen


def request_of(call: Callable[[], object]) -> Request:
    harness, seen = served(Response(200))
    harness.value(call)
    [request] = seen
    return request


def s3(timeout: float = 7, **options: Any) -> Any:
    return boto3.client(
        "s3",
        endpoint_url="https://depot.test",
        region_name="eu-west-1",
        aws_access_key_id="depot",
        aws_secret_access_key="t0k",
        config=botocore.config.Config(read_timeout=timeout, retries={"total_max_attempts": 1}),
        **options,
    )


POSTS: dict[str, Callable[[], object]] = {
    "urllib": lambda: urllib.request.urlopen(URL, b"\xff\r\n\r\n", timeout=7),
    "requests": lambda: requests.post(URL, b"\xff\r\n\r\n", timeout=(1, 7)).raise_for_status(),
    "httpx": lambda: httpx.post(URL, content=b"\xff\r\n\r\n", timeout=7).raise_for_status(),
    "boto3": lambda: s3().put_object(Bucket="racks", Key="r1", Body=b"\xff\r\n\r\n"),
}


@pytest.mark.parametrize("library", POSTS)
def test_a_request_keeps_its_body_and_timeout_and_leaves_framing_to_the_host(library: str) -> None:
    request = request_of(POSTS[library])
    assert request.url in (URL, "https://depot.test/racks/r1")
    assert b"\xff\r\n\r\n" in request.body
    assert (request.timeout, request.verify, request.ca) == (7, True, None)
    names = {name for name, _ in request.headers}
    assert "user-agent" in names
    assert names.isdisjoint({"host", "content-length", "transfer-encoding", "connection", "expect"})


@pytest.mark.parametrize(
    "call",
    [
        lambda parts: urllib.request.urlopen(URL, parts),
        lambda parts: requests.post(URL, parts),
        lambda parts: httpx.post(URL, content=parts),
    ],
)
def test_a_streamed_body_is_joined(call: Callable[[Any], object]) -> None:
    parts = [b"a\r\n", b"0\r\n\r\n", b"z" * 70_000]
    assert request_of(lambda: call(iter(parts))).body == b"".join(parts)


@pytest.mark.parametrize("session", [requests.Session, lambda: httpx.Client(follow_redirects=True)])
def test_redirects_cookies_and_gzip_are_the_librarys(session: Callable[[], Any]) -> None:
    moved = Response(302, headers=[("location", "/new"), ("set-cookie", "a=1")])
    headers = [("content-encoding", "gzip"), ("transfer-encoding", "chunked")]
    harness, seen = served(moved, Response(200, gzip.compress(b"hello"), headers=headers))
    assert harness.value(lambda: session().get(URL).text) == "hello"
    assert (seen[1].url, dict(seen[1].headers)["cookie"]) == ("https://depot.test/new", "a=1")


def test_a_redirect_needs_a_grant_of_its_own() -> None:
    harness, _ = served(Response(302, headers=[("location", "https://other.test/")]))
    assert harness.failure(lambda: requests.get(URL)).reason == "NotGranted"


def test_the_answer_to_head_keeps_its_length() -> None:
    harness, seen = served(Response(200, headers=[("content-length", "9")]))
    assert harness.value(lambda: httpx.head("http://[::1]:81").headers["content-length"]) == "9"
    assert seen[0].url == "http://[::1]:81/"


FAULTS = [
    NotSentError(),
    HostError("not-sent", "POST https://depot.test/racks: no connection within 7s"),
    HostError("not-sent", "POST https://depot.test/racks: invalid peer certificate: Expired"),
    HostError("unknown-outcome", "POST https://depot.test/racks: no answer within 7s"),
    ReplyLostError(),
]
EXCEPTIONS = {
    "urllib": "URLError URLError URLError TimeoutError ConnectionResetError",
    "requests": "ConnectionError ConnectTimeout SSLError ReadTimeout ConnectionError",
    "httpx": "ConnectError ConnectTimeout ConnectError ReadTimeout ReadError",
    "boto3": "EndpointConnectionError ConnectTimeoutError SSLError ReadTimeoutError "
    "ConnectionClosedError",
}


@pytest.mark.parametrize("library", POSTS)
def test_a_failure_is_the_librarys_own_exception(library: str) -> None:
    def name_of_exception() -> str:
        with pytest.raises(Exception, match=r".") as caught:
            POSTS[library]()
        return caught.typename

    harness, _ = served(*FAULTS)
    assert [harness.value(name_of_exception) for _ in FAULTS] == EXCEPTIONS[library].split()


@pytest.mark.parametrize("library", POSTS)
def test_an_uncaught_failure_fails_the_pass_without_quoting_the_url(library: str) -> None:
    harness, _ = served(*FAULTS, Response(503, reason_phrase="Busy"))
    for fault in FAULTS:
        assert harness.failure(POSTS[library]) is fault
    busy = harness.failure(POSTS[library])
    assert (busy.reason, busy.retry) == ("HTTPError", True)
    assert busy.message in ("the server answered 503 Busy", "the server answered 503")


def test_a_wrapped_failure_fails_the_pass_and_a_fault_in_a_handler_does_not() -> None:
    def call(wraps: bool) -> None:
        try:
            requests.get(URL)
        except requests.ConnectionError as error:
            if wraps:
                raise LookupError from error
            raise LookupError  # noqa: B904

    harness, _ = served(NotSentError(), NotSentError())
    assert harness.failure(lambda: call(True)).reason == "Unreachable"
    with pytest.raises(LookupError):
        harness.value(lambda: call(False))


@pytest.mark.parametrize(("status", "is_kept"), [(422, False), (500, True)])
def test_a_librarys_failure_aborts_an_operation(status: int, is_kept: bool) -> None:
    harness, _ = served(Response(status))
    failure = harness.failure(lambda: operation.start("paint it", lambda: str(POSTS["httpx"]())))
    assert failure.reason == "HTTPError"
    assert (harness.value(operation.last) is not None) == is_kept


def test_a_librarys_failure_of_a_fetch_is_shared() -> None:
    def fetch() -> str:
        return shared.fetch("k", str, lambda: requests.get(URL).text, lifetime=60)

    harness, seen = served(NotSentError())
    assert [harness.failure(fetch).reason for _ in range(2)] == ["Unreachable"] * 2
    assert len(seen) == 1


def context(**attributes: object) -> ssl.SSLContext:
    made = ssl.create_default_context()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


@pytest.mark.parametrize(
    "call",
    [
        lambda: urllib.request.urlopen(URL, context=ssl.create_default_context(cadata="our CA")),
        lambda: requests.get(URL, verify=pem_file("our CA")),
        lambda: httpx.get(URL, verify=ssl.create_default_context(cafile=pem_file("our CA"))),
        lambda: s3(verify=pem_file("our CA")).head_bucket(Bucket="racks"),
    ],
)
def test_a_ca_takes_the_place_of_the_systems(call: Callable[[], object]) -> None:
    request = request_of(call)
    assert (request.ca, request.only_ca, request.verify) == ("our CA", True, True)


def test_a_ca_can_be_added_to_the_systems() -> None:
    def call() -> None:
        both = context()
        both.load_verify_locations(cadata="our CA")
        httpx.get(URL, verify=both)

    request = request_of(call)
    assert (request.ca, request.only_ca) == ("our CA", False)


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_the_other_tls_options_reach_the_host() -> None:
    identity = (pem_file("chain"), pem_file("key"))
    request = request_of(lambda: requests.get(URL, verify=False, cert=identity))
    assert (request.verify, request.client_certificate) == (
        False,
        ClientCertificate("chain", "key"),
    )
    named = request_of(lambda: httpx.Client().get(URL, extensions={"sni_hostname": "inner.test"}))
    assert named.server_name == "inner.test"


def pool(**options: Any) -> object:
    return urllib3.PoolManager(retries=False, **options).request("GET", URL)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: httpx.get(URL, verify=context(minimum_version=ssl.TLSVersion.TLSv1_3)), "1.2"),
        (lambda: httpx.get(URL, verify=context(maximum_version=ssl.TLSVersion.TLSv1_2)), "1.2"),
        (lambda: httpx.get(URL, verify=context(verify_flags=ssl.VERIFY_CRL_CHECK_LEAF)), "revoc"),
        (lambda: context().set_ciphers("HIGH"), "ciphers"),
        (lambda: context().load_cert_chain(pem_file("a"), password="t0k"), "encrypted"),
        (lambda: context().load_verify_locations(capath="/certs"), "pem_file"),
        (lambda: s3(verify="-----BEGIN t0k").head_bucket(Bucket="racks"), "pem_file"),
        (lambda: pool(assert_fingerprint="ab" * 32), "pinned_certificate"),
        (lambda: pool(assert_hostname="inner.test"), "SSLError"),
        (lambda: pool(source_address=("127.0.0.1", 0)), "come from"),
        (lambda: requests.get(URL, headers={"host": "inner.test"}), "header host"),
        (lambda: requests.get(URL, proxies={"https": "http://[::1]:81"}), "proxy"),
        (lambda: httpx.get(URL, proxy="http://[::1]:81"), "proxy"),
    ],
)
def test_an_option_that_the_host_cannot_honour_is_refused(call: Any, problem: str) -> None:
    harness, seen = served()
    failure: Error = harness.failure(call)
    assert problem in failure.message
    assert ("t0k" in failure.message, seen) == (False, [])


def test_the_libraries_are_left_alone_outside_a_pass_and_in_the_tests_server() -> None:
    def methods() -> list[object]:
        return [http_client.HTTPConnection.connect, ssl.SSLContext.load_cert_chain]

    harness, before, in_server = served()[0], methods(), []

    def serve(_: Request) -> Response:
        in_server.extend(methods())
        return Response(200)

    harness.host.serve(serve)
    harness.value(lambda: requests.get(URL))
    assert in_server == before == methods()
