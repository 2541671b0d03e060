//! Destroying a machine's VM, and no other.

use capwasm_sdk::kube::Object;
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::{self, Level, event};
use capwasm_sdk::{Code, Done, Error, Gone, Progress, Result, Subject, ready};

use super::{deployment, instance, ownership};
use crate::cloud::items::{Vm, Volume};
use crate::cloud::{Call, Cloud, Role, failure};
use crate::journal::{self, Journal};
use crate::kinds::{CloudStackMachine, FailureDomain};
use crate::{backend, family, mark};

const EXPUNGE: &str = "destroy and expunge the VM";
const DESTROY: &str = "destroy the VM";

/// Fails with the reason `NotOwner` if the only VM in question is another's.
pub fn destroy(machine: &mut Subject<CloudStackMachine>) -> Result<Progress<Gone>> {
    let domain_name = &machine.spec.failure_domain_name;
    let has_traces = !machine.spec.instance_id.is_empty() || journal::has_entry(machine);
    let domain = match has_traces {
        true => Some(family::domain(&machine.metadata, domain_name)?),
        false => family::find_domain(&machine.metadata, domain_name)?,
    };
    // Without a network, no VM can have been deployed.
    let Some(domain) = domain.filter(|it| has_traces || !it.spec.zone.network.id.is_empty()) else {
        return Ok(Done(Gone));
    };
    if machine.spec.instance_id.is_empty() {
        let search = match search(machine, &domain) {
            Err(error) if !has_traces && error.code() == Some(Code::NotGranted) => {
                warn_of_no_search(machine, &error);
                return Ok(Done(Gone));
            }
            search => search,
        };
        let error = search.as_ref().err();
        show_search(machine, error.filter(|error| !mark::is_refusal(error)));
        if !ready!(search?) {
            return Ok(Done(Gone));
        }
    }

    let message = format!("Deleting CloudStack Machine {}", machine.metadata.name);
    event(Normal, "Deleting", &message);
    let cloud = Cloud::of(&domain)?.with_secret_keys();
    let journal = Journal::open(machine, &cloud)?;
    ready!(journal.idle()?);
    if let Some(vm) = ownership::recorded(machine, &cloud)?.filter(|vm| !vm.is_destroyed()) {
        return order_destruction(machine, &vm, &cloud, &journal);
    }
    if !journal.succeeded(EXPUNGE) && !journal.succeeded(DESTROY) {
        backend::confirm(&machine.metadata, &cloud)?;
        instance::confirm_gone(&machine.spec.instance_id, &cloud)?;
    }
    Ok(Done(Gone))
}

/// Looks for a VM that a deployment left unrecorded, and says whether there is one.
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
    if journal.tried(&deployment::step(machine)) {
        ready!(journal.certain()?);
    }
    Ok(Done(false))
}

/// For a machine that knows of no VM, and may not ask. It has one only if it was restored.
fn warn_of_no_search(machine: &Object<CloudStackMachine>, error: &Error) {
    let message = format!(
        "CloudStack was not searched for a VM with the machine's mark: {error}; if the machine \
         was restored from a backup, look for a VM called {}",
        machine.metadata.name
    );
    // A namespace that is being deleted takes no events.
    runtime::log(Level::Warn, &message);
    event(Warning, "VMNotSearchedFor", &message);
}

fn show_search(machine: &mut Subject<CloudStackMachine>, error: Option<&Error>) {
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

fn order_destruction(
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
            return Err(Error::new(failure::FOREIGN_ANSWER, message));
        }
        call = call.with_any("volumeids", own_disk(&volumes).unwrap_or_default());
    }
    // Newer servers also ask the user's role, which nothing shows beforehand.
    let was_refused =
        journal.tried(DESTROY) || journal.failure(EXPUNGE).is_some_and(forbids_expunging);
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

/// The disk that was deployed with the VM is `DATA-7` if its root disk is `ROOT-7`. Any
/// other was attached later, by a CSI driver perhaps, and may have the same offering.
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
