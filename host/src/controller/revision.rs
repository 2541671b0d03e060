//! One loaded version of a plugin, and its share of the host.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::calls::{Environment, Live};
use crate::model::description::Description;
use crate::model::limits::Size;
use crate::model::manifest::Manifest;
use crate::model::outcome::Outcome;
use crate::sandbox::{Budget, Fault, Program};

/// Instances and memory, for the whole host or for one plugin.
pub struct Capacity {
    /// Waiters are served in order, so plugins take turns.
    slots: Semaphore,
    memory: Arc<Budget>,
    size: (usize, Size),
}

impl Capacity {
    pub fn of_host(slots: usize, memory: Size) -> Arc<Self> {
        Arc::new(Self::new(slots, memory, "the host's --memory-budget"))
    }

    /// At most half of this, so that no plugin can shut the others out.
    fn share(&self, slots: usize) -> Self {
        let (all_slots, Size(memory)) = self.size;
        let name = "the plugin's half of the host's --memory-budget";
        Self::new(slots.min(all_slots.div_ceil(2)), Size(memory / 2), name)
    }

    fn new(slots: usize, memory: Size, name: &str) -> Self {
        Self {
            slots: Semaphore::new(slots),
            memory: Budget::new(format!("{name}, {memory},"), memory),
            size: (slots, memory),
        }
    }
}

/// It never changes. A pass keeps the one that it began with.
pub struct Revision {
    pub plugin: Arc<str>,
    pub manifest: Manifest,
    pub description: Description,
    pub environment: Arc<Environment>,
    program: Program,
    share: Capacity,
    host: Arc<Capacity>,
}

impl Revision {
    pub fn new(
        plugin: Arc<str>,
        manifest: Manifest,
        (program, description): (Program, Description),
        environment: Environment,
        host: &Arc<Capacity>,
    ) -> Arc<Self> {
        Arc::new(Self {
            share: host.share(environment.limits.slots),
            host: Arc::clone(host),
            environment: Arc::new(environment),
            plugin,
            manifest,
            description,
            program,
        })
    }

    /// Whether running `other` instead would change nothing.
    pub fn is_same(&self, other: &Self) -> bool {
        self.manifest == other.manifest && self.environment.settings == other.environment.settings
    }

    pub(super) async fn reconcile(
        &self,
        controller: &str,
        live: Live,
    ) -> (Live, Result<Outcome, Fault>) {
        let _slots = (
            self.share.slots.acquire().await,
            self.host.slots.acquire().await,
        );
        let budgets = vec![
            Arc::clone(&self.share.memory),
            Arc::clone(&self.host.memory),
        ];
        self.program
            .reconcile(controller, live, self.environment.limits, budgets)
            .await
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, digest) = (&self.description.version, self.manifest.digest.short());
        write!(f, "plugin {} {version} ({digest})", self.plugin)
    }
}
