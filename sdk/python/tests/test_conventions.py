import json
from dataclasses import dataclass

import pytest

from capwasm import Wait
from capwasm._model import decode
from capwasm.kube import Metadata, OwnerReference, Untyped
from capwasm.kube._resource import read


def test_provider_id_is_spelt_as_cluster_api_spells_it() -> None:
    @dataclass
    class Spec:
        provider_id: str | None = None

    assert decode(Spec, {"providerID": "acme://1"}).provider_id == "acme://1"


def test_a_handler_for_errors_lets_a_wait_through() -> None:
    def careless() -> None:
        try:
            raise Wait("Destroying")
        except Exception:  # noqa: BLE001
            return

    with pytest.raises(Wait):
        careless()


def test_an_adopted_child_has_one_controller_and_its_owners_cluster_and_host() -> None:
    inherited = {"cluster.x-k8s.io/cluster-name": "c", "cluster.x-k8s.io/watch-filter": "blue"}
    metadata = {"name": "r", "uid": "1", "labels": inherited | {"own": "x"}}
    owner = read(Untyped, json.dumps({"apiVersion": "a/v1", "kind": "Rack", "metadata": metadata}))
    other_owner = OwnerReference(uid="2")
    child = Metadata(
        "child", owner_references=[other_owner, OwnerReference(uid="3", controller=True)]
    )
    owner.adopt(child)
    owner.adopt(child)
    assert child.labels == inherited
    assert child.owner_references == [other_owner, owner.as_owner(controller=True)]
