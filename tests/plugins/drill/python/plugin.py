"""A conformance plugin that calls every part of the SDK.

The `action` of a Drill object picks the calls, and their results go to its status. Each language
has the same plugin, and `tests/e2e/languages/drill.rs` expects the same results from all of them.
"""

import logging
import random
import time
from dataclasses import dataclass, field

import provider_layer
from capwasm import (
    Controller,
    ControllerSpec,
    Crd,
    Error,
    Permissions,
    Plugin,
    Reader,
    Rule,
    Wait,
    current,
    http,
    runtime,
)
from capwasm.kube import (
    AlreadyExistsError,
    Api,
    Condition,
    FieldRequirement,
    Kind,
    Metadata,
    Page,
    Resource,
    Secret,
    SecretRef,
    Untyped,
)

GROUP = "drill.capwasm.test"

log = logging.getLogger(__name__)


@dataclass
class Settings:
    factor: int = 0
    crash: str = ""
    """Makes `describe` end in an uncaught error with this message."""


@dataclass
class CrateSpec:
    lines: list[str] = field(default_factory=list)
    owner: str = ""


@dataclass
class Crate(Resource):
    KIND = Kind(GROUP, "v1", "Crate")

    spec: CrateSpec = field(default_factory=CrateSpec)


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
    KIND = Kind(GROUP, "v1", "Drill")

    spec: DrillSpec = field(default_factory=DrillSpec)
    status: DrillStatus = field(default_factory=DrillStatus)

    def reconcile(self) -> None:
        text = self.spec.text
        match self.spec.action:
            case "wait":
                raise Wait("Polling", text, delay=3600)
            case "fail":
                current.set_condition("Drilled", False, "RequestedFailure", text)
                self.status.results = ["kept"]
                raise Error("PermanentFailure", text, retry=False)
            case "throw":
                self.status.results = ["saved"]
                self.save()
                self.status.results = ["unsaved"]
                raise RuntimeError(text)
            case "fetch":
                self.status.results = provider_layer.fetch(text, self.metadata.name)
            case "operate":
                self.status.results = provider_layer.operate(text)
                raise Wait("Operated", text)
            case action:
                self.status.results = ACTIONS[action](text) if action in ACTIONS else []

    def delete(self) -> None:
        if self.spec.action == "wait":
            raise Wait("DeletionBlocked")


crates = Api(Crate)


def list_all(_: str) -> list[str]:
    lines = [line for crate in crates.list() for line in crate.spec.lines]
    return [str(len(lines)), lines[-1] if lines else ""]


def select(text: str) -> list[str]:
    def page(cursor: str | None) -> Page[Crate]:
        return crates.list(
            labels={"colour": "red"},
            where=[FieldRequirement("spec.owner", "NotIn", [text])],
            fields=["spec.owner"],
            limit=2,
            cursor=cursor,
        )

    first = page(None)
    return [
        f"{crate.metadata.name} {crate.spec.owner} {len(crate.spec.lines)}"
        for crate in first + page(first.cursor)
    ]


def write(text: str) -> list[str]:
    taken = False
    try:
        crates.create(Crate(metadata=Metadata("old")))
    except AlreadyExistsError:
        taken = True
    if crates.get("new") is None:
        crates.create(Crate(CrateSpec(lines=[text]), metadata=Metadata("new")))
    if old := crates.get("old"):
        old.spec.owner = text
        crates.update(old)
    gone = crates.delete("obsolete")
    return [f"taken {taken}".lower(), f"gone {gone}".lower()]


def post(url: str) -> list[str]:
    body = bytes([0, 159, 146, 150, 255])
    response = http.request("POST", url, headers={"x-drill": "sent"}, body=body)
    return [str(response.status), response.header("X-Echo") or "", response.body.hex()]


def use_tls(url: str) -> list[str]:
    """Logs the key in quotes, as a careless plugin might."""
    secret = SecretRef("tls").read()
    log.warning("key %r", secret.text("key"))
    response = http.request(
        "GET",
        url,
        client_certificate=http.ClientCertificate(secret.text("chain"), secret.text("key")),
        server_name="drill.test",
        pinned_certificate=secret.text("pin"),
    )
    return [str(response.status)]


def use_runtime(text: str) -> list[str]:
    log.warning("logged %s", text)
    print("printed", text)
    runtime.event("Drilled", text)
    runtime.memo_add("first", text.encode(), lifetime=3600)
    return [
        (runtime.memo_get("first") or b"").decode(),
        str(current.settings(Settings).factor * 2),
        str(random.random()),
        str(int(time.time())),
    ]


def own(text: str) -> list[str]:
    mark = current.mark()
    answers = [current.owns("it", carried) for carried in (mark.name, text, None)]
    answers.append(current.check_backend(text))
    return [mark.text, mark.name, " ".join(map(str, answers)).lower()]


def share(user: str) -> list[str]:
    current.set_reader(Reader(user, subject=True, secrets=["one", "two"]) if user else None)
    shared = Api(Crate, namespace="sharer", only_shared=True)
    found = [*shared.list(all_namespaces=True), shared.get("closed")]
    return [crate.metadata.name for crate in found if crate]


def churn(_: str) -> list[str]:
    """Allocates more than the memory limit, and makes more queries than a pass may keep open.

    Both succeed only if the SDK frees what it has used.
    """
    size = sum(len(b"\1" * (1 << 20)) for _ in range(600))
    for _round in range(5000):
        crates.get("absent")
    return [str(size >> 20)]


def refused(_: str) -> list[str]:
    return [str(len(Api(Untyped, Kind("", "", "Pod")).list()))]


ACTIONS = {
    "list": list_all,
    "select": select,
    "write": write,
    "http": post,
    "tls": use_tls,
    "runtime": use_runtime,
    "own": own,
    "share": share,
    "churn": churn,
    "refused": refused,
    **provider_layer.ACTIONS,
}


def plugin(settings: Settings) -> Plugin:
    if settings.crash:
        raise RuntimeError(settings.crash)
    verbs = Rule.of(Crate, "get", "list", "create", "patch", "delete")
    return Plugin(
        "drill",
        "1.0.0",
        controllers=[ControllerSpec(Drill, finalizer=True, reports_ready=True)],
        crds=[Crd(Drill), Crd(Crate)],
        permissions=Permissions(
            management=[verbs, Rule.of(Secret, "get")], readers=["agent:*"], nodes=True
        ),
    )
