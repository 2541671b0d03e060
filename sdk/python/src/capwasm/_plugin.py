"""Defines a plugin, describes it to the host, and dispatches each pass to a controller."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from ._arguments import require
from ._controller import Controller, run_controller
from ._crd import Crd, Role, describe_crd, role_of
from ._errors import Error
from ._json import Json, without_nulls
from ._library_errors import failure_of
from ._model import encode
from ._permissions import Permissions, describe_permissions
from ._providers import ClusterProvider, MachineProvider, run_cluster, run_machine
from ._settings import read_settings
from .kube import Kind
from .kube._resource import kind_of
from .operation import Timing

_DAY = 24 * 60 * 60


@dataclass(frozen=True)
class ControllerSpec:
    """A controller, with the options that tell the host how to run it.

    It may get, list and patch its own kind without declaring a permission.
    """

    model: type[Controller | MachineProvider | ClusterProvider]
    _: KW_ONLY
    kind: Kind | None = None
    """The kind to use instead of the model's `KIND`, for example one that the settings choose."""
    role: Role | None = None
    """The part of the Cluster API contract that the host applies. A provider has its own."""
    finalizer: str | bool | None = None
    """The finalizer's name, or True for `<kind in lower case>.<group>`.

    A provider has that finalizer by default.
    """
    versions: Sequence[str] | None = None
    """The API versions that the controller understands. The default is the version of its kind."""
    gates: Sequence[Literal["cluster", "cluster-infrastructure", "bootstrap-data"]] | None = None
    """The preconditions of a normal pass.

    By default, a machine waits for all gates and other kinds wait for none.
    """
    concurrency: int | None = None
    """How many passes may run at once. The default is 10."""
    while_paused: bool = False
    """Whether the host calls `Controller.paused` while the subject or its Cluster is paused."""
    read_only: bool = False
    """Declares that the controller never changes its subject.

    It then needs no permission to patch its kind.
    """
    provider_ids_per_namespace: bool = False
    """Makes the host compare provider IDs only within a namespace.

    A tenant then cannot get another tenant's machine treated as a copy by writing its ID. Use it
    only if the plugin never adopts or destroys a resource because of its provider ID alone.
    """
    conditions: Sequence[str] | None = None
    """The condition types for which the plugin's value overrides that of another writer."""
    reports_ready: bool | None = None
    """Whether the host writes `Ready`, as it does by default for the infrastructure roles."""
    event_source: str | None = None
    """The source of the controller's events. The default is `capwasm-<plugin>`."""


@dataclass(frozen=True)
class Plugin:
    """A set of controllers, with their permissions and CRDs.

    The function `plugin` in `plugin.py` returns it.
    """

    name: str
    """The default name of the plugin's ConfigMap."""
    version: str
    _: KW_ONLY
    providers: Sequence[type[MachineProvider | ClusterProvider]] = ()
    """The providers, each of which gets a default `ControllerSpec` and `Crd`.

    To adjust those, list them in `controllers` and `crds` instead.
    """
    controllers: Sequence[ControllerSpec] = ()
    crds: Sequence[Crd] = ()
    permissions: Permissions = field(default_factory=Permissions)
    """The permissions without which the host refuses to load the plugin.

    A machine provider adds `bootstrap_data`.
    """
    optional_permissions: Permissions = field(default_factory=Permissions)
    """The permissions that an administrator may withhold. The plugin loads without them."""
    ceded_finalizers: Sequence[str] = ()
    """The finalizers that an earlier revision may have added, and another controller now removes.
    """
    rivals: Sequence[str] = ()
    """The leader Leases, as `NAME` or `NAMESPACE/NAME`, of the controllers that it replaces.

    The plugin stays idle while any of them is being renewed.
    """
    operations: Timing | None = None
    """The pace of the plugin's operations, if not the default of `operation.Timing`."""


@dataclass
class _NoSettings:
    pass


