//! The controller of ProxmoxMachines, which clones, configures and starts a VM, and destroys it
//! when the machine is deleted.
//!
//! Each pass reads the VM and takes the first step that is still missing. A step that starts a task
//! ends the pass.

mod addresses;
mod boot_checks;
mod bootstrap_iso;
mod claims;
mod cloning;
mod context;
mod deletion;
mod deletion_timeout;
mod hardware;
mod leftover_iso;
mod lookup;
mod ownership;
mod placement;
mod records;
mod reservations;
mod tasks;
mod template;

use capwasm_sdk::{
    Controller, Done, Error, Gone, Progress, Result, Subject, pass, poll, ready, wait,
};

use self::context::Context;
use self::lookup::Found;
use self::records::{CloneRecord, IsoRecord, Record};
use crate::api::Proxmox;
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::kinds::{ProxmoxMachine, Version};
use crate::{installation_check, names, report, settings};

type Machine = Subject<ProxmoxMachine>;

impl Controller for ProxmoxMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        let result = provision(machine);
        if result.as_ref().is_err_and(|error| {
            error.status().is_some()
                || error.code().is_some()
                || error.reason() == ownership::NOT_OWNER
        }) {
            // A fix in Proxmox triggers no pass, and backoff alone grows long.
            pass::requeue_after(settings::long_period()?);
        }
        report::machine(machine, result)
    }

    fn delete(machine: &mut Subject<Self>) -> Result<Progress<Gone>> {
        match deletion::destroy(machine) {
            Ok(Done(Gone)) => Ok(Done(Gone)),
            result => {
                pass::requeue_after(settings::long_period()?);
                report::machine(
                    machine,
                    result.map_err(|it| it.with_reason("DeletionFailed")),
                )
            }
        }
    }
}

/// Takes the next missing step: clone the VM, prepare it, start it, wait for it to boot, and remove
/// its ISO once the machine has joined its cluster.
fn provision(machine: &mut Machine) -> Result<Progress> {
    ownership::import_original_clone_status(machine)?;
    report::check_no_terminal_failure(machine)?;
    let context = ready!(Context::read(machine)?);
    let api = Credentials::of(&context.cluster).and_then(Proxmox::connect);
    let api = api.map_err(installation_check::unavailable)?;
    let is_confirmed = ownership::check_backend(machine, &context.cluster, &api)?;
    if !context.is_provisioned {
        "pending".clone_into(&mut machine.status.vm_status);
    }
    let awaited_task = machine.status.task_ref.clone();
    let finished = ready!(tasks::follow(machine, &api)?).and(awaited_task);
    let mut vm = ready!(find_or_clone(machine, &context, &api, is_confirmed)?);
    lookup::record(machine, &vm)?;

    let power = vm.power().map_err(installation_check::unavailable)?;
    if needs_seed(machine, &context, &vm, power) {
        if power != Power::Stopped {
            let message = format!("VM {} was started before it had its data; stop it", vm.id);
            return Ok(poll("StartedEarly", settings::poll_period()?).because(message));
        }
        ready!(prepare(machine, &context, &mut vm, finished.as_deref())?);
    } else if machine.field("status.addresses").is_none() || machine.status.ip_addresses.is_null() {
        let leases = ready!(claims::existing(machine, &context)?);
        addresses::publish(machine, &leases)?;
    } else {
        addresses::complete_converted(machine);
    }
    machine.status.bootstrap_data_provided = true;
    if CloneRecord::read(machine).is_some() {
        reservations::release(machine, &api)?;
    }
    CloneRecord::remove(machine);

    ready!(power_on(machine, &context, &vm, power)?);
    // The ISO is removed only after the checks have passed.
    if !context.is_provisioned && bootstrap_iso::is_attached(&vm) {
        ready!(boot_checks::wait_for_boot(machine, &vm)?);
    }
    "ready".clone_into(&mut machine.status.vm_status);
    if context.version == Version::V1Alpha2 {
        let zone = ProxmoxMachine::network(machine)?.zone;
        machine
            .metadata
            .labels
            .insert(names::ZONE_LABEL.to_owned(), zone);
    }
    pass::set_provider_id(&machine.spec.provider_id)?;
    pass::set_provisioned()?;
    bootstrap_iso::remove_once_joined(machine, &context, &mut vm)
}

