//! The quotas that bound what the host caches.

use std::sync::Arc;

use crate::kube::quota::Quota;
use crate::util::{Size, WeakMap};

pub struct Quotas {
    /// Bounds the management cluster's kinds that the host or several plugins read.
    pub(super) management: Arc<Quota>,
    /// Bounds the objects and replies of workload clusters.
    pub(super) workloads: Arc<Quota>,
    /// Bounds the number of workload clusters that the host is connected to.
    pub(super) connections: Arc<Quota>,
    by_plugin: WeakMap<Box<str>, Quota>,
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
            by_plugin: WeakMap::default(),
        })
    }

    /// Returns the quota for a plugin's watches, views, indexes and subscriptions, and for the
    /// kinds that only it reads. These outlive a revision, so the latest caller sets the limit.
    pub fn of_plugin(&self, plugin: &str, limit: Size) -> Arc<Quota> {
        let create = || Quota::new("the plugin's limits.cacheSize", limit.0);
        let quota = self.by_plugin.get_or_create(plugin.into(), create);
        quota.set_limit(limit.0);
        quota
    }
}
