//! A ProxmoxMachine clones a VM, prepares it, starts it, and destroys it in the end.
//!
//! Each pass looks at the VM and takes the first step that is still missing. A step that
//! starts a task ends the pass.

mod addresses;
mod checks;
mod claims;
mod cloning;
mod context;
mod deletion;
mod hardware;
mod leftover_iso;
mod location;
mod media;
mod notes;
mod ownership;
mod patience;
mod placement;
mod reservations;
mod tasks;
mod template;

use capwasm_sdk::{
    Controller, Done, Error, Gone, Progress, Result, Subject, pass, poll, ready, wait,
};

use self::context::Context;
use self::location::Found;
use self::notes::{CloneNote, IsoNote, Note};
use crate::api::Proxmox;
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::kinds::{ProxmoxMachine, Version};
use crate::{backend, names, report, settings};

type Machine = Subject<ProxmoxMachine>;

impl Controller for ProxmoxMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        let result = provision(machine);
        if result.as_ref().is_err_and(|error| {
            error.status().is_some()
                || error.code().is_some()
                || error.reason() == ownership::NOT_OWNER
        }) {
            // What is fixed in Proxmox sends no event, and backoff alone grows long.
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

fn provision(machine: &mut Machine) -> Result<Progress> {
    ownership::note_earlier_clone(machine)?;
    report::check_not_halted(machine)?;
    let context = ready!(Context::read(machine)?);
    let api = Credentials::of(&context.cluster).and_then(Proxmox::connect);
    let api = api.map_err(backend::unavailable)?;
    let is_confirmed = ownership::check_backend(machine, &context.cluster, &api)?;
    if !context.is_provisioned {
        "pending".clone_into(&mut machine.status.vm_status);
    }
    let awaited_task = machine.status.task_ref.clone();
    let finished = ready!(tasks::follow(machine, &api)?).and(awaited_task);
    let mut vm = ready!(find_or_clone(machine, &context, &api, is_confirmed)?);
    location::record(machine, &vm)?;

    let power = vm.power().map_err(backend::unavailable)?;
    if lacks_seed(machine, &context, &vm, power) {
        if power != Power::Stopped {
            let message = format!("VM {} was started before it had its data; stop it", vm.id);
            return Ok(poll("StartedEarly", settings::period()?).because(message));
        }
        ready!(prepare(machine, &context, &mut vm, finished.as_deref())?);
    } else if machine.field("status.addresses").is_none() || machine.status.ip_addresses.is_null() {
        let leases = ready!(claims::existing(machine, &context)?);
        addresses::publish(machine, &leases)?;
    } else {
        addresses::complete_converted(machine);
    }
    machine.status.bootstrap_data_provided = true;
    if CloneNote::read(machine).is_some() {
        reservations::release(machine, &api)?;
    }
    CloneNote::remove(machine);

    ready!(power_on(machine, &context, &vm, power)?);
    // The ISO goes only after the checks have passed.
    if !context.is_provisioned && media::is_attached(&vm) {
        ready!(checks::pass(machine, &vm)?);
    }
    "ready".clone_into(&mut machine.status.vm_status);
    if context.version == Version::V1Alpha2 {
        let zone = ProxmoxMachine::network(machine)?.zone;
        (machine.metadata.labels).insert(names::ZONE_LABEL.to_owned(), zone);
    }
    pass::set_provider_id(&machine.spec.provider_id)?;
    pass::set_provisioned()?;
    media::remove_once_joined(machine, &context, &mut vm)
}

/// `is_confirmed` says whether a record shows that the machine belongs on this Proxmox.
fn find_or_clone<'a>(
    machine: &mut Machine,
    context: &Context,
    api: &'a Proxmox,
    is_confirmed: bool,
) -> Result<Progress<Vm<'a>>> {
    let had_vm = !machine.spec.provider_id.is_empty();
    let may_have_vm = ownership::may_have_vm(machine);
    let id = machine.spec.vm_id().unwrap_or_default();
    match location::find(machine, api).map_err(backend::unavailable)? {
        Found::Ours(vm) => return Ok(Done(vm)),
        Found::Unfinished => {
            let message = format!("VM {id} is locked while it is made or destroyed");
            return Ok(poll("Cloning", settings::period()?).because(message));
        }
        Found::Hidden(error) if may_have_vm => return Err(backend::unavailable(error)),
        // A mark says whose the VM is on any installation.
        Found::Foreign(error, Some(vm))
            if ownership::has_provider_id(machine, &vm)
                || (!had_vm && !ownership::has_lost_race(machine, Some(&vm))) =>
        {
            return Err(not_ours(&error));
        }
        _ if may_have_vm && !is_confirmed => {
            return Err(backend::unconfirmed(api, &format!("the machine's VM {id}")));
        }
        Found::Foreign(error, _) if had_vm => return lost(machine, id, &error),
        Found::OutsidePool(error) => return lost(machine, id, &error),
        Found::Nothing if had_vm => {
            let message = format!("VM {id} is gone, and no other will be cloned");
            return lost(machine, id, &Error::new("NotFound", message));
        }
        Found::Foreign(error, None) | Found::Hidden(error)
            if !ownership::has_lost_race(machine, None) =>
        {
            return Err(not_ours(&error));
        }
        Found::Foreign(..) | Found::Hidden(_) => {
            machine.spec.virtual_machine_id = None;
            machine.status.proxmox_node.clear();
            CloneNote::remove(machine);
        }
        Found::Nothing => ready!(cloning::outwait_request(machine)?),
    }
    if !is_confirmed {
        ownership::check_no_vm_is_missed(&context.cluster, api)?;
    }
    cloning::start(machine, context, api)
}

/// For a machine that names a VM which was never its own.
fn not_ours(whose: &Error) -> Error {
    let message = format!(
        "{whose}; for a VM of its own, make this machine without virtualMachineID and providerID"
    );
    Error::new(ownership::NOT_OWNER, message)
}

/// For a machine whose VM is no longer under its ID. It recovers if the VM is restored.
fn lost<T>(machine: &mut Machine, id: u64, cause: &Error) -> Result<T> {
    "notfound".clone_into(&mut machine.status.vm_status);
    pass::requeue_after(settings::long_period()?);
    let iso = IsoNote::read(machine).map(|note| {
        let place = note.place(id);
        format!("; the machine's ISO {place} may still hold its keys")
    });
    let message = format!("{cause}{}", iso.unwrap_or_default());
    Err(Error::no_retry(cause.reason(), message))
}

/// A move or a restore loses the status, and a VM that has booted must not be prepared again.
fn lacks_seed(machine: &Machine, context: &Context, vm: &Vm, power: Power) -> bool {
    let is_new = CloneNote::read(machine).is_some();
    let has_run = power != Power::Stopped && (!is_new || media::was_ejected(vm));
    let has_seed = machine.status.bootstrap_data_provided || media::is_attached(vm);
    // Cluster API copies it only from a machine that is ready.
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
        pass::requeue_after(settings::period()?);
        return Ok(match context.is_provisioned {
            true => Done(()),
            false => wait("PoweringOn").because(format!("VM {} is locked for {lock}", vm.id)),
        });
    }
    let task = vm.switch(action);
    tasks::start(
        machine,
        task.map_err(|it| it.with_reason("PoweringOnFailed"))?,
    )
}

/// Everything between the clone and the first start. `finished` is the ID of a task that has just
/// succeeded.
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
    match finished.and_then(|task| media::uploaded_by(task, machine, vm)) {
        Some(note) => media::attach(machine, vm, note, addresses::tag(&leases)).map(Done),
        None => media::upload(machine, context, vm, &network, &leases),
    }
}
