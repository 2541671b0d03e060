//! Decides whether the plugin runs for a subject, and in which phase.

use serde_json::Value;

use super::controller_spec::{ControllerSpec, Gate, Role};
use super::metadata::{DELETE_FOR_MOVE, MANAGED_BY, PAUSED, WATCH_FILTER, core_owner};
use super::outcome::Cause;
use crate::kube::metadata::{finalizers, has_finalizer, is_annotated, is_terminating, label};
use crate::kube::names::CLUSTER_NAME_LABEL;

/// The Machine and Cluster of a subject, where they exist, with the fields below.
#[derive(Debug, Default)]
pub struct CoreObjects {
    pub machine: Option<Value>,
    pub cluster: Option<Value>,
}

pub const MACHINE_FIELDS: [&str; 2] = [
    r"metadata.labels.cluster\.x-k8s\.io/cluster-name",
    "spec.bootstrap.dataSecretName",
];

pub const CLUSTER_FIELDS: [&str; 2] = [
    "spec.paused",
    "status.initialization.infrastructureProvisioned",
];

#[derive(Debug, PartialEq, Eq)]
pub enum GateDecision {
    Paused,
    Delete,
    /// No Machine or Cluster owns the subject yet.
    Unowned(Cause),
    Closed(Cause),
    Open,
}

/// Why the controller must leave the subject alone, as far as the subject itself shows.
pub fn why_ignored(
    spec: &ControllerSpec,
    subject: &Value,
    watch_filter: Option<&str>,
) -> Option<Cause> {
    let released = |finalizer| is_terminating(subject) && !has_finalizer(subject, finalizer);
    let because = |reason, message: String| Some(Cause::new(reason, message));
    let annotated = |reason, key| because(reason, format!("it has the annotation {key}"));
    match watch_filter {
        Some(wanted) if label(subject, WATCH_FILTER) != Some(wanted) => {
            let message = format!("its label {WATCH_FILTER} is not {wanted}");
            because("WatchFilter", message)
        }
        _ if spec.role == Role::InfraCluster && is_annotated(subject, MANAGED_BY) => {
            annotated("ManagedElsewhere", MANAGED_BY)
        }
        _ if is_annotated(subject, DELETE_FOR_MOVE) => annotated("Moved", DELETE_FOR_MOVE),
        _ if spec.finalizer.as_deref().is_some_and(released) => {
            let others = Value::from(finalizers(subject));
            let message = format!("its deletion waits for the finalizers {others}");
            because("Released", message)
        }
        _ => None,
    }
}

pub fn cluster_name<'a>(
    role: Role,
    subject: &'a Value,
    machine: Option<&'a Value>,
) -> Option<&'a str> {
    let by_role = match role {
        Role::InfraCluster => core_owner(subject, "Cluster"),
        Role::InfraMachine => machine.and_then(|machine| label(machine, CLUSTER_NAME_LABEL)),
        Role::Plain => None,
    };
    let name = by_role.or_else(|| label(subject, CLUSTER_NAME_LABEL));
    name.filter(|name| !name.is_empty())
}

