//! Destroys the VM of a deleted machine, after proving that the machine owns it.

use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::{self, Level, event};

use super::{boot, edit, instance, ownership};
use crate::cloud::response_types::{Vm, Volume};
use crate::cloud::{Call, Cloud, Role, failure};
use crate::jobs::{self, Last};
use crate::kinds::MachineSpec;
use crate::{account_check, cluster_objects, mark};

const EXPUNGE: &str = "destroy and expunge the VM";
const DESTROY: &str = "destroy the VM";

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
    if let Some(vm) = ownership::recorded(id, machine, &cloud)?.filter(|vm| !vm.is_destroyed()) {
        return destroy(spec, &vm, &cloud, &last);
    }
    if !last.succeeded(EXPUNGE) && !last.succeeded(DESTROY) {
        account_check::confirm(machine, &cloud)?;
        instance::confirm_gone(id, &cloud)?;
    }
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

fn destroy(spec: &MachineSpec, vm: &Vm, cloud: &Cloud, last: &Last) -> Result<Progress<Gone>> {
    let mut call = Call::new("destroyVirtualMachine").with("id", &vm.id);
    if spec.disk_offering.reference.is_given() {
        let volumes = cloud.volumes_of(&vm.id)?;
        if volumes.is_empty() && vm.is_running() {
            let message = "CloudStack lists no volume of a VM that runs";
            return Err(Error::new(failure::INVALID_RESPONSE, message));
        }
        call = call.with_non_empty("volumeids", own_disk(&volumes).unwrap_or_default());
    }
    // Newer servers also check the user's role, which no call reveals beforehand.
    let was_refused = last.of(DESTROY).is_some_and(|it| !it.expired)
        || last
            .failure(EXPUNGE)
            .is_some_and(|it| forbids_expunging(&it));
    if !was_refused && may_expunge(cloud)? {
        match jobs::start_repeatable(cloud, EXPUNGE, &call.clone().with("expunge", true)) {
            Err(error) if forbids_expunging(&error) => {}
            result => return result,
        }
    }
    jobs::start_repeatable(cloud, DESTROY, &call)
}

fn forbids_expunging(error: &Error) -> bool {
    // The step's own name is in the message too.
    let message = error.to_string().replace(EXPUNGE, "").to_lowercase();
    message.contains("expung") && (error.status() == Some(530) || failure::is_refusal(error))
}

fn may_expunge(cloud: &Cloud) -> Result<bool> {
    if cloud.identity.secret_role != Role::User {
        return Ok(true);
    }
    let reply = cloud.session.read(&Call::new("listCapabilities"))?;
    Ok(reply["capability"]["allowuserexpungerecovervm"] == true)
}

/// Returns the ID of the data disk that was deployed with the VM, which is `DATA-7` if the root
/// disk is `ROOT-7`. Other disks were attached later, perhaps by a CSI driver with the same
/// offering.
fn own_disk(volumes: &[Volume]) -> Option<&str> {
    let root = volumes.iter().find(|volume| volume.r#type == "ROOT")?;
    let number = root.name.strip_prefix("ROOT-")?;
    let disk = volumes.iter().find(|volume| {
        let rest = volume.name.strip_prefix("DATA-").unwrap_or_default();
        volume.r#type == "DATADISK" && rest.split('-').next() == Some(number)
    });
    disk.map(|disk| &*disk.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_disk_that_was_deployed_with_the_vm_is_its_own() {
        let volume = |name: &str, type_: &str| -> Volume {
            let fields =
                serde_json::json!({"id": name.to_lowercase(), "name": name, "type": type_});
            serde_json::from_value(fields).unwrap()
        };
        let mut volumes = Vec::from(["pvc-7", "DATA-70"].map(|name| volume(name, "DATADISK")));
        volumes.push(volume("ROOT-7", "ROOT"));
        assert_eq!(own_disk(&volumes), None);
        volumes.push(volume("DATA-7", "DATADISK"));
        assert_eq!(own_disk(&volumes), Some("data-7"));
    }
}
