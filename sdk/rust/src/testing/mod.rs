//! A fake host, for native unit tests of a plugin's logic.
//!
//! It runs one pass at a time against two in-memory clusters, and refuses any call that the plugin
//! has not declared a permission for. Like the real host, it manages the finalizer and writes the
//! staged changes. It does not wait for gates, write `Ready`, validate schemas, protect Secrets
//! from deletion or detect copied objects, and it stores a mark only when the plugin asks for one.
//! Another namespace's Secret must be shared, and the only sharing selectors that it understands
//! are of the form `key=value`.
//!
//! Objects are named by their kind and a *key*, which is `namespace/name` or the name alone.

mod access;
#[doc(hidden)]
pub mod benchmark;
mod calls;
mod cluster;
mod current;
mod fake_pass;
mod operation;
mod other_objects;
mod ownership;
mod reader;
mod report;
mod select;
mod shared;
mod sharing;
mod tls;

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

/// A host that runs a plugin's passes natively, against in-memory clusters.
pub struct FakeHost {
    plugin: Plugin,
    state: HostState,
}

type Server = Box<dyn FnMut(&Request) -> Result<Response, Fault>>;

/// The state that lasts from one pass to the next.
#[derive(Default)]
struct HostState {
    management: FakeCluster,
    workload: FakeCluster,
    settings: String,
    grants: Permissions,
    server: Option<Server>,
    readers_by_uid: BTreeMap<String, Reader>,
    /// The memo's values, with the times at which they expire.
    memo: BTreeMap<String, (Vec<u8>, Duration)>,
    /// The results of shared fetches, by namespace and key, with the times at which they expire.
    fetched: BTreeMap<(String, String), (Result<Value>, Duration)>,
    /// The locks that the test holds in place of another pass.
    foreign_locks: BTreeSet<String>,
    now: Duration,
    /// The Secrets that a namespace has used from other namespaces, each as
    /// `USER_NAMESPACE NAMESPACE/NAME`.
    used_foreign_secrets: BTreeSet<String>,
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
        let state = HostState {
            settings,
            grants: access::required(&plugin),
            now: Duration::from_secs(1_767_225_600),
            ..HostState::default()
        };
        Ok(Self { plugin, state })
    }

    /// Returns the plugin that was built from the settings.
    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    /// Returns the management cluster.
    pub fn management(&mut self) -> &mut FakeCluster {
        &mut self.state.management
    }

    /// Returns the workload cluster, which all subjects share.
    pub fn workload(&mut self) -> &mut FakeCluster {
        &mut self.state.workload
    }

    /// Grants further permissions, as an administrator does for HTTP origins.
    pub fn grant(&mut self, permissions: Permissions) {
        self.state.grants.add(permissions);
    }

    /// Makes `server` answer every granted HTTP request. Without a server, requests fail with
    /// `NotSent`. There is no TLS handshake, so `server` must check any certificates itself.
    pub fn serve(&mut self, server: impl FnMut(&Request) -> Result<Response, Fault> + 'static) {
        self.state.server = Some(Box::new(server));
    }

    /// Advances the clock. It starts at the beginning of 2026, and moves only through this method.
    pub fn advance(&mut self, time: Duration) {
        self.state.now += time;
    }

    /// Sets what [`pass::lane`](crate::pass::lane) returns in later passes, as if that many other
    /// passes were running.
    pub fn set_lane(&mut self, lane: u32) {
        self.state.lane = lane;
    }

    /// Takes or releases a [lock](crate::shared::Lease), as another pass would.
    pub fn set_locked(&mut self, key: &str, is_locked: bool) {
        if is_locked {
            self.state.foreign_locks.insert(key.to_owned());
        } else {
            self.state.foreign_locks.remove(key);
        }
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
        fake_pass::run(&self.plugin, controller, key, &mut self.state)
    }

    /// Returns the reader that a pass has set for this object, as long as the object exists.
    pub fn reader(&self, kind: &str, key: &str) -> Option<&Reader> {
        let uid = self.state.management.get(kind, key)["metadata"]["uid"].as_str()?;
        self.state.readers_by_uid.get(uid)
    }

    /// Reports whether the real host would run another pass, because the subject or something else
    /// that the pass read has changed since it ended.
    pub fn wakes(&self, pass: &Report) -> bool {
        pass.subscriptions
            .iter()
            .any(|(query, seen)| self.state.observe(query) != *seen)
    }
}
