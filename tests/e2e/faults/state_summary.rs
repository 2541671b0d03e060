//! The state of the cluster and the backends, without what differs from run to run.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sim::{Call, Outcome};
use capwasm_testbed::{
    Api, Audit, Fleet, Kind, Object,
    cloudstack::{AFFINITY_GROUP, CS_MACHINE},
    kinds,
    standin::{
        byoh::{BYO_HOST, INSTALLER_CONFIG, MACHINE_NAME},
        capi::CLUSTER_NAME,
        metal::{BINDING, SERVER},
    },
};
use futures::future::join_all;
use serde_json::Value;

use super::ledger::Ledger;

/// The fields whose text is a state, and no name, address or time.
const STATES: [&str; 7] = [
    "finalizers",
    "instanceState",
    "kind",
    "phase",
    "reason",
    "status",
    "vmStatus",
];

/// How many objects have each field, label, annotation, finalizer, owner and
/// condition, and how many of each thing the backends hold.
#[derive(Default, PartialEq)]
pub struct StateSummary(BTreeMap<String, usize>);

impl StateSummary {
    pub fn of(fleet: &Fleet, objects: &[Object]) -> Self {
        let mut state_summary = Self::default();
        let mut clusters_with_group = BTreeSet::new();
        let mut extra_groups = 0;
        for object in objects {
            // A group is named after UIDs, so a restore that renews them leads to a second one.
            if object.kind == AFFINITY_GROUP
                && !clusters_with_group.insert(object.label(CLUSTER_NAME))
            {
                extra_groups += 1;
                continue;
            }
            state_summary.count(object.kind.kind, "", &comparable(object));
        }
        let cloud = fleet.clouds.cloud.cloud();
        let pve = fleet.clouds.pve.datacenter().holdings();
        let cloud = cloud.holdings();
        let members = cloud.balancer_rules.iter().map(|rule| rule.members.len());
        let held = [
            ("CloudStack VMs", cloud.vms.len()),
            ("CloudStack volumes", cloud.volumes.len()),
            ("CloudStack networks", cloud.networks.len()),
            ("CloudStack addresses", cloud.addresses.len()),
            ("CloudStack balancer rules", cloud.balancer_rules.len()),
            ("CloudStack balanced VMs", members.sum()),
            ("CloudStack firewall rules", cloud.firewall_rules.len()),
            (
                "CloudStack affinity groups",
                cloud.groups.len().saturating_sub(extra_groups),
            ),
            ("CloudStack tags", cloud.tags.len()),
            ("Proxmox VMs", pve.guests.len()),
            ("Proxmox ISOs", pve.isos.len()),
        ];
        state_summary
            .0
            .extend(held.map(|(what, n)| (what.into(), n)));
        state_summary
    }

    /// The error has a line for each difference.
    pub fn equals(&self, expected: &Self) -> Result<(), String> {
        let facts = BTreeSet::from_iter(self.0.keys().chain(expected.0.keys()));
        let lines = Vec::from_iter(facts.into_iter().filter_map(|fact| {
            let [now, then] =
                [self, expected].map(|state_summary| state_summary.0.get(fact).unwrap_or(&0));
            (now != then).then(|| format!("{fact}: {now}, and not {then}"))
        }));
        lines.is_empty().then_some(()).ok_or(lines.join("\n"))
    }

    fn count(&mut self, path: &str, field: &str, value: &Value) {
        let fact = match value {
            // A flag that was never set and one that was cleared mean the same.
            Value::Null | Value::Bool(false) => return,
            Value::Object(fields) => {
                let tag = fields.get("type").and_then(Value::as_str);
                let path = tag.map_or(path.into(), |tag| format!("{path}[{tag}]"));
                for (field, value) in fields {
                    self.count(&format!("{path}/{field}"), field, value);
                }
                return;
            }
            Value::Array(items) => {
                return items.iter().for_each(|item| self.count(path, field, item));
            }
            _ if STATES.contains(&field) => format!("{path} = {value}"),
            _ => path.into(),
        };
        *self.0.entry(fact).or_default() += 1;
    }
}

