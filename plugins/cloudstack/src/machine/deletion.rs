//! Destroys the VM of a deleted machine, after proving that the machine owns it.

use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::{self, Level, event};

use super::{balancer, boot, data_disk, destruction, edit, instance, ownership};
use crate::cloud::Cloud;
use crate::cloud::lookup::same_name;
use crate::cloud::response_types::Volume;
use crate::kinds::MachineSpec;
use crate::{account_check, cluster_objects, jobs, mark, mirror};

/// Destroys the machine's VM, and returns `Gone` once CloudStack confirms that there is none. It
/// fails with the reason `NotOwner` if the only matching VM belongs to someone else.
pub fn delete(spec: &MachineSpec, machine: &Metadata) -> Result<Progress<Gone>> {
    let id = spec.vm_id();
    if id.is_empty() {
        return search(spec, machine);
    }
    boot::adopt_checker(id, machine)?;
    ownership::complete_ids(spec, machine)?;
    let domain = cluster_objects::domain(machine, &spec.failure_domain_name)?;
    let message = format!("Deleting CloudStack Machine {}", machine.name);
    event(Normal, "Deleting", &message);
    let cloud = Cloud::of(&domain)?.with_secret_keys();
    let last = ready!(jobs::follow(machine, id, &cloud)?);
    let vm = ownership::recorded(id, machine, &cloud)?;
    if let Some(vm) = vm.as_ref().filter(|vm| !vm.is_destroyed()) {
        if last.of(balancer::LEAVE).is_none() && !destruction::has_begun(&last) {
            ready!(balancer::leave(&vm.id, &domain, &cloud)?);
        }
        mirror::remove_vm(id, &cloud)?;
        let disk = data_disk::record(spec, vm, &cloud)?;
        return destruction::destroy(id, &disk, &cloud, &last);
    }
    if !destruction::has_succeeded(&last) {
        account_check::confirm(machine, &cloud)?;
        let volumes = instance::confirm_gone(id, &cloud)?;
        mirror::remove_vm(id, &cloud)?;
        // An ordinary user sees a destroyed VM only through its root disk, and so not its mark.
        let shows_own_vm = |disk: &Volume| {
            disk.vmstate == "Destroyed"
                && same_name(&disk.vmname, &machine.name)
                && !cloud.has_borrowed_keys
        };
        if vm.is_some_and(|vm| vm.state == "Destroyed") || volumes.iter().any(shows_own_vm) {
            ready!(destruction::expunge(id, "", &cloud, &last)?);
        }
    }
    ready!(data_disk::delete_if_left(machine, &cloud)?);
    Ok(Done(Gone))
}

/// Records a VM that was deployed but never recorded, or returns `Gone` if there is none. The host
/// still keeps the finalizer while an unanswered deployment may take effect.
fn search(spec: &MachineSpec, machine: &Metadata) -> Result<Progress<Gone>> {
    let has_asked = jobs::has_operation(machine);
    let domain = if has_asked {
        Some(cluster_objects::domain(machine, &spec.failure_domain_name)?)
    } else {
        cluster_objects::find_domain(machine, &spec.failure_domain_name)?
    };
    // Without a network, no VM can have been deployed.
    let Some(domain) = domain.filter(|it| has_asked || !it.spec.zone.network.id.is_empty()) else {
        return Ok(Done(Gone));
    };
    let found = Cloud::of(&domain).and_then(|cloud| ownership::recover(spec, machine, &cloud));
    let error = found.as_ref().err();
    if let Some(error) = error.filter(|error| !has_asked && error.reason() == "NotGranted") {
        warn_of_no_search(machine, error);
        return Ok(Done(Gone));
    }
    report_search(error.filter(|error| !mark::is_refusal(error)))?;
    if ready!(found?) {
        return jobs::look_again("the VM has been found");
    }
    Ok(Done(Gone))
}

/// Warns that a machine with no recorded VM has no grant to search for one. Such a machine has a VM
/// only if it was restored from a backup.
fn warn_of_no_search(machine: &Metadata, error: &Error) {
    let message = format!(
        "CloudStack was not searched for a VM with the machine's mark: {error}; if the machine \
         was restored from a backup, look for a VM called {}",
        machine.name
    );
    // Also log it, because a namespace that is being deleted accepts no events.
    runtime::log(Level::Warn, &message);
    event(Warning, "VMNotSearchedFor", &message);
}

fn report_search(error: Option<&Error>) -> Result<()> {
    edit(|machine| {
        if let Some(error) = error {
            "Failure".clone_into(&mut machine.status.status);
            machine.status.reason = Some(format!(
                "cannot tell whether the VM exists: {error}. If you are sure that it does not, \
                 remove this object's finalizer"
            ));
            let name = &machine.metadata.name;
            let message = format!("Deleting CloudStack Machine {name} instanceID not found");
            event(Warning, "Deleting", &message);
        } else if machine.status.reason.take().is_some() {
            machine.status.status.clear();
        }
        Ok(())
    })
}