/// Checks the gates. A pause comes before a deletion, and a deletion skips all other gates.
pub fn evaluate(
    spec: &ControllerSpec,
    subject: &Value,
    core_objects: &CoreObjects,
) -> GateDecision {
    let machine = core_objects.machine.as_ref();
    let cluster = core_objects.cluster.as_ref();
    if is_annotated(subject, PAUSED) || cluster.is_some_and(|c| c["spec"]["paused"] == true) {
        return GateDecision::Paused;
    }
    if is_terminating(subject) {
        return GateDecision::Delete;
    }
    let missing_owner = match spec.role {
        Role::InfraMachine if machine.is_none() => Some("Machine"),
        Role::InfraCluster if core_owner(subject, "Cluster").is_none() => Some("Cluster"),
        _ => None,
    };
    if let Some(kind) = missing_owner {
        let message =
            format!("no {kind} owns this yet; check that one names it in infrastructureRef");
        return GateDecision::Unowned(Cause::new("WaitingForOwner", message));
    }

    let closed = |reason, message: String| GateDecision::Closed(Cause::new(reason, message));
    let name = cluster_name(spec.role, subject, machine);
    let needs_infrastructure = spec.waits_for(Gate::ClusterInfrastructure);
    if cluster.is_none() && (spec.waits_for(Gate::Cluster) || needs_infrastructure) {
        let message = match name {
            Some(name) => format!("Cluster {name} does not exist"),
            None => format!("the label {CLUSTER_NAME_LABEL} is missing"),
        };
        return closed("WaitingForCluster", message);
    }
    let provisioned =
        |c: &Value| c["status"]["initialization"]["infrastructureProvisioned"] == true;
    if needs_infrastructure && !cluster.is_some_and(provisioned) {
        let name = name.unwrap_or_default();
        let message = format!("the infrastructure of Cluster {name} is not provisioned yet");
        return closed("WaitingForClusterInfrastructure", message);
    }
    if spec.waits_for(Gate::BootstrapData) && machine.and_then(data_secret_name).is_none() {
        let message = "the Machine has no spec.bootstrap.dataSecretName yet; \
                       its bootstrap provider sets that";
        return closed("WaitingForBootstrapData", message.into());
    }
    GateDecision::Open
}

pub fn data_secret_name(machine: &Value) -> Option<&str> {
    let name = machine["spec"]["bootstrap"]["dataSecretName"].as_str();
    name.filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::capi::controller_spec::tests::controller;
    use crate::util::merge_patch;

    /// The result for a machine whose gates are all open, after `changes` to its objects.
    fn decision(spec: Value, changes: Value) -> String {
        let mut objects = json!({
            "subject": {"metadata": {}},
            "machine": {
                "metadata": {"labels": {CLUSTER_NAME_LABEL: "c"}},
                "spec": {"bootstrap": {"dataSecretName": "s"}},
            },
            "cluster": {"status": {"initialization": {"infrastructureProvisioned": true}}},
        });
        merge_patch::apply(&mut objects, &changes);
        let core_objects = CoreObjects {
            machine: objects.get("machine").cloned(),
            cluster: objects.get("cluster").cloned(),
        };
        match evaluate(&controller(spec), &objects["subject"], &core_objects) {
            GateDecision::Unowned(cause) | GateDecision::Closed(cause) => cause.reason,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_machine_waits_at_each_gate_but_deletion_skips_the_gates() {
        let deleting = json!({"metadata": {"deletionTimestamp": "now"}});
        let paused = json!({"spec": {"paused": true}});
        let annotated = json!({"metadata": {"annotations": {PAUSED: ""}}});
        let unprovisioned = json!({"cluster": {"status": null}});
        let without_data = json!({"machine": {"spec": null}});
        let orphaned = json!({"subject": deleting, "machine": null, "cluster": null});
        for (changes, expected) in [
            (json!({}), "Open"),
            (json!({"machine": null}), "WaitingForOwner"),
            (json!({"cluster": null}), "WaitingForCluster"),
            (unprovisioned, "WaitingForClusterInfrastructure"),
            (without_data, "WaitingForBootstrapData"),
            (json!({"cluster": paused}), "Paused"),
            (json!({"subject": annotated}), "Paused"),
            (json!({"subject": deleting, "cluster": paused}), "Paused"),
            (orphaned, "Delete"),
        ] {
            assert_eq!(decision(json!({}), changes.clone()), expected, "{changes}");
        }
    }

    #[test]
    fn gates_can_be_waived_but_not_the_owner_or_cluster_of_a_machine() {
        let early = json!({"cluster": {"status": null}, "machine": {"spec": null}});
        assert_eq!(decision(json!({"gates": []}), early), "Open");
        let without_cluster = |spec| decision(spec, json!({"cluster": null}));
        assert_eq!(without_cluster(json!({"gates": []})), "WaitingForCluster");
        assert_eq!(without_cluster(json!({"role": "plain"})), "Open");
    }
}
