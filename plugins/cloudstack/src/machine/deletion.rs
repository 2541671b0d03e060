//! Destroys the VM of a deleted machine, after proving that the machine owns it.

use capwasm_sdk::kube::Object;
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::{self, Level, event};
use capwasm_sdk::{Code, Done, Error, Gone, Progress, Result, Subject, ready};

use super::{deployment, instance, ownership};
use crate::cloud::response_types::{Vm, Volume};
use crate::cloud::{Call, Cloud, Role, failure};
use crate::journal::{self, Journal};
use crate::kinds::{CloudStackMachine, FailureDomain};
use crate::{account_check, cluster_objects, mark};

const EXPUNGE: &str = "destroy and expunge the VM";
const DESTROY: &str = "destroy the VM";

/// Destroys the machine's VM, and returns `Gone` once CloudStack confirms that there is none. It
/// fails with the reason `NotOwner` if the only matching VM belongs to someone else.
pub fn destroy(machine: &mut Subject<CloudStackMachine>) -> Result<Progress<Gone>> {
    let domain_name = &machine.spec.failure_domain_name;
    let may_have_vm = !machine.spec.instance_id.is_empty() || journal::has_entry(machine);
    let domain = if may_have_vm {
        Some(cluster_objects::domain(&machine.metadata, domain_name)?)
    } else {
        cluster_objects::find_domain(&machine.metadata, domain_name)?
    };
    // Without a network, no VM can have been deployed.
    let Some(domain) = domain.filter(|it| may_have_vm || !it.spec.zone.network.id.is_empty())
    else {
        return Ok(Done(Gone));
    };
    if machine.spec.instance_id.is_empty() {
        let search = match search(machine, &domain) {
            Err(error) if !may_have_vm && error.code() == Some(Code::NotGranted) => {
                warn_of_no_search(machine, &error);
                return Ok(Done(Gone));
            }
            search => search,
        };
        let error = search.as_ref().err();
        report_search(machine, error.filter(|error| !mark::is_refusal(error)));
        if !ready!(search?) {
            return Ok(Done(Gone));
        }
    }

    let message = format!("Deleting CloudStack Machine {}", machine.metadata.name);
    event(Normal, "Deleting", &message);
    let cloud = Cloud::of(&domain)?.with_secret_keys();
    let journal = Journal::open(machine, &cloud)?;
    ready!(journal.wait_until_idle()?);
    if let Some(vm) = ownership::recorded(machine, &cloud)?.filter(|vm| !vm.is_destroyed()) {
        return request_destroy(machine, &vm, &cloud, &journal);
    }
    if !journal.succeeded(EXPUNGE) && !journal.succeeded(DESTROY) {
        account_check::confirm(&machine.metadata, &cloud)?;
        instance::confirm_gone(&machine.spec.instance_id, &cloud)?;
    }
    Ok(Done(Gone))
}

/// Looks for a VM that was deployed but never recorded, and returns whether it found one.
fn search(
    machine: &mut Subject<CloudStackMachine>,
    domain: &Object<FailureDomain>,
) -> Result<Progress<bool>> {
    let cloud = Cloud::of(domain)?;
    if let Some(vm) = ownership::search(machine, &domain.spec, &cloud)? {
        ownership::adopt(machine, &vm.id, &cloud)?;
        machine.save()?;
        return Ok(Done(true));
    }
    let journal = Journal::open(machine, &cloud)?;
    if journal.was_attempted(&deployment::step(machine)) {
        ready!(journal.wait_until_settled()?);
    }
    Ok(Done(false))
}

/// Warns that a machine with no recorded VM has no grant to search for one. Such a machine has a VM
/// only if it was restored from a backup.
fn warn_of_no_search(machine: &Object<CloudStackMachine>, error: &Error) {
    let message = format!(
        "CloudStack was not searched for a VM with the machine's mark: {error}; if the machine \
         was restored from a backup, look for a VM called {}",
        machine.metadata.name
    );
    // Also log it, because a namespace that is being deleted accepts no events.
    runtime::log(Level::Warn, &message);
    event(Warning, "VMNotSearchedFor", &message);
}

fn report_search(machine: &mut Subject<CloudStackMachine>, error: Option<&Error>) {
    let Some(error) = error else {
        if machine.status.reason.take().is_some() {
            machine.status.status.clear();
        }
        return;
    };
    "Failure".clone_into(&mut machine.status.status);
    machine.status.reason = Some(format!(
        "cannot tell whether the VM exists: {error}. If you are sure that it does not, \
         remove this object's finalizer"
    ));
    let name = &machine.metadata.name;
    let message = format!("Deleting CloudStack Machine {name} instanceID not found");
    event(Warning, "Deleting", &message);
}

fn request_destroy(
    machine: &mut Subject<CloudStackMachine>,
    vm: &Vm,
    cloud: &Cloud,
    journal: &Journal,
) -> Result<Progress<Gone>> {
    let mut call = Call::new("destroyVirtualMachine").with("id", &vm.id);
    if machine.spec.disk_offering.reference.is_given() {
        let volumes = cloud.volumes_of(&vm.id)?;
        if volumes.is_empty() && vm.is_running() {
            let message = "CloudStack lists no volume of a VM that runs";
            return Err(Error::new(failure::INVALID_RESPONSE, message));
        }
        call = call.with_non_empty("volumeids", own_disk(&volumes).unwrap_or_default());
    }
    // Newer servers also check the user's role, which no call reveals beforehand.
    let was_refused =
        journal.was_attempted(DESTROY) || journal.failure(EXPUNGE).is_some_and(forbids_expunging);
    if !was_refused && may_expunge(cloud)? {
        match journal.change(machine, EXPUNGE, &call.clone().with("expunge", true)) {
            Err(error) if forbids_expunging(&error) => {}
            result => return result,
        }
    }
    journal.change(machine, DESTROY, &call)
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
