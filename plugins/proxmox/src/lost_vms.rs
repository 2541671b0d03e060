//! Notices with one list which of a cluster's VMs may be gone, and wakes their machines.
//!
//! The list lags and hides guests, so it proves nothing. The cluster gets an annotation for each
//! such VM, and the machine, which reads only its own, looks for itself.

use capwasm_sdk::kube::{Api, Object, Operator, escape_key};
use capwasm_sdk::{Result, pass};

use crate::api::Proxmox;
use crate::kinds::{ProxmoxCluster, Version};
use crate::{locations, settings};

/// The annotation's key, up to the VM's ID.
const PREFIX: &str = "proxmox.capwasm.cluster.x-k8s.io/vm-";

pub fn annotate(cluster: &mut Object<ProxmoxCluster>, api: &Proxmox) -> Result<()> {
    let states = ["ready".into(), "notfound".into()];
    let machines = locations::machines(cluster)
        .where_field("status.vmStatus", Operator::In, &states)
        .not_deleting()
        .fields(["spec.virtualMachineID"])
        .list()?;
    let mut guests = Vec::new();
    if !machines.is_empty() {
        pass::requeue_after(settings::poll_period()?);
        guests = api.guests()?;
    }
    let annotations = &mut cluster.metadata.annotations;
    annotations.retain(|key, _| !key.starts_with(PREFIX));
    for machine in machines {
        let id = machine.spec.vm_id().unwrap_or_default();
        let finding = match guests.iter().find(|guest| guest.vmid == id) {
            None => "not listed",
            Some(guest) if guest.name.is_empty() || guest.name == machine.metadata.name => continue,
            Some(_) => "listed under another name",
        };
        annotations.insert(format!("{PREFIX}{id}"), finding.to_owned());
    }
    Ok(())
}

/// Gives the machine another pass when the cluster's finding about this VM changes.
pub fn subscribe(cluster: &Object<ProxmoxCluster>, id: u64) -> Result<()> {
    let key = escape_key(&format!("{PREFIX}{id}"));
    let clusters = Api::untyped(Version::of(cluster).clusters());
    let clusters = clusters.fields([format!("metadata.annotations.{key}")]);
    clusters.get(&cluster.metadata.name).map(drop)
}
