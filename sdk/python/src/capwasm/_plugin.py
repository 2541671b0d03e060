"""What a plugin tells the host about itself, and which of its controllers gets a pass."""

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
from ._model import encode
from ._permissions import Permissions, describe_permissions
from ._providers import ClusterProvider, MachineProvider, run_cluster, run_machine
from ._settings import read_settings
from .kube import Kind
from .kube._resource import kind_of


@dataclass(frozen=True)
class ControllerSpec:
    """How the host is to run one controller. It may get, list and patch its own kind unasked."""

    model: type[Controller | MachineProvider | ClusterProvider]
    _: KW_ONLY
    kind: Kind | None = None
    """Instead of the model's own, as for a kind that the settings choose."""
    role: Role | None = None
    """The part of the Cluster API contract that the host applies. A provider has its own."""
    finalizer: str | bool | None = None
    """A name, or true for `<kind in lower case>.<group>`, which a provider has by default."""
    versions: Sequence[str] | None = None
    """The versions that it understands, instead of its kind's alone."""
    gates: Sequence[Literal["cluster", "cluster-infrastructure", "bootstrap-data"]] | None = None
    """What a live subject waits for: by default all of them for a machine, else none."""
    concurrency: int | None = None
    """How many passes may run at once; 10 by default."""
    while_paused: bool = False
    """Has `Controller.paused` run."""
    read_only: bool = False
    """Promises to stage nothing, and so does without the permission to patch its kind."""
    provider_ids_per_namespace: bool = False
    """Has the host compare provider IDs only within a namespace, so that no tenant can make
    another's machine a copy. It is for a plugin that never takes an ID alone for proof."""
    conditions: Sequence[str] | None = None
    """The condition types for which the plugin's value wins over another writer's."""
    reports_ready: bool | None = None
    """Whether the host writes `Ready`, as it does by default for the infrastructure roles."""
    event_source: str | None = None
    """Instead of `capwasm-<plugin>`."""


@dataclass(frozen=True)
class Plugin:
    """A set of controllers, with what they need. The function `plugin` in `plugin.py` makes it."""

    name: str
    """The default name of its ConfigMap."""
    version: str
    _: KW_ONLY
    providers: Sequence[type[MachineProvider | ClusterProvider]] = ()
    """Each stands for a `ControllerSpec` and a `Crd`. List those instead to adjust them."""
    controllers: Sequence[ControllerSpec] = ()
    crds: Sequence[Crd] = ()
    permissions: Permissions = field(default_factory=Permissions)
    """The host refuses to load it without them. A machine provider adds `bootstrap_data`."""
    optional_permissions: Permissions = field(default_factory=Permissions)
    """A site may withhold these."""
    ceded_finalizers: Sequence[str] = ()
    """Finalizers of an earlier revision that another controller goes on releasing."""
    rivals: Sequence[str] = ()
    """Leader Leases, as `NAME` or `NAMESPACE/NAME`. It stays idle while one is being renewed."""


@dataclass
class _NoSettings:
    pass


@functools.cache
def settings_model(make: Callable[..., Plugin]) -> Any:
    """The type of the settings that a `plugin` function takes."""
    parameters = list(inspect.signature(make).parameters)
    if not parameters:
        return _NoSettings
    hints = typing.get_type_hints(make)
    if len(parameters) > 1 or parameters[0] not in hints:
        raise TypeError("plugin() takes nothing, or its settings, annotated with their dataclass")
    return hints[parameters[0]]


def load(make: Callable[..., Plugin], settings: str) -> Plugin:
    """The plugin for these settings, with all that its providers stand for spelled out."""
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
    """The document that the host receives about a loaded plugin."""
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
    }
    document: Json = without_nulls(encode(description))
    return document


def finalizer_of(spec: ControllerSpec) -> str | None:
    """The name of the controller's finalizer, if it has one."""
    wanted = not issubclass(spec.model, Controller) if spec.finalizer is None else spec.finalizer
    return str(kind_of(spec.model, spec.kind)).lower() if wanted is True else wanted or None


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
    """One pass of a loaded plugin. It returns if it is done, and else raises `Wait` or `Error`."""
    models = {str(kind_of(spec.model, spec.kind)): spec.model for spec in plugin.controllers}
    model = models.get(controller)
    if model is None:
        message = f"plugin {plugin.name} has no controller for {controller}"
        raise Error("UnknownController", message, retry=False)
    if issubclass(model, MachineProvider):
        run_machine(model)
    elif issubclass(model, ClusterProvider):
        run_cluster(model)
    else:
        run_controller(model)
