//! The quotas that bound what the host caches.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::kube::quota::Quota;
use crate::util::units::Size;

pub struct Quotas {
    /// Bounds the management cluster's kinds that the host or several plugins read.
    pub(super) management: Arc<Quota>,
    /// Bounds the objects and replies of workload clusters.
    pub(super) workloads: Arc<Quota>,
    /// Bounds the number of workload clusters that the host is connected to.
    pub(super) connections: Arc<Quota>,
    by_plugin: Mutex<HashMap<Box<str>, Weak<Quota>>>,
}

/// The limits that the host's flags set.
#[derive(Clone, Copy)]
pub struct CacheLimits {
    pub management: Size,
    pub workloads: Size,
    pub connections: usize,
}

impl CacheLimits {
    /// A command has no limits, because it runs with its user's memory and rights.
    pub const NONE: Self = Self {
        management: Size(usize::MAX),
        workloads: Size(usize::MAX),
        connections: usize::MAX,
    };
}

impl Quotas {
    pub fn new(limits: CacheLimits, plugin_namespace: &Arc<str>) -> Arc<Self> {
        let exempt = vec!["".into(), Arc::clone(plugin_namespace)];
        Arc::new(Self {
            management: Quota::exempting("the host's --cache-size", limits.management.0, exempt),
            workloads: Quota::new("the host's --workload-cache-size", limits.workloads.0),
            connections: Quota::new("the host's --workload-connections", limits.connections),
            by_plugin: Mutex::default(),
        })
    }

    /// Returns the quota for a plugin's watches, views, indexes and subscriptions, and for the
    /// kinds that only it reads. These outlive a revision, so the latest caller sets the limit.
    pub fn of_plugin(&self, plugin: &str, limit: Size) -> Arc<Quota> {
        let mut by_plugin = self.by_plugin.lock();
        if let Some(quota) = by_plugin.get(plugin).and_then(Weak::upgrade) {
            quota.set_limit(limit.0);
            return quota;
        }
        by_plugin.retain(|_, quota| quota.strong_count() > 0);
        let quota = Quota::new("the plugin's limits.cacheSize", limit.0);
        by_plugin.insert(plugin.into(), Arc::downgrade(&quota));
        quota
    }
}
