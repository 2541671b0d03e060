//! The options with which a controller is registered.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Role, strings};
use crate::json::without_nulls;
use crate::kube::{Kind, Resource};
use crate::{ClusterProvider, Controller, MachineProvider, Progress, Result, controller, provider};

/// A precondition that the host waits for before it runs a normal pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gate {
    /// The subject's Cluster exists.
    Cluster,
    /// The infrastructure of the subject's Cluster is provisioned.
    ClusterInfrastructure,
    /// The subject's Machine names a bootstrap Secret.
    BootstrapData,
}

/// A controller, with the options that tell the host how to run it.
#[derive(Clone, Debug)]
#[must_use]
pub struct ControllerSpec {
    pub(crate) kind: Kind,
    pub(crate) run: fn() -> Result<Progress>,
    pub(crate) role: Role,
    pub(crate) finalizer: Option<String>,
    pub(crate) while_paused: bool,
    pub(crate) read_only: bool,
    provider_ids_per_namespace: bool,
    versions: Vec<String>,
    gates: Option<Vec<Gate>>,
    concurrency: Option<u32>,
    conditions: Option<Vec<String>>,
    reports_ready: Option<bool>,
    event_source: Option<String>,
}

impl ControllerSpec {
    /// Creates the spec of a controller in the role [`Role::Plain`], with no finalizer.
    pub fn of<C: Controller + Resource>() -> Self {
        Self::for_kind::<C>(C::KIND)
    }

    /// Works like [`of`](Self::of), for a kind that is chosen at run time, for example by the
    /// settings.
    pub fn for_kind<C: Controller>(kind: Kind) -> Self {
        Self::new(kind, controller::run::<C>)
    }

    /// Creates the spec of a machine provider's controller, with the finalizer
    /// `<kind in lower case>.<group>`.
    pub fn machine<P: MachineProvider>() -> Self {
        Self::provider(P::kind(), provider::run_machine::<P>).role(Role::InfraMachine)
    }

    /// Creates the spec of a cluster provider's controller, with the finalizer
    /// `<kind in lower case>.<group>`.
    pub fn cluster<P: ClusterProvider>() -> Self {
        Self::provider(P::kind(), provider::run_cluster::<P>).role(Role::InfraCluster)
    }

    fn provider(kind: Kind, run: fn() -> Result<Progress>) -> Self {
        Self::new(kind, run).customary_finalizer()
    }

    fn new(kind: Kind, run: fn() -> Result<Progress>) -> Self {
        Self {
            versions: strings(kind.version().as_slice()),
            kind,
            run,
            role: Role::Plain,
            finalizer: None,
            while_paused: false,
            read_only: false,
            provider_ids_per_namespace: false,
            gates: None,
            concurrency: None,
            conditions: None,
            reports_ready: None,
            event_source: None,
        }
    }

    /// Sets the role, which decides the part of the Cluster API contract that the host applies.
    pub fn role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }

    /// Sets the finalizer. The host adds it before the first pass, and removes it when a delete
    /// pass is done.
    pub fn finalizer(mut self, name: impl Into<String>) -> Self {
        self.finalizer = Some(name.into());
        self
    }

    /// Sets the [`finalizer`](Self::finalizer) to `<kind in lower case>.<group>`.
    pub fn customary_finalizer(self) -> Self {
        let name = self.kind.qualified_name().to_lowercase();
        self.finalizer(name)
    }

    /// Sets the API versions that the controller understands. The default is the version of its
    /// kind. The host uses the storage version if it is listed, and otherwise the first one that is
    /// served.
    pub fn versions(mut self, versions: &[&str]) -> Self {
        self.versions = strings(versions);
        self
    }

    /// Sets the preconditions of a normal pass. By default, a machine waits for all gates and other
    /// kinds wait for none.
    pub fn gates(mut self, gates: &[Gate]) -> Self {
        self.gates = Some(gates.to_vec());
        self
    }

    /// Sets how many passes may run at once. The default is 10.
    pub fn concurrency(mut self, passes: u32) -> Self {
        self.concurrency = Some(passes);
        self
    }

    /// Makes the host call [`Controller::paused`] while the subject or its Cluster is paused.
    pub fn while_paused(mut self) -> Self {
        self.while_paused = true;
        self
    }

    /// Declares that the controller never changes its subject, so that it needs no permission to
    /// patch its kind. Such a controller cannot have a finalizer or an infrastructure role.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Makes the host compare provider IDs only within a namespace. A tenant then cannot get
    /// another tenant's machine treated as a copy by writing its ID. Use it only if the plugin
    /// never adopts or destroys a resource because of its provider ID alone.
    pub fn provider_ids_per_namespace(mut self) -> Self {
        self.provider_ids_per_namespace = true;
        self
    }

    /// Sets the condition types for which the plugin's value overrides that of another writer.
    pub fn conditions(mut self, types: &[&str]) -> Self {
        self.conditions = Some(strings(types));
        self
    }

    /// Sets whether the host writes `Ready`, `Paused` and `observedGeneration`. By default it does
    /// so for the infrastructure roles. If it does not, it reports waits and failures as events.
    pub fn reports_ready(mut self, reports: bool) -> Self {
        self.reports_ready = Some(reports);
        self
    }

    /// Sets the source of the controller's events. The default is `capwasm-<plugin>`.
    pub fn event_source(mut self, source: impl Into<String>) -> Self {
        self.event_source = Some(source.into());
        self
    }

    pub(super) fn description(&self) -> Value {
        without_nulls(json!({
            "group": self.kind.group(),
            "kind": self.kind.name(),
            "resource": self.kind.resource(),
            "versions": self.versions,
            "role": self.role,
            "finalizer": self.finalizer,
            "gates": self.gates,
            "concurrency": self.concurrency,
            "whilePaused": self.while_paused,
            "readOnly": self.read_only.then_some(true),
            "providerIdsPerNamespace": self.provider_ids_per_namespace.then_some(true),
            "conditions": self.conditions,
            "reportsReady": self.reports_ready,
            "eventSource": self.event_source,
        }))
    }
}
