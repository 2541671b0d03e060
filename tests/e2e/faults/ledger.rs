//! The machines that users have made and not deleted, and which must therefore live.

use std::collections::BTreeMap;

use capwasm_testbed::{
    Backend, Fleet, Kind, Role,
    standin::{
        byoh::{BYO_HOST, MACHINE_NAME, UNREGISTERING},
        metal::BINDING,
    },
};
use futures::future::join_all;
use parking_lot::Mutex;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub cluster: String,
    pub backend: Backend,
    pub role: Role,
}

#[derive(Default)]
pub struct Ledger {
    /// The oldest comes first.
    living: Mutex<Vec<Entry>>,
    extra_allowance_by_name: Mutex<BTreeMap<String, usize>>,
}

impl Ledger {
    pub fn add(&self, entry: Entry) {
        self.living.lock().push(entry);
    }

    pub fn living(&self) -> Vec<Entry> {
        self.living.lock().clone()
    }

    /// The oldest comes first.
    pub fn workers(&self, cluster: &str) -> Vec<String> {
        let living = self.living().into_iter();
        let workers = living.filter(|it| it.cluster == cluster && it.role == Role::Worker);
        workers.map(|worker| worker.name).collect()
    }

    /// The name of a cluster's first machine.
    pub fn control_plane(&self, cluster: &str) -> String {
        let first = self.living().into_iter().find(|it| it.cluster == cluster);
        first.expect("the cluster has machines").name
    }

    /// Starts the deletion of a Cluster or a Machine, whose machines must have lived until now.
    pub async fn delete(&self, fleet: &Fleet, kind: Kind, name: &str) {
        let is_deleted = |entry: &Entry| entry.name == name || entry.cluster == name;
        for entry in self.forget(is_deleted) {
            if let Err(harm) = check(fleet, &entry).await {
                panic!("{} was harmed before its deletion: {harm}", entry.name);
            }
        }
        fleet.bed.api.delete(kind, name).await;
    }

    /// Takes entries out, and returns them.
    pub fn forget(&self, is_chosen: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let mut living = self.living.lock();
        living.extract_if(.., |entry| is_chosen(entry)).collect()
    }

    pub async fn assert_all_live(&self, fleet: &Fleet) {
        join_all(self.living().into_iter().map(async |entry| {
            if let Err(harm) = check(fleet, &entry).await {
                // A user may have deleted it since.
                let should_live = self.living.lock().contains(&entry);
                assert!(!should_live, "{} was harmed: {harm}", entry.name);
            }
        }))
        .await;
    }

    /// Lets machines of this name get one more VM, server or host between them.
    pub fn allow_another(&self, name: &str) {
        let mut extra = self.extra_allowance_by_name.lock();
        *extra.entry(name.into()).or_default() += 1;
    }

    /// How many VMs, servers or hosts the machines of this name may get.
    pub fn allowance(&self, name: &str) -> usize {
        1 + self.extra_allowance_by_name.lock().get(name).unwrap_or(&0)
    }
}

/// Nobody is deleting its objects, and the backend still holds for it what its Machine names.
async fn check(fleet: &Fleet, entry: &Entry) -> Result<(), String> {
    let api = &fleet.bed.api;
    let name = entry.name.as_str();
    let live = async |kind: Kind, name: &str| match api.find(kind, name).await {
        Some(object) if !object.is_terminating() => Ok(object),
        _ => Err(format!("{} {name} is deleted", kind.kind)),
    };
    let machine = live(fleet.bed.flavour.shape.machine(), name).await?;
    live(entry.backend.machine(), name).await?;
    let provider_id = machine.text("/spec/providerID");
    let Some((_scheme, path)) = provider_id.split_once("://") else {
        return Ok(());
    };
    let id = path.trim_start_matches('/').split('/').next().unwrap();
    let is_held = match entry.backend {
        Backend::Metal => {
            let binding = live(BINDING, id).await?;
            let holder = &binding["spec"]["metalMachineRef"];
            holder["namespace"] == api.namespace() && holder["name"] == name
        }
        Backend::Byo => {
            let host = live(BYO_HOST, id).await?;
            host.label(MACHINE_NAME) == Some(&format!("{}.{name}", api.namespace()))
                && host.annotation(UNREGISTERING).is_none()
        }
        Backend::CloudStack => {
            let cloud = fleet.clouds.cloud.cloud();
            cloud.vm(id).is_some_and(|vm| !vm.is_destroyed())
        }
        Backend::Proxmox => {
            let guests = fleet.clouds.pve.datacenter().guests;
            guests.values().any(|guest| guest.uuid() == Some(id))
        }
    };
    is_held
        .then_some(())
        .ok_or(format!("it no longer has {provider_id}"))
}
