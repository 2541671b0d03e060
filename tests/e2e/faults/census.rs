//! The state of the cluster and the backends, without what differs from run to run.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sim::{Call, Outcome};
use capwasm_testbed::{
    Audit, Fleet, Kind, Object,
    cloudstack::{AFFINITY_GROUP, CS_MACHINE},
    kinds,
    standin::{
        byoh::{BYO_HOST, MACHINE_NAME},
        metal::BINDING,
    },
};
use futures::future::join_all;
use serde_json::Value;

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
pub struct Census(BTreeMap<String, usize>);

impl Census {
    pub fn of(fleet: &Fleet, objects: &[Object]) -> Self {
        let mut census = Self::default();
        for object in objects {
            let mut json = object.json.clone();
            json["metadata"]["managedFields"].take();
            // Only a host that has never been used lacks what its agent says of the last machine.
            if object.kind == BYO_HOST && object.label(MACHINE_NAME).is_none() {
                json["status"]["conditions"].take();
            }
            // A group names the machine that made it, if the churn has spared that.
            if object.kind == AFFINITY_GROUP
                && let Some(owners) = json["metadata"]["ownerReferences"].as_array_mut()
            {
                owners.retain(|owner| owner["kind"] != CS_MACHINE.kind);
            }
            census.count(object.kind.kind, "", &json);
        }
        let (cloud, pve) = (
            fleet.clouds.cloud.cloud(),
            fleet.clouds.pve.datacenter().holdings(),
        );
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
            ("CloudStack affinity groups", cloud.groups.len()),
            ("CloudStack tags", cloud.tags.len()),
            ("Proxmox VMs", pve.guests.len()),
            ("Proxmox ISOs", pve.isos.len()),
        ];
        census.0.extend(held.map(|(what, n)| (what.into(), n)));
        census
    }

    /// The error has a line for each difference.
    pub fn equals(&self, expected: &Self) -> Result<(), String> {
        let facts = BTreeSet::from_iter(self.0.keys().chain(expected.0.keys()));
        let lines = Vec::from_iter(facts.into_iter().filter_map(|fact| {
            let [now, then] = [self, expected].map(|census| census.0.get(fact).unwrap_or(&0));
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

/// Every custom resource but the plugins' status, and the tenant's Secrets.
pub async fn objects(fleet: &Fleet) -> Vec<Object> {
    let api = &fleet.bed.api;
    let crds = api.list(kinds::CRD).await;
    let kinds = crds.iter().map(Kind::defined_by).chain([kinds::SECRET]);
    let lists = join_all(kinds.map(|kind| api.list(kind))).await;
    let mut objects = lists.concat();
    objects.retain(|object| ["", api.namespace()].contains(&object.namespace()));
    objects
}

/// A second VM, server or host counts even if it was given back before the end.
pub fn assert_nothing_was_taken_twice(fleet: &Fleet, audit: &Audit) {
    let made = |calls: Vec<Call>| {
        let done = calls
            .into_iter()
            .filter(|call| call.outcome == Outcome::Done);
        Vec::from_iter(done.map(|call| call.params["name"].clone()))
    };
    let (mut bound, mut claimed) = (Vec::new(), BTreeSet::new());
    for write in audit.writes() {
        let text = |pointer: &Value| pointer.as_str().map(String::from);
        if write.concerns(BINDING) && write.code == Some(201) {
            bound.extend(text(&write.body["spec"]["metalMachineRef"]["name"]));
        } else if write.concerns(BYO_HOST) && write.code == Some(200) {
            let machine = text(&write.body["metadata"]["labels"][MACHINE_NAME]);
            claimed.extend(machine.map(|machine| (machine, write.name)));
        }
    }
    let claimed = Vec::from_iter(claimed.into_iter().map(|(machine, _host)| machine));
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
        if let Some(pair) = machines.windows(2).find(|pair| pair[0] == pair[1]) {
            panic!("{} got {what} twice", pair[0]);
        }
    }
}
