from collections.abc import Callable

import pytest
from support import API_VERSION, Harness, Server

from capwasm.kube import Api, ConflictError, Metadata

servers = Api(Server)


def take(harness: Harness, meddle: Callable[[int], object]) -> tuple[bool, int]:
    """Takes a free Server, calling `meddle` before each write. Also returns the number of tries."""
    harness.add_server("dc/s1")
    tries = 0

    def edit(server: Server) -> bool:
        nonlocal tries
        tries += 1
        meddle(tries)
        is_free, server.spec.owner = server.spec.owner == "nobody", "us"
        return is_free

    def modify() -> bool:
        server = servers.get("s1")
        assert server
        return servers.modify(server, edit)

    return harness.value(modify), tries


@pytest.mark.parametrize(
    ("change", "is_taken", "spec"),
    [
        ({"serial": 7}, True, {"serial": 7, "owner": "us"}),
        ({"owner": "them"}, False, {"owner": "them"}),
    ],
)
def test_an_edit_runs_again_after_a_conflict(change: object, is_taken: bool, spec: object) -> None:
    harness = Harness()

    def meddle(tries: int) -> None:
        if tries == 1:
            harness.cluster.patch("Server", "dc/s1", {"spec": change})

    assert take(harness, meddle) == (is_taken, 2)
    assert harness.cluster.get("Server", "dc/s1")["spec"] == spec


def test_a_deleted_or_replaced_object_is_not_modified() -> None:
    gone, replaced = Harness(), Harness()
    assert take(gone, lambda _: gone.cluster.delete("Server", "dc/s1")) == (False, 1)
    assert take(replaced, lambda _: replaced.cluster.add(API_VERSION, "Server", "dc/s1")) == (
        False,
        1,
    )


def test_endless_conflicts_end_in_an_error() -> None:
    harness = Harness()
    with pytest.raises(ConflictError):
        take(harness, lambda n: harness.cluster.patch("Server", "dc/s1", {"spec": {"serial": n}}))
    assert harness.cluster.get("Server", "dc/s1")["spec"] == {"serial": 5}


def test_an_object_is_created_only_if_it_is_absent() -> None:
    harness, new = Harness(), Server(metadata=Metadata("s1"))
    created = [harness.value(lambda: servers.create_if_absent(new)) for _ in range(2)]
    assert [server and server.metadata.name for server in created] == ["s1", None]
