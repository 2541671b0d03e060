//! The provider of ProxmoxMachines, which clones, configures and starts a VM, and destroys it when
//! the machine is deleted.
//!
//! Each pass follows the last operation, reads the VM and takes the first step that is still
//! missing. A step that starts an operation ends the pass.

// Each module imports only from those below it. The blank lines keep rustfmt from sorting them.
mod deletion;
mod provisioning;

mod preparation;

mod address_conflicts;
mod boot_checks;
mod cloning;
mod dhcp;
mod high_availability;
mod leftover_iso;

mod lookup;
mod placement;

mod iso_upload;
mod ownership;

mod addresses;
mod bootstrap_iso;
mod claims;
mod hardware;

mod agent;
mod drives;
mod migration;
mod nodes;

mod context;
mod operations;
mod reservations;
mod sources;
mod state;
mod tags;
mod template;

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::{
    DeletingMachine, Done, Error, Gone, Instance, MachineProvider, Progress, Result, pass,
};

use self::state::Machine;
use crate::kinds::{MachineSpec, ProxmoxMachine};
use crate::{report, settings};

impl MachineProvider for MachineSpec {
    fn kind() -> Kind {
        ProxmoxMachine::KIND
    }

    fn provision(&self, given: &capwasm_sdk::Machine) -> Result<Progress<Instance>> {
        Machine::edit(|machine| {
            let result = provisioning::provision(machine, given);
            if result.as_ref().is_err_and(may_be_fixed_in_proxmox) {
                // A fix in Proxmox triggers no pass, and backoff alone grows long.
                pass::requeue_after(settings::long_period()?);
            }
            report::machine(machine, result)
        })
    }

    fn delete(&self, _: &DeletingMachine) -> Result<Progress<Gone>> {
        Machine::edit(|machine| match deletion::destroy(machine) {
            Ok(Done(Gone)) => Ok(Done(Gone)),
            result => {
                pass::requeue_after(settings::long_period()?);
                let result = result.map_err(|error| error.with_reason("DeletionFailed"));
                report::machine(machine, result)
            }
        })
    }
}

fn may_be_fixed_in_proxmox(error: &Error) -> bool {
    let reasons = [
        ownership::NOT_OWNER,
        drives::UNSUITABLE,
        iso_upload::NO_STORAGE,
    ];
    error.status().is_some() || error.code().is_some() || reasons.contains(&error.reason())
}
