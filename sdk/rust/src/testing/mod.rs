//! A fake host, for native unit tests of a plugin's logic.
//!
//! It runs one pass at a time against two clusters in memory, and refuses whatever the
//! plugin has not declared a permission for. Like the real host it keeps the finalizer and
//! writes what was staged. It does not wait at gates, write `Ready`, check schemas,
//! hold Secrets or look for copies, and it stores a mark only when asked for it. Of a
//! selector that shares something with other namespaces, it knows only `key=value`.
//!
//! Objects are named by their kind and a *key*: `namespace/name`, or the name alone.

mod access;
mod calls;
#[doc(hidden)]
pub mod canned;
mod cluster;
mod current;
mod ownership;
mod reader;
mod report;
mod select;
mod session;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use crate::progress::Outcome;
pub use cluster::{FakeCluster, Fault};
pub(crate) use current::with_host;
pub use report::{Event, Report, Write};

use crate::http::{Request, Response};
use crate::plugin::Permissions;
use crate::{Plugin, Reader, Result};

/// Runs a plugin's passes.
pub struct FakeHost {
    plugin: Plugin,
    world: World,
}

type Server = Box<dyn FnMut(&Request) -> Result<Response, Fault>>;

/// What outlives a pass.
#[derive(Default)]
struct World {
    management: FakeCluster,
    workload: FakeCluster,
    settings: String,
    grants: Permissions,
    server: Option<Server>,
    readers_by_uid: BTreeMap<String, Reader>,
    /// Values, and when they expire.
    memo: BTreeMap<String, (Vec<u8>, Duration)>,
    now: Duration,
    /// The Secrets of other namespaces that each namespace has used.
    loans: BTreeSet<String>,
    random_state: u64,
    lane: u32,
}

impl FakeHost {
    /// Loads the function that is given to [`plugin!`](crate::plugin!), with these settings.
    /// The plugin is granted its permissions, but not its optional ones.
    pub fn new<S: DeserializeOwned>(
        build: fn(S) -> Result<Plugin>,
        settings: Value,
    ) -> Result<Self> {
        let settings = settings.to_string();
        let plugin = Plugin::build(build, &settings)?;
        let world = World {
            settings,
            grants: access::required(&plugin),
            now: Duration::from_secs(1_767_225_600),
            ..World::default()
        };
        Ok(Self { plugin, world })
    }

    /// The plugin as these settings made it.
    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    /// The management cluster.
    pub fn management(&mut self) -> &mut FakeCluster {
        &mut self.world.management
    }

    /// The workload cluster of every subject.
    pub fn workload(&mut self) -> &mut FakeCluster {
        &mut self.world.workload
    }

    /// Grants more, as a site does with its origins.
    pub fn grant(&mut self, permissions: Permissions) {
        self.world.grants.add(permissions);
    }

    /// Has `server` answer every granted HTTP request. Without one, none is sent.
    pub fn serve(&mut self, server: impl FnMut(&Request) -> Result<Response, Fault> + 'static) {
        self.world.server = Some(Box::new(server));
    }

    /// Moves the clock, which stands at the start of 2026 until then.
    pub fn advance(&mut self, time: Duration) {
        self.world.now += time;
    }

    /// Runs later passes in this lane, as if that many others were running.
    pub fn set_lane(&mut self, lane: u32) {
        self.world.lane = lane;
    }

    /// Runs one pass over an object of the management cluster.
    ///
    /// # Panics
    ///
    /// If the real host would run none: the plugin has no controller for the kind, or the
    /// object is missing, paused, or deleted and without the finalizer.
    pub fn reconcile(&mut self, kind: &str, key: &str) -> Report {
        let controller = self
            .plugin
            .controllers
            .iter()
            .find(|spec| spec.kind.name() == kind);
        let controller =
            controller.unwrap_or_else(|| panic!("the plugin has no controller for {kind}"));
        session::run(&self.plugin, controller, key, &mut self.world)
    }

    /// The reader that a pass has given this object, as long as the object exists.
    pub fn reader(&self, kind: &str, key: &str) -> Option<&Reader> {
        let uid = self.world.management.get(kind, key)["metadata"]["uid"].as_str()?;
        self.world.readers_by_uid.get(uid)
    }

    /// Whether anything that a pass read has changed since it ended, its subject included,
    /// so that the real host would run another.
    pub fn wakes(&self, pass: &Report) -> bool {
        pass.subscriptions
            .iter()
            .any(|(query, seen)| self.world.observe(query) != *seen)
    }
}
