//! One loaded version of a plugin.

pub mod authorizer;
pub mod environment;
pub mod memo;
pub mod repeated_failures;
pub mod settings;

use std::fmt;
use std::sync::Arc;

use self::environment::Environment;
use self::repeated_failures::RepeatedFailures;
use super::capacity::{Capacity, Share};
use super::metrics::RevisionMetrics;
use crate::sandbox::{Description, HostCalls, Program, RunResult};
use crate::util::Digest;

/// A revision never changes, and a pass ends on the revision that it began with.
pub struct Revision {
    pub plugin: Arc<str>,
    /// The digest of the component.
    pub digest: Digest,
    /// How many repeated failures in one namespace roll it back there. `None` turns rollbacks off.
    pub failure_limit: Option<usize>,
    pub description: Description,
    pub environment: Arc<Environment>,
    pub repeated_failures: RepeatedFailures,
    program: Arc<Program>,
    pub share: Share,
}

impl Revision {
    pub fn new(
        plugin: Arc<str>,
        digest: Digest,
        failure_limit: Option<usize>,
        (program, description): (Arc<Program>, Description),
        environment: Environment,
        host: &Arc<Capacity>,
    ) -> Arc<Self> {
        Arc::new(Self {
            share: Share::of(host, &plugin, environment.limits.slots),
            environment: Arc::new(environment),
            repeated_failures: RepeatedFailures::default(),
            plugin,
            digest,
            failure_limit,
            description,
            program,
        })
    }

    /// Returns the revision's metrics, which are exported for as long as they are held.
    pub fn metrics(&self) -> Arc<RevisionMetrics> {
        RevisionMetrics::of(&self.plugin, self.digest.short())
    }

    /// Calls the plugin's `reconcile` in a new instance, within the revision's limits and the
    /// memory budgets of `namespace`.
    pub async fn reconcile<H: HostCalls>(
        &self,
        controller: &str,
        namespace: &Arc<str>,
        host: H,
    ) -> RunResult<H> {
        let limits = self.environment.limits;
        let budgets = self.share.budgets(namespace);
        let ended = self.program.reconcile(controller, host, limits, budgets);
        ended.await
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = &self.description.version;
        let digest = self.digest.short();
        write!(f, "plugin {} {version} ({digest})", self.plugin)
    }
}
