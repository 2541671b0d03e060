//! Names that match the original provider's, so that either can take over from the other.

use md5::{Digest, Md5};

/// The label on a CloudStackMachine that holds the name of its CloudStackFailureDomain.
pub const DOMAIN_LABEL: &str = "cloudstackfailuredomain.infrastructure.cluster.x-k8s.io/name";
pub const GROUP_FINALIZER: &str = "affinitygroup.infrastructure.cluster.x-k8s.io";
pub const PROVIDER_ID_PREFIX: &str = "cloudstack:///";
pub const CREATED_TAG: &str = "created_by_CAPC";
pub const CLUSTER_TAG_PREFIX: &str = "CAPC_cluster_";

const MAX_NAME_LENGTH: usize = 253;

pub fn failure_domain(name: &str, cluster: &str) -> String {
    digest(&format!("{name}{cluster}"))
}

pub fn isolated_network(cloudstack_cluster: &str, network: &str) -> String {
    let mut name = String::new();
    let mut in_run = false;
    for c in format!("{cloudstack_cluster}-{network}")
        .to_lowercase()
        .chars()
    {
        let allowed = matches!(c, 'a'..='z' | '0'..='9' | '-');
        if allowed || !in_run {
            name.push(if allowed { c } else { '-' });
        }
        in_run = !allowed;
    }
    // The original provider trims one dash, and fails on any name where that makes a difference.
    fit(name.trim_end_matches('-'))
}

/// Returns the name of a machine set's affinity group. `flavour` is `Pro` or `Anti`.
pub fn affinity_group(
    cluster: &str,
    cluster_uid: &str,
    flavour: &str,
    owner: &str,
    domain: &str,
) -> String {
    fit(&format!(
        "{cluster}-{cluster_uid}-{flavour}Affinity-{owner}-{domain}"
    ))
}

pub fn cluster_tag(cloudstack_cluster_uid: &str) -> String {
    format!("{CLUSTER_TAG_PREFIX}{cloudstack_cluster_uid}")
}

/// Appends a hash of `seed` to an ASCII name, and keeps the result short enough for an object.
pub fn qualified(name: &str, seed: &str) -> String {
    let stem = &name[..name.len().min(MAX_NAME_LENGTH - 9)];
    format!("{}-{}", stem.trim_end_matches('.'), &digest(seed)[..8])
}

fn fit(name: &str) -> String {
    if name.len() > MAX_NAME_LENGTH {
        qualified(name, name)
    } else {
        name.to_owned()
    }
}

pub fn digest(text: &str) -> String {
    hex::encode(Md5::digest(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_domain_is_named_by_its_hash() {
        let name = failure_domain("fd1", "demo");
        assert_eq!(name, "6ad6ac47eed7ba4196ff18581fb3066f");
    }

    #[test]
    fn a_network_name_becomes_an_object_name() {
        for (network, name) in [
            ("Net1", "demo-net1"),
            ("My  Net_(é)", "demo-my-net"),
            ("a - b", "demo-a---b"),
            ("net-?", "demo-net"),
            ("网络", "demo"),
        ] {
            assert_eq!(isolated_network("demo", network), name);
        }
    }

    #[test]
    fn names_that_are_too_long_stay_distinct() {
        let [one, two] = ["1", "2"].map(|end| isolated_network("c", &("n".repeat(255) + end)));
        assert_eq!((one.len(), two.len()), (253, 253));
        assert_ne!(one, two);
    }
}
