"""A plugin that uses urllib, requests, httpx and boto3 as any program would.

The `action` of a Drill object names the library, and its `text` is a `Call` in JSON. The results
are the status and the body, or the name and the text of the library's exception.
"""

import json
import socket
import ssl
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from typing import Any

import boto3
import botocore.config
import botocore.exceptions
import httpx
import requests

from capwasm import Controller, ControllerSpec, Crd, Permissions, Plugin, Rule, http
from capwasm.kube import Condition, Kind, Secret, SecretRef


@dataclass
class Call:
    url: str
    body: str | None = None
    timeout: float = 60
    ca: str | None = None
    """The key of the Secret `tls` that holds the authority to trust."""
    verify: bool = True
    identify: bool = False
    """Whether to present the client certificate in that Secret."""
    catch: bool = True

    def verify_option(self) -> str | bool:
        return http.pem_file(pem(self.ca)) if self.ca else self.verify

    def certificate(self) -> tuple[str, str] | None:
        return (http.pem_file(pem("chain")), http.pem_file(pem("key"))) if self.identify else None

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.ca and pem(self.ca))
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if certificate := self.certificate():
            context.load_cert_chain(*certificate)
        return context

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


def pem(key: str) -> str:
    return SecretRef("tls").read().text(key)


def with_urllib(call: Call) -> list[object]:
    data = None if call.body is None else call.body.encode()
    context = call.context() if call.ca or not call.verify else None
    with urllib.request.urlopen(call.url, data, call.timeout, context=context) as response:
        return [response.status, response.read().decode()]


def with_requests(call: Call) -> list[object]:
    response = requests.request(
        call.method,
        call.url,
        data=call.body and call.body.encode(),
        timeout=call.timeout,
        verify=call.verify_option(),
        cert=call.certificate(),
    )
    response.raise_for_status()
    return [response.status_code, response.text]


def with_httpx(call: Call) -> list[object]:
    verify = call.context() if call.ca or call.identify else call.verify
    with httpx.Client(verify=verify, timeout=call.timeout, follow_redirects=True) as client:
        response = client.request(call.method, call.url, content=call.body).raise_for_status()
        return [response.status_code, response.text]


def aws_options(call: Call) -> dict[str, Any]:
    return {
        "endpoint_url": call.url,
        "region_name": "eu-west-1",
        "aws_access_key_id": "drill",
        "aws_secret_access_key": "open-sesame",
        "verify": call.verify_option(),
        "config": botocore.config.Config(
            read_timeout=call.timeout,
            client_cert=call.certificate(),
            retries={"total_max_attempts": 1},
        ),
    }


def with_s3(call: Call) -> list[object]:
    s3 = boto3.client("s3", **aws_options(call))
    if call.body is None:
        reply = s3.get_object(Bucket="crates", Key="one")
        return [reply["ResponseMetadata"]["HTTPStatusCode"], reply["Body"].read().decode()]
    reply = s3.put_object(Bucket="crates", Key="one", Body=call.body.encode())
    return [reply["ResponseMetadata"]["HTTPStatusCode"], ""]


def with_ec2(call: Call) -> list[object]:
    """Uses a resource, which needs a paginator and boto3's own data files too."""
    instances = boto3.resource("ec2", **aws_options(call)).instances.all()
    return [f"{instance.id} {instance.launch_time:%Y}" for instance in instances]


def with_unnamed_service(call: Call) -> list[object]:
    return [boto3.client("SQS".lower(), **aws_options(call))]


def with_sockets(call: Call) -> list[object]:
    refusals: list[object] = []
    for attempt in (
        socket.socket,
        lambda: socket.create_connection(("127.0.0.1", int(call.url.rpartition(":")[2]))),
        lambda: socket.gethostbyname("localhost"),
    ):
        try:
            attempt()
        except OSError as error:
            refusals.append(f"{type(error).__name__}: {error}")
    return refusals


ACTIONS = {
    "urllib": with_urllib,
    "requests": with_requests,
    "httpx": with_httpx,
    "boto3": with_s3,
    "ec2": with_ec2,
    "unnamed": with_unnamed_service,
    "sockets": with_sockets,
}
FAILURES = (
    OSError,
    httpx.HTTPError,
    botocore.exceptions.BotoCoreError,
    botocore.exceptions.ClientError,
)


@dataclass
class DrillSpec:
    action: str = ""
    text: str = ""


@dataclass
class DrillStatus:
    results: list[str] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)


@dataclass
class Drill(Controller):
    KIND = Kind("drill.capwasm.test", "v1", "Drill")

    spec: DrillSpec = field(default_factory=DrillSpec)
    status: DrillStatus = field(default_factory=DrillStatus)

    def reconcile(self) -> None:
        call = Call(**json.loads(self.spec.text))
        try:
            self.status.results = [str(result) for result in ACTIONS[self.spec.action](call)]
        except FAILURES as error:
            if not call.catch:
                raise
            self.status.results = [type(error).__name__, str(error)]


def plugin() -> Plugin:
    return Plugin(
        "drill",
        "1.0.0",
        controllers=[ControllerSpec(Drill, reports_ready=True)],
        crds=[Crd(Drill)],
        permissions=Permissions(
            management=[Rule.of(Secret, "get")], insecure_tls=["https://127.0.0.1:*"]
        ),
    )