/// Returns the machine's VM, or requests a clone if the machine has never had one. `is_confirmed`
/// says whether a record shows that the machine belongs on this installation.
fn find_or_clone<'a>(
    machine: &mut Machine,
    context: &Context,
    api: &'a Proxmox,
    is_confirmed: bool,
) -> Result<Progress<Vm<'a>>> {
    let had_vm = !machine.spec.provider_id.is_empty();
    let may_have_vm = ownership::may_have_vm(machine);
    let id = machine.spec.vm_id().unwrap_or_default();
    match lookup::find(machine, api).map_err(installation_check::unavailable)? {
        Found::Ours(vm) => return Ok(Done(vm)),
        Found::Unfinished => {
            let message = format!("VM {id} is locked while it is made or destroyed");
            return Ok(poll("Cloning", settings::poll_period()?).because(message));
        }
        Found::Hidden(error) if may_have_vm => return Err(installation_check::unavailable(error)),
        // A mark identifies the VM's owner on any installation.
        Found::Foreign(error, Some(vm))
            if ownership::has_provider_id(machine, &vm)
                || (!had_vm && !ownership::has_lost_race(machine, Some(&vm))) =>
        {
            return Err(not_owner_error(&error));
        }
        _ if may_have_vm && !is_confirmed => {
            return Err(installation_check::unconfirmed(
                api,
                &format!("the machine's VM {id}"),
            ));
        }
        Found::Foreign(error, _) if had_vm => return report_vm_lost(machine, id, &error),
        Found::OutsidePool(error) => return report_vm_lost(machine, id, &error),
        Found::Nothing if had_vm => {
            let message = format!("VM {id} is gone, and no other will be cloned");
            return report_vm_lost(machine, id, &Error::new("NotFound", message));
        }
        Found::Foreign(error, None) | Found::Hidden(error)
            if !ownership::has_lost_race(machine, None) =>
        {
            return Err(not_owner_error(&error));
        }
        Found::Foreign(..) | Found::Hidden(_) => {
            machine.spec.virtual_machine_id = None;
            machine.status.proxmox_node.clear();
            CloneRecord::remove(machine);
        }
        Found::Nothing => ready!(cloning::wait_for_earlier_request(machine)?),
    }
    if !is_confirmed {
        ownership::check_no_vm_is_missed(&context.cluster, api)?;
    }
    cloning::start(machine, context, api)
}

/// Returns the error for a machine that names a VM which it never owned.
fn not_owner_error(owner: &Error) -> Error {
    let message = format!(
        "{owner}; for a VM of its own, make this machine without virtualMachineID and providerID"
    );
    Error::new(ownership::NOT_OWNER, message)
}

/// Reports that the machine's VM no longer has its ID. The machine recovers if the VM is restored.
fn report_vm_lost<T>(machine: &mut Machine, id: u64, cause: &Error) -> Result<T> {
    "notfound".clone_into(&mut machine.status.vm_status);
    pass::requeue_after(settings::long_period()?);
    let iso = IsoRecord::read(machine).map(|record| {
        let iso = record.describe(id);
        format!("; the machine's ISO {iso} may still hold its keys")
    });
    let message = format!("{cause}{}", iso.unwrap_or_default());
    Err(Error::no_retry(cause.reason(), message))
}

/// Whether the VM still needs its ISO. A move or a restore loses the status, so this checks several
/// signs: a VM that has booted must not be prepared again.
fn needs_seed(machine: &Machine, context: &Context, vm: &Vm, power: Power) -> bool {
    let is_new = CloneRecord::read(machine).is_some();
    let has_run = power != Power::Stopped && (!is_new || bootstrap_iso::was_ejected(vm));
    let has_seed = machine.status.bootstrap_data_provided || bootstrap_iso::is_attached(vm);
    // Cluster API copies the provider ID only from a machine that is ready.
    let was_ready = context.is_provisioned || context.owner.field("spec.providerID").is_some();
    !(has_run || has_seed || was_ready)
}

fn power_on(machine: &mut Machine, context: &Context, vm: &Vm, power: Power) -> Result<Progress> {
    let action = match power {
        Power::Running => return Ok(Done(())),
        Power::Paused => "resume",
        Power::Stopped | Power::Hibernated => "start",
    };
    let lock = vm.option("lock");
    if !lock.is_empty() && power != Power::Hibernated {
        // A backup or a migration starts it again by itself.
        pass::requeue_after(settings::poll_period()?);
        return Ok(if context.is_provisioned {
            Done(())
        } else {
            wait("PoweringOn").because(format!("VM {} is locked for {lock}", vm.id))
        });
    }
    let task = vm.change_power(action);
    tasks::start(
        machine,
        task.map_err(|it| it.with_reason("PoweringOnFailed"))?,
    )
}

/// Takes the next step between the clone and the first start: hardware, disk, addresses and ISO.
/// `finished` is the ID of a task that has just succeeded.
fn prepare(
    machine: &mut Machine,
    context: &Context,
    vm: &mut Vm,
    finished: Option<&str>,
) -> Result<Progress> {
    let network = context.checked_network(machine)?;
    hardware::configure(&machine.spec, &network, vm)?;
    ready!(hardware::grow_disk(machine, vm)?);
    let leases = ready!(claims::obtain(machine, context, &network)?);
    addresses::publish(machine, &leases)?;
    match finished.and_then(|task| bootstrap_iso::uploaded_by(task, machine, vm)) {
        Some(record) => {
            bootstrap_iso::attach(machine, vm, record, addresses::tag(&leases)).map(Done)
        }
        None => bootstrap_iso::upload(machine, context, vm, &network, &leases),
    }
}
