//! The provider of CloudStackMachines, which picks a failure domain, deploys one VM, and destroys
//! that VM when the machine is deleted.

mod affinity;
mod balancer;
mod boot;
mod data_disk;
mod deletion;
mod deployment;
mod destruction;
pub mod instance;
mod networks;
mod ownership;
mod placement;
mod quota;
mod user_data;

use capwasm_sdk::Subject;
use capwasm_sdk::capi::{self, CONTROL_PLANE_LABEL, MACHINE};
use capwasm_sdk::kube::{Kind, Object, Resource};
use capwasm_sdk::prelude::*;

use self::placement::Placement;
use crate::cloud::failure;
use crate::kinds::{CloudStackMachine, MachineSpec};
use crate::{account_check, cluster_objects, mark, mirror, names, settings};

type Owner = Object<capi::Machine>;

/// A machine whose failure domain can be used.
struct PlacedMachine<'a> {
    spec: &'a MachineSpec,
    metadata: &'a Metadata,
    owner: Owner,
    placement: Placement,
}

impl PlacedMachine<'_> {
    fn is_control_plane(&self) -> bool {
        self.owner.metadata.labels.contains_key(CONTROL_PLANE_LABEL)
    }
}

impl MachineProvider for MachineSpec {
    fn kind() -> Kind {
        CloudStackMachine::KIND
    }

    fn provision(&self, machine: &Machine) -> Result<Progress<Instance>> {
        let metadata = machine.metadata();
        let owner = machine.owner()?;
        ownership::complete_ids(self, metadata)?;
        let placement = ready!(placement::resolve(self, metadata, &owner)?);
        let machine = PlacedMachine {
            spec: self,
            metadata,
            owner,
            placement,
        };
        let result = match self.vm_id() {
            "" => machine.deploy(),
            _ => machine.boot(),
        };
        if let Err(error) = &result {
            // A fix in CloudStack triggers no pass, and backoff alone grows long.
            pass::requeue_after(settings::long_period()?);
            if failure::is_unavailability(error) && edit(|it| Ok(it.status.ready))? {
                account_check::report_unavailable()?;
            }
        }
        result
    }

    fn delete(&self, machine: &DeletingMachine) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::poll_period()? * 2);
        let finalizer = names::MIRROR_MACHINE_FINALIZER;
        ready!(mirror::drop_finalizer(
            Self::kind(),
            machine.metadata(),
            finalizer
        )?);
        match deletion::delete(self, machine.metadata()) {
            Err(error) if mark::is_refusal(&error) => Ok(Done(Gone)),
            result => result,
        }
    }
}

/// Reaches the fields that the original provider's CRD prescribes. `edit` sees the machine as it is
/// stored, without the changes of an earlier call in this pass.
fn edit<R>(edit: impl FnOnce(&mut Subject<CloudStackMachine>) -> Result<R>) -> Result<R> {
    pass::edit(edit)
}

/// Makes the machine the controller of another object.
fn adopt(child: &mut Metadata) -> Result<()> {
    edit(|machine| {
        machine.adopt(child);
        Ok(())
    })
}

/// Deletes the Machine, so that its owner creates a replacement.
fn delete_machine<T>(owner: &Owner, reason: &str, message: String) -> Result<Progress<T>> {
    cluster_objects::delete(MACHINE, &owner.metadata)?;
    Ok(wait(reason).because(message))
}
