//! Copies a VM's state to its machine's status, and confirms that a missing VM is really gone.

use capwasm_sdk::{Done, Error, Progress, Result, runtime, time, wait};

use crate::cloud::lookup::same_name;
use crate::cloud::response_types::{Vm, Volume};
use crate::cloud::{Cloud, failure};
use crate::kinds::{Address, MachineStatus};

/// The value of `status.instanceState` for a VM that CloudStack no longer has.
const MISSING: &str = "Missing";

/// Fails if the VM's volumes show that it still exists, although it is not listed. Otherwise it
/// returns them, and only a destroyed VM has any.
pub fn confirm_gone(id: &str, cloud: &Cloud) -> Result<Vec<Volume>> {
    match cloud.volumes_of(id) {
        Ok(volumes) if volumes.iter().any(Volume::has_live_vm) => Err(contradiction()),
        // The server has forgotten the ID, or the user's role may not list volumes.
        Err(error) if matches!(error.status(), Some(431 | 432)) => Ok(Vec::new()),
        volumes => volumes,
    }
}

/// Fails if a root disk belongs to a VM of this name that CloudStack does not list.
pub fn confirm_none_named(name: &str, cloud: &Cloud) -> Result<()> {
    let query = cloud.in_zone::<Volume>().with("type", "ROOT");
    let volumes: Vec<Volume> = match cloud.all(query) {
        Err(error) if failure::is_not_allowed(&error) => Vec::new(),
        volumes => volumes?,
    };
    for volume in volumes {
        if volume.has_live_vm()
            && same_name(&volume.vmname, name)
            && cloud.get::<Vm>(&volume.virtualmachineid)?.is_none()
        {
            return Err(contradiction());
        }
    }
    Ok(())
}

fn contradiction() -> Error {
    let message = "CloudStack's list of VMs lacks one that its list of volumes shows in use";
    Error::new(failure::INVALID_RESPONSE, message)
}

pub fn is_recorded(status: &MachineStatus, vm: &Vm) -> bool {
    status.instance_state == vm.state && status.addresses == addresses(vm)
}

pub fn is_missing(status: &MachineStatus) -> bool {
    status.instance_state == MISSING
}

/// Writes the VM's state and addresses to the status, or that the VM is missing.
pub fn record(status: &mut MachineStatus, vm: Option<&Vm>) {
    if let Some(vm) = vm {
        status.addresses = addresses(vm);
        // The deployment sets this too, but a crash, a move or a restore loses it.
        if status.status.is_empty() {
            "Success".clone_into(&mut status.status);
        }
    }
    let state = vm.map_or(MISSING, |vm| &vm.state);
    if status.instance_state != state {
        state.clone_into(&mut status.instance_state);
        status.instance_state_last_updated = Some(time::format(runtime::now()));
    }
}

/// Waits unless the machine's status says that the VM is running.
pub fn running(id: &str, status: &MachineStatus) -> Progress {
    match &*status.instance_state {
        "Running" | "Migrating" => Done(()),
        MISSING | "Destroyed" | "Expunging" => wait("InstanceGone").because(format!(
            "VM {id} is gone; delete the Machine to have it replaced"
        )),
        state => wait("InstanceNotRunning").because(format!("Instance not ready, is {state}")),
    }
}

fn addresses(vm: &Vm) -> Vec<Address> {
    let ips = vm.nic.iter().filter_map(|nic| nic.ipaddress.clone());
    let address = |address| Address {
        type_: "InternalIP".to_owned(),
        address,
    };
    ips.filter(|ip| !ip.is_empty()).map(address).collect()
}
