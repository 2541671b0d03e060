//! The part of a cluster's objects that a host reconciles.

use std::fmt;

use crate::util::digest::Digest;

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
        let sanitized = characters.map(|c| match c.is_ascii_alphanumeric() {
            true => c.to_ascii_lowercase(),
            false => '-',
        });
        let hint = String::from_iter(sanitized.take(40));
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
        let flags = [
            ("namespace", &self.namespace),
            ("watch-filter", &self.watch_filter),
        ];
        let given = flags
            .iter()
            .filter_map(|(flag, value)| Some(format!("{flag}={}", value.as_ref()?)));
        f.write_str(&Vec::from_iter(given).join(","))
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
        let values = [
            None,
            Some("a"),
            Some("A"),
            Some("a-b"),
            Some("a.b"),
            Some("b"),
            Some(&*long),
        ];
        let mut ids = BTreeSet::new();
        for (namespace, watch_filter) in values.iter().flat_map(|a| values.map(|b| (a, b))) {
            let shard = Shard {
                namespace: namespace.map(Into::into),
                watch_filter: watch_filter.map(Into::into),
            };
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
