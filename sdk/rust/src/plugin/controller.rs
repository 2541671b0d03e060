//! How the host is to run one controller.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Role, strings};
use crate::kube::diff::without_nulls;
use crate::kube::{Kind, Resource};
use crate::{ClusterProvider, Controller, MachineProvider, Progress, Result, controller, provider};

/// Something that a live subject waits for before its first pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gate {
    /// Its Cluster exists.
    Cluster,
    /// Its Cluster's infrastructure is provisioned.
    ClusterInfrastructure,
    /// Its Machine names a bootstrap Secret.
    BootstrapData,
}

/// How the host is to run one controller.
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
    /// A controller in the role [`Role::Plain`], with no finalizer.
    pub fn of<C: Controller + Resource>() -> Self {
        Self::for_kind::<C>(C::KIND)
    }

    /// Like [`of`](Self::of), for a kind that the settings choose.
    pub fn for_kind<C: Controller>(kind: Kind) -> Self {
        Self::new(kind, controller::run::<C>)
    }

    /// A machine provider's controller, with the finalizer `<kind in lower case>.<group>`.
    pub fn machine<P: MachineProvider>() -> Self {
        Self::provider(P::kind(), provider::run_machine::<P>).role(Role::InfraMachine)
    }

    /// A cluster provider's controller, with the finalizer `<kind in lower case>.<group>`.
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

    /// Has the host apply this part of the Cluster API contract.
    pub fn role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }

    /// Has the host store this finalizer before the first pass, and release it when a
    /// delete pass is done.
    pub fn finalizer(mut self, name: impl Into<String>) -> Self {
        self.finalizer = Some(name.into());
        self
    }

    /// Like [`finalizer`](Self::finalizer), with the name `<kind in lower case>.<group>`.
    pub fn customary_finalizer(self) -> Self {
        let name = self.kind.qualified_name().to_lowercase();
        self.finalizer(name)
    }

    /// The versions that the controller understands, instead of its kind's alone. The host
    /// takes the stored one if it is listed, else the first that is served.
    pub fn versions(mut self, versions: &[&str]) -> Self {
        self.versions = strings(versions);
        self
    }

    /// What a live subject waits for: by default all gates for a machine, else none.
    pub fn gates(mut self, gates: &[Gate]) -> Self {
        self.gates = Some(gates.to_vec());
        self
    }

    /// How many passes may run at once; 10 by default.
    pub fn concurrency(mut self, passes: u32) -> Self {
        self.concurrency = Some(passes);
        self
    }

    /// Has [`Controller::paused`] run while the subject or its Cluster is paused.
    pub fn while_paused(mut self) -> Self {
        self.while_paused = true;
        self
    }

    /// Promises not to edit the subject or set anything on it, and so does without the
    /// permission to patch its kind. It rules out a finalizer and an infrastructure role.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Has the host compare provider IDs only within a namespace, so that no tenant can make
    /// another's machine a copy by writing its ID. It is for a plugin that never adopts or
    /// destroys anything on the strength of a provider ID alone.
    pub fn provider_ids_per_namespace(mut self) -> Self {
        self.provider_ids_per_namespace = true;
        self
    }

    /// The condition types for which the plugin's value wins over another writer's.
    pub fn conditions(mut self, types: &[&str]) -> Self {
        self.conditions = Some(strings(types));
        self
    }

    /// Whether the host writes `Ready`, `Paused` and `observedGeneration`, as it does by
    /// default for the infrastructure roles. If not, waits and failures show as events.
    pub fn reports_ready(mut self, reports: bool) -> Self {
        self.reports_ready = Some(reports);
        self
    }

    /// The source of its events, instead of `capwasm-<plugin>`.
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
