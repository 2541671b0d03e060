//! The part of a cluster's objects that a host reconciles.

use std::fmt;

use crate::util::Digest;

/// Hosts of one shard elect a leader among themselves. Each shard has its own Lease, status
/// of each plugin, and copy of its last good revision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shard {
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
}

impl Shard {
    /// An empty flag, which an unset variable produces, restricts nothing.
    pub fn new(namespace: Option<String>, watch_filter: Option<String>) -> Self {
        let is_given = |text: &String| !text.is_empty();
        Self {
            namespace: namespace.filter(is_given),
            watch_filter: watch_filter.filter(is_given),
        }
    }

    /// Returns a DNS label that identifies the shard, or `None` for a host that reconciles
    /// everything.
    pub fn id(&self) -> Option<String> {
        let parts = Vec::from_iter([&self.namespace, &self.watch_filter].into_iter().flatten());
        let characters = parts.iter().flat_map(|part| part.chars().chain(['-']));
        let hint = String::from_iter(characters.take(40)).to_ascii_lowercase();
        let hint = hint.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let digest = Digest::of(self.to_string().as_bytes());
        let id = format!("{}-{}", hint.trim_matches('-'), &digest.hex()[..8]);
        (!parts.is_empty()).then(|| id.trim_start_matches('-').into())
    }

    /// Adds the shard's ID to `name`, so that other shards do not use the same name.
    pub fn qualify(&self, name: &str) -> String {
        self.id().map_or(name.into(), |id| format!("{name}.{id}"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |name, value: &Option<String>| Some(format!("{name}={}", value.as_ref()?));
        let namespace = flag("namespace", &self.namespace);
        let watch_filter = flag("watch-filter", &self.watch_filter);
        f.write_str(&Vec::from_iter(namespace.into_iter().chain(watch_filter)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::kube::names::is_dns_label;

    #[test]
    fn different_shards_have_different_ids_that_are_fit_for_names() {
        let long = "x".repeat(63);
        let values = ["", "a", "A", "a-b", "a.b", "b", &long];
        let mut ids = BTreeSet::new();
        for (namespace, watch_filter) in values.iter().flat_map(|a| values.map(|b| (a, b))) {
            let shard = Shard::new(Some(namespace.to_string()), Some(watch_filter.into()));
            assert!(shard.id().is_none_or(|id| is_dns_label(&id)), "{shard}");
            assert!(ids.insert(shard.id()), "{shard}");
        }
        assert_eq!(Shard::default().qualify("capwasm"), "capwasm");
    }

    #[test]
    fn empty_flags_confine_nothing() {
        let empty = || Some(String::new());
        assert_eq!(Shard::new(empty(), empty()), Shard::default());
    }
}