/// An object without what its history may change.
fn comparable(object: &Object) -> Value {
    let mut json = object.json.clone();
    json["metadata"]["managedFields"].take();
    // Only a host that has never been used lacks what its agent says of the last machine.
    if object.kind == BYO_HOST && object.label(MACHINE_NAME).is_none() {
        json["status"]["conditions"].take();
    }
    // The plugin says so when it has written a condition in the agent's place.
    if object.kind == BYO_HOST
        && let Some(conditions) = json["status"]["conditions"].as_array_mut()
    {
        for condition in conditions {
            condition["reason"].take();
            condition["message"].take();
        }
    }
    // A group names the machine that made it, if the churn has spared that.
    if object.kind == AFFINITY_GROUP
        && let Some(owners) = json["metadata"]["ownerReferences"].as_array_mut()
    {
        owners.retain(|owner| owner["kind"] != CS_MACHINE.kind);
    }
    // A restore loses these, and nothing needs them again before the next machine.
    if object.kind == INSTALLER_CONFIG {
        json["status"].take();
    } else if object.kind == SERVER {
        json["status"]["power"].take();
        json["status"]["ready"].take();
    }
    json
}

/// Every custom resource but the plugins' status, and the tenant's Secrets.
pub async fn objects(fleet: &Fleet) -> Vec<Object> {
    let api = &fleet.bed.api;
    objects_in(api, &["", api.namespace()]).await
}

/// The custom resources and Secrets in these namespaces. The empty one is for cluster-scoped kinds.
pub async fn objects_in(api: &Api, namespaces: &[&str]) -> Vec<Object> {
    let crds = api.list(kinds::CRD).await;
    let kinds = crds.iter().map(Kind::defined_by).chain([kinds::SECRET]);
    let lists = join_all(kinds.map(|kind| api.list(kind))).await;
    let mut objects = lists.concat();
    objects.retain(|object| namespaces.contains(&object.namespace()));
    objects
}

/// A second VM, server or host counts even if it was given back before the end.
pub fn assert_nothing_was_taken_twice(fleet: &Fleet, audit: &Audit, ledger: &Ledger) {
    let made = |calls: Vec<Call>| {
        let done = calls
            .into_iter()
            .filter(|call| call.outcome == Outcome::Done);
        Vec::from_iter(done.map(|call| call.params["name"].clone()))
    };
    let mut bound = Vec::new();
    let mut claimed = BTreeSet::new();
    for write in audit.writes() {
        let text = |pointer: &Value| pointer.as_str().map(String::from);
        if write.concerns(BINDING) && write.code == Some(201) {
            bound.extend(text(&write.body["spec"]["metalMachineRef"]["name"]));
        } else if write.concerns(BYO_HOST) && write.code == Some(200) {
            let machine = text(&write.body["metadata"]["labels"][MACHINE_NAME]);
            claimed.extend(machine.map(|machine| (machine, write.name)));
        }
    }
    let claimed = Vec::from_iter(claimed.into_iter().map(|(label, _host)| {
        let (_namespace, machine) = label.split_once('.').expect("a label is NAMESPACE.NAME");
        machine.to_owned()
    }));
    for (what, mut machines) in [
        ("a server", bound),
        ("a BYO host", claimed),
        (
            "a CloudStack VM",
            made(fleet.clouds.cloud.calls_to("deployVirtualMachine")),
        ),
        ("a Proxmox VM", made(fleet.clouds.pve.calls_to("clone"))),
    ] {
        assert!(!machines.is_empty(), "no machine was seen to get {what}");
        machines.sort();
        for times in machines.chunk_by(String::eq) {
            let name = &times[0];
            let times = times.len();
            assert!(
                times <= ledger.allowance(name),
                "{name} got {what} {times} times"
            );
        }
    }
}