@functools.cache
def settings_model(make: Callable[..., Plugin]) -> Any:
    """Returns the type of the settings that a `plugin` function takes."""
    parameters = list(inspect.signature(make).parameters)
    if not parameters:
        return _NoSettings
    hints = typing.get_type_hints(make)
    if len(parameters) > 1 or parameters[0] not in hints:
        raise TypeError("plugin() takes nothing, or its settings, annotated with their dataclass")
    return hints[parameters[0]]


def load(make: Callable[..., Plugin], settings: str) -> Plugin:
    """Builds the plugin for these settings, and expands its providers to controllers and CRDs."""
    model = settings_model(make)
    values = read_settings(model, settings)
    plugin = make() if model is _NoSettings else make(values)
    if not isinstance(plugin, Plugin):
        raise TypeError(f"plugin() returned a {type(plugin).__name__}; it must return a Plugin")
    for spec in plugin.controllers:
        require(ControllerSpec, controller=spec)
    for crd in plugin.crds:
        require(Crd, crd=crd)
    controllers = [*map(ControllerSpec, plugin.providers), *plugin.controllers]
    permissions = plugin.permissions
    if any(issubclass(spec.model, MachineProvider) for spec in controllers):
        permissions = replace(permissions, bootstrap_data=True)
    return replace(
        plugin,
        providers=(),
        controllers=controllers,
        crds=[*map(Crd, plugin.providers), *plugin.crds],
        permissions=permissions,
    )


def describe(plugin: Plugin) -> Json:
    """Returns the document that the host receives about a loaded plugin."""
    description = {
        "format": 1,
        "name": plugin.name,
        "version": plugin.version,
        "controllers": [_describe_controller(spec) for spec in plugin.controllers],
        "permissions": describe_permissions(plugin.permissions),
        "optionalPermissions": describe_permissions(plugin.optional_permissions),
        "cededFinalizers": plugin.ceded_finalizers,
        "rivals": plugin.rivals,
        "kinds": [describe_crd(crd) for crd in plugin.crds],
        "operations": plugin.operations and _describe_timing(plugin.operations),
    }
    document: Json = without_nulls(encode(description))
    return document


def finalizer_of(spec: ControllerSpec) -> str | None:
    """Returns the name of the controller's finalizer, if it has one."""
    wanted = not issubclass(spec.model, Controller) if spec.finalizer is None else spec.finalizer
    return str(kind_of(spec.model, spec.kind)).lower() if wanted is True else wanted or None


def _describe_timing(timing: Timing) -> Json:
    if not (0.01 <= timing.poll <= _DAY and 0 <= timing.hold <= _DAY):
        raise ValueError("the poll of operations is from 10 ms to a day, and the hold up to a day")
    return {"pollMs": round(timing.poll * 1000), "holdMs": round(timing.hold * 1000)}


def _describe_controller(spec: ControllerSpec) -> Json:
    kind = kind_of(spec.model, spec.kind)
    return {
        "group": kind.group,
        "kind": kind.name,
        "resource": kind.resource,
        "versions": spec.versions or ([kind.version] if kind.version else []),
        "role": spec.role or role_of(spec.model),
        "finalizer": finalizer_of(spec),
        "gates": spec.gates,
        "concurrency": spec.concurrency,
        "whilePaused": spec.while_paused,
        "readOnly": spec.read_only or None,
        "providerIdsPerNamespace": spec.provider_ids_per_namespace or None,
        "conditions": spec.conditions,
        "reportsReady": spec.reports_ready,
        "eventSource": spec.event_source,
    }


def run(plugin: Plugin, controller: str) -> None:
    """Runs one pass. It returns if the pass is done, and otherwise raises `Wait` or `Error`."""
    models = {str(kind_of(spec.model, spec.kind)): spec.model for spec in plugin.controllers}
    model = models.get(controller)
    if model is None:
        message = f"plugin {plugin.name} has no controller for {controller}"
        raise Error("UnknownController", message, retry=False)
    try:
        if issubclass(model, MachineProvider):
            run_machine(model)
        elif issubclass(model, ClusterProvider):
            run_cluster(model)
        else:
            run_controller(model)
    except Error:
        raise
    except Exception as error:
        if failure := failure_of(error):
            raise failure from None
        raise
