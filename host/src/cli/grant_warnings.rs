//! Warns of grants that give a plugin more power than they seem to.

use crate::kube::Side;
use crate::sandbox::grants::Action;
use crate::sandbox::{Grants, Verb};

/// Groups, resources, and what writing them can gain.
const POWERFUL: [(&str, &[&str], &str); 8] = [
    ("", &["secrets"], "can mint bootstrap tokens"),
    (
        "certificates.k8s.io",
        &["certificatesigningrequests/approval"],
        "can mint client certificates",
    ),
    ("", CORE_WORKLOADS, RUNS_PODS),
    ("apps", APPS_WORKLOADS, RUNS_PODS),
    ("batch", &["jobs", "cronjobs"], RUNS_PODS),
    (
        "admissionregistration.k8s.io",
        &[
            "mutatingwebhookconfigurations",
            "validatingwebhookconfigurations",
        ],
        "can intercept every write, credentials included",
    ),
    (
        "admissionregistration.k8s.io",
        &[
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        ],
        "can have the writes of others refused",
    ),
    (
        "apiregistration.k8s.io",
        &["apiservices"],
        "can intercept requests",
    ),
];
const CORE_WORKLOADS: &[&str] = &["pods", "pods/ephemeralcontainers", "replicationcontrollers"];
const APPS_WORKLOADS: &[&str] = &["deployments", "daemonsets", "statefulsets", "replicasets"];
const RUNS_PODS: &str = "can run Pods with any service account's credentials";

/// Returns what a reviewer should know before approving `grants`.
pub fn warnings(grants: &Grants) -> Vec<String> {
    let mut warnings = Vec::new();
    for (side, cluster) in [
        (Side::Management, "management"),
        (Side::Workload, "workload"),
    ] {
        for (group, resources, power) in POWERFUL {
            let is_writable = |resource: &&&str| {
                [Verb::Create, Verb::Patch].into_iter().any(|verb| {
                    let action = Action::new(side, verb, group, resource);
                    grants.rules_for(action).next().is_some()
                })
            };
            if let Some(resource) = resources.iter().find(is_writable) {
                let warning = format!("writing {resource} in the {cluster} cluster {power}");
                warnings.push(warning);
            }
        }
    }
    if grants.bootstrap_data {
        warnings.push("the bootstrap data of a control plane holds its cluster's CA keys".into());
    }
    if !grants.readers.is_empty() {
        let users = grants.readers.join(" and ");
        warnings.push(format!(
            "it can let {users} read the Secrets that it may read"
        ));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::yaml;

    #[test]
    fn powerful_grants_are_pointed_out_also_behind_a_wildcard() {
        let of = |rule| warnings(&yaml::read(&format!("management: [{{{rule}}}]")).unwrap());
        assert!(of("apiGroups: [''], resources: [secrets], verbs: [get]").is_empty());
        let minting = of("apiGroups: [''], resources: [secrets], verbs: [create]");
        assert!(minting[0].contains("bootstrap tokens"));
        let running = of("apiGroups: [apps], resources: ['*'], verbs: [patch]");
        assert!(running[0].contains("run Pods"));
    }
}
