"""The actions for locks, shared fetches, state, Nodes and operations."""

from contextlib import suppress

from capwasm import Error, current, http, operation, runtime, shared


def ask(url: str) -> None:
    http.request("GET", url, headers={"authorization": "Bearer open-sesame"}).raise_for_status()


def lock(text: str) -> list[str]:
    if text == "throw":
        shared.lock("drill")
        raise RuntimeError("it holds the lock")
    with shared.lock("drill"):
        if text:
            ask(text)
    return ["locked"]


def try_lock(_: str) -> list[str]:
    return [str(shared.try_lock("drill") is not None).lower()]


def fetch(url: str, name: str) -> list[str]:
    def request() -> dict[str, str]:
        ask(url)
        return {"one": "1st"}

    own = shared.fetch_member(url, name, str, request, lifetime=3600)
    whole = shared.fetch(url, dict[str, str], request, lifetime=3600)
    return [own or "none", str(len(whole))]


def forget(url: str) -> list[str]:
    shared.forget(url)
    return []


def keep_state(text: str) -> list[str]:
    state = current.state(dict[str, str])
    first = state.setdefault("first", text)
    current.set_state(state)
    return [first]


def pair_node(name: str) -> list[str]:
    current.set_node_provider_id(name, f"drill://{name}")
    current.set_node_provider_id({"drill": name}, f"drill://{name}")
    return ["paired"]


def operate(how: str) -> list[str]:
    def fail() -> operation.Accepted:
        raise Error("Drilled", "the request has failed")

    match how:
        case "finish":
            operation.send(how, lambda: operation.Accepted(data="after"), data="before")
        case "refuse" | "lose":
            with suppress(Error):
                operation.send(how, fail, data="before", refused_if=lambda _: how == "refuse")
        case "check":
            operation.check("lose")
        case "restore":
            operation.restore(how, job="job-9", started=runtime.now())
        case _:
            operation.forget()
    last = operation.last()
    return [last.name, last.state, last.data or last.job or ""] if last else []


ACTIONS = {
    "lock": lock,
    "try": try_lock,
    "forget": forget,
    "state": keep_state,
    "node": pair_node,
}
