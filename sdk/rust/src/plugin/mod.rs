//! What a plugin tells the host about itself: its controllers, permissions and CRDs.

mod controller;
mod crd;
mod permissions;
mod schema;
mod settings;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use controller::{ControllerSpec, Gate};
pub use crd::{Column, Crd, Template};
pub use permissions::{Permissions, Rule, Verb};
pub(crate) use settings::read as read_settings;

use crate::rules::operation::Timing;
use crate::{ClusterProvider, Error, MachineProvider, Progress, Result};

/// The role of a kind in the Cluster API contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// The kind that a Cluster's `infrastructureRef` refers to.
    InfraCluster,
    /// The kind that a Machine's `infrastructureRef` refers to.
    InfraMachine,
    /// Any other kind.
    Plain,
}

/// A set of controllers, with their permissions and CRDs. Export it with
/// [`plugin!`](crate::plugin!).
#[derive(Clone, Debug)]
#[must_use]
pub struct Plugin {
    name: String,
    version: String,
    pub(crate) controllers: Vec<ControllerSpec>,
    pub(crate) permissions: Permissions,
    optional_permissions: Permissions,
    ceded_finalizers: Vec<String>,
    rivals: Vec<String>,
    crds: Vec<Crd>,
    pub(crate) operations: Option<Timing>,
}

impl Plugin {
    /// Creates a plugin with no controllers. `name` is the default name of the plugin's ConfigMap.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            controllers: Vec::new(),
            permissions: Permissions::new(),
            optional_permissions: Permissions::new(),
            ceded_finalizers: Vec::new(),
            rivals: Vec::new(),
            crds: Vec::new(),
            operations: None,
        }
    }

    /// Adds a machine provider: [`ControllerSpec::machine`], [`Crd::machine`] and the
    /// permission to read bootstrap data. Add those yourself to adjust them.
    pub fn machine<P: MachineProvider>(self) -> Self {
        self.controller(ControllerSpec::machine::<P>())
            .crd(Crd::machine::<P>())
            .permissions(Permissions::new().bootstrap_data())
    }

    /// Adds a cluster provider: [`ControllerSpec::cluster`] and [`Crd::cluster`].
    pub fn cluster<P: ClusterProvider>(self) -> Self {
        self.controller(ControllerSpec::cluster::<P>())
            .crd(Crd::cluster::<P>())
    }

    /// Adds a controller. It may get, list and patch its own kind without declaring a permission.
    pub fn controller(mut self, controller: ControllerSpec) -> Self {
        self.controllers.push(controller);
        self
    }

    /// Adds a CRD to those that `capwasm crds` prints.
    pub fn crd(mut self, crd: Crd) -> Self {
        self.crds.push(crd);
        self
    }

    /// Adds permissions without which the host refuses to load the plugin.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions.add(permissions);
        self
    }

    /// Adds permissions that an administrator may withhold. The plugin loads without them.
    pub fn optional_permissions(mut self, permissions: Permissions) -> Self {
        self.optional_permissions.add(permissions);
        self
    }

    /// Declares that another controller now removes a finalizer that an earlier revision may have
    /// added. Without this, the host refuses a revision that drops a finalizer which objects still
    /// have.
    pub fn cede_finalizer(mut self, name: impl Into<String>) -> Self {
        self.ceded_finalizers.push(name.into());
        self
    }

    /// Names the leader Lease of a controller that this plugin replaces, as `NAME` or
    /// `NAMESPACE/NAME`. The plugin stays idle while that Lease is being renewed.
    pub fn rival(mut self, lease: impl Into<String>) -> Self {
        self.rivals.push(lease.into());
        self
    }

    /// Sets the pace of [operations](crate::operation). A job is asked for at least every `poll`,
    /// which is ten seconds by default. An operation that failed or got no answer is not started
    /// again for `hold`, which is two minutes by default. Make that longer than it can take for the
    /// effect of a request to show in the backend.
    pub fn operations(mut self, poll: Duration, hold: Duration) -> Self {
        let [poll_ms, hold_ms] =
            [poll, hold].map(|it| it.as_millis().try_into().unwrap_or(u64::MAX));
        self.operations = Some(Timing { poll_ms, hold_ms });
        self
    }

    /// Returns the document that the host receives from `describe`.
    pub fn description(&self) -> Value {
        let mut description = json!({
            "format": 1,
            "name": self.name,
            "version": self.version,
            "controllers": self.controllers.iter().map(ControllerSpec::description).collect::<Value>(),
            "permissions": self.permissions.description(),
            "optionalPermissions": self.optional_permissions.description(),
            "cededFinalizers": self.ceded_finalizers,
            "rivals": self.rivals,
            "kinds": self.crds.iter().map(Crd::description).collect::<Value>(),
        });
        if let Some(timing) = self.operations {
            description["operations"] = json!(timing);
        }
        description
    }

    #[doc(hidden)]
    pub fn build<S: DeserializeOwned>(
        build: fn(S) -> Result<Self>,
        settings: &str,
    ) -> Result<Self> {
        build(read_settings(settings)?)
    }

    pub(crate) fn run(&self, controller: &str) -> Result<Progress> {
        match self
            .controllers
            .iter()
            .find(|spec| spec.kind.qualified_name() == controller)
        {
            Some(spec) => (spec.run)(),
            None => Err(Error::no_retry(
                "UnknownController",
                format!("plugin {} has no controller for {controller}", self.name),
            )),
        }
    }
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}
