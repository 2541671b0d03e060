//! Names that match the original provider's, so that either can take over from the other.

use md5::{Digest, Md5};
use regex_lite::Regex;

/// The label on a CloudStackMachine that holds the name of its CloudStackFailureDomain.
pub const DOMAIN_LABEL: &str = "cloudstackfailuredomain.infrastructure.cluster.x-k8s.io/name";
pub const GROUP_FINALIZER: &str = "affinitygroup.infrastructure.cluster.x-k8s.io";
pub const MIRROR_CLUSTER_FINALIZER: &str = "ckscluster.infrastructure.cluster.x-k8s.io";
pub const MIRROR_MACHINE_FINALIZER: &str = "cksMachine.infrastructure.cluster.x-k8s.io";
pub const PROVIDER_ID_PREFIX: &str = "cloudstack:///";
pub const CREATED_TAG: &str = "created_by_CAPC";
pub const CLUSTER_TAG_PREFIX: &str = "CAPC_cluster_";

const MAX_NAME_LENGTH: usize = 253;

pub fn failure_domain(name: &str, cluster: &str) -> String {
    digest(&format!("{name}{cluster}"))
}

pub fn isolated_network(cloudstack_cluster: &str, network: &str) -> String {
    let forbidden = Regex::new("[^a-z0-9-]+").expect("the pattern is valid");
    let name = format!("{cloudstack_cluster}-{network}").to_lowercase();
    // The original provider trims one dash, and fails on any name where that makes a difference.
    fit(forbidden.replace_all(&name, "-").trim_end_matches('-'))
}

pub fn cluster_tag(cloudstack_cluster_uid: &str) -> String {
    format!("{CLUSTER_TAG_PREFIX}{cloudstack_cluster_uid}")
}

/// Appends a hash of `seed` to an ASCII name, and keeps the result short enough for an object.
pub fn qualified(name: &str, seed: &str) -> String {
    let stem = &name[..name.len().min(MAX_NAME_LENGTH - 9)];
    format!("{}-{}", stem.trim_end_matches('.'), &digest(seed)[..8])
}

/// Shortens a name that is too long for an object.
pub fn fit(name: &str) -> String {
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
