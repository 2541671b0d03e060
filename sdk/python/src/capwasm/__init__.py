"""Write capwasm plugins in Python.

A `MachineProvider` or `ClusterProvider` turns a spec into infrastructure, and a `Controller`
reconciles any kind. A pass returns when it is done, and otherwise raises `Wait` or `Error`.
"""

from ._controller import Controller
from ._crd import Column, Crd
from ._errors import Error, HostError, NotOwnerError, Wait
from ._mark import Mark
from ._model import Field
from ._permissions import Permissions, Rule
from ._plugin import ControllerSpec, Plugin
from ._providers import (
    Cluster,
    ClusterProvider,
    DeletingCluster,
    DeletingMachine,
    Infrastructure,
    Instance,
    Machine,
    MachineProvider,
)
from ._reader import Reader
from .capi import Address, Endpoint, FailureDomain
from .ipam import PoolRef

__all__ = [
    "Address",
    "Cluster",
    "ClusterProvider",
    "Column",
    "Controller",
    "ControllerSpec",
    "Crd",
    "DeletingCluster",
    "DeletingMachine",
    "Endpoint",
    "Error",
    "FailureDomain",
    "Field",
    "HostError",
    "Infrastructure",
    "Instance",
    "Machine",
    "MachineProvider",
    "Mark",
    "NotOwnerError",
    "Permissions",
    "Plugin",
    "PoolRef",
    "Reader",
    "Rule",
    "Wait",
]
