//! Asking for a clone, at most once at a time.

use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, capi, pass, poll, ready, wait};

use super::context::{Context, no_bootstrap_data};
use super::notes::{CloneNote, Moment, Note};
use super::placement::{self, Placement};
use super::{Machine, location, reservations, tasks, template};
use crate::api::description::Description;
use crate::api::{self, Form, Proxmox};
use crate::{report, seed, settings};

const FAILED: &str = "CloningFailed";

/// For a machine whose ID is free: waits while an unanswered request may yet fill it.
/// A refused one is waited out too, or machines that fail together would wake each other.
pub fn outwait_request(machine: &Machine) -> Result<Progress> {
    let Some(note) = CloneNote::read(machine) else {
        return Ok(Done(()));
    };
    let hold = match note.refused {
        true if machine.metadata.is_deleting() => return Ok(Done(())),
        true => settings::period()?,
        false => settings::long_period()?,
    };
    if !machine.spec.provider_id.is_empty() || note.sent.age() >= hold {
        return Ok(Done(()));
    }
    let period = settings::period()?;
    Ok(
        match report::last(machine).filter(|shown| shown.reason == FAILED) {
            _ if machine.metadata.is_deleting() => {
                poll("Deleting", period).because("a clone was asked for, and may yet appear")
            }
            Some(shown) => poll(FAILED, period).because(shown.message),
            None => poll("Cloning", period).because("a clone was asked for, and may yet appear"),
        },
    )
}

pub fn start<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    if context.owner.metadata.is_deleting() {
        return Ok(wait("Deleting").because("the Machine is being deleted"));
    }
    // What would keep the VM from starting is better found before there is one.
    check_node_names(machine, context)?;
    context.checked_network(machine)?;
    match capi::bootstrap_data()? {
        Some(bootstrap) => seed::check(&bootstrap)?,
        None => return Ok(no_bootstrap_data()),
    };
    request(machine, context, api).map_err(|error| error.with_reason(FAILED))
}

fn request<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    // A namespace's machines choose in turn, so that each sees what the one before has taken. A
    // spec can make a turn as long as it likes, so other namespaces do not wait for it.
    let (namespace, url) = (&machine.metadata.namespace, &api.credentials.url);
    let Some(turn) = Lease::take(&format!("placing/{namespace}/{url}")) else {
        return wait_for_turn(machine);
    };
    if let Some(vm) = location::search(machine, api)? {
        note_request(machine, api, vm.id, &vm.node, vm.memory_mib())?;
        let message = format!("VM {} already has the machine's mark", vm.id);
        return Ok(poll("Cloning", settings::period()? / 10).because(message));
    }
    let template = ready!(template::of(&machine.spec, api)?);
    let memory_mib = match machine.spec.memory_mib {
        0 => template.memory_mib(),
        own => own,
    };
    let placement = Placement::new(machine, context, api)?;
    let node = ready!(placement.node(memory_mib)?).unwrap_or_else(|| template.node.clone());
    let id = ready!(placement.id()?);
    reservations::make(machine, api, id, &node, memory_mib)?;
    let noted = note_request(machine, api, id, &node, memory_mib);
    if noted.is_err() {
        reservations::release(machine, api)?;
    }
    let mut note = noted?;
    drop(turn);

    let spec = &machine.spec;
    let notes = (spec.description.clone()).unwrap_or_else(|| template.description().notes);
    let description = Description::text(&notes, Some(&pass::mark()?.text), id);
    let options = Form::default()
        .with("newid", id)
        .with("name", &machine.metadata.name)
        .with("full", u8::from(spec.full != Some(false)))
        .with_any("target", if node == template.node { "" } else { &node })
        .with_any("storage", &spec.storage)
        .with_any("format", &spec.format)
        .with_any("pool", &spec.pool)
        .with_any("snapname", &spec.snap_name)
        .with("description", description);
    let task = template.clone_as(options);
    if task.as_ref().is_err_and(api::was_refused) {
        note.refused = true;
        note.write(machine)?;
        reservations::release(machine, api)?;
    }
    tasks::start(machine, task?)
}

fn wait_for_turn<T>(machine: &Machine) -> Result<Progress<T>> {
    let waits = [
        placement::NO_ROOM,
        placement::NO_ANSWER,
        template::NOT_FOUND,
    ];
    // Machines that wait together would otherwise rewrite their conditions at every look.
    let wait = match report::last(machine).filter(|shown| waits.contains(&&*shown.reason)) {
        Some(shown) => poll(shown.reason, settings::period()?).because(shown.message),
        None => poll("Cloning", settings::period()? / 10)
            .because("another machine is choosing its node"),
    };
    Ok(wait)
}

/// Stores what it takes to find the clone again, whatever becomes of the reply.
fn note_request(
    machine: &mut Machine,
    api: &Proxmox,
    id: u64,
    node: &str,
    memory_mib: u64,
) -> Result<CloneNote> {
    machine.spec.virtual_machine_id = Some(id.cast_signed());
    node.clone_into(&mut machine.status.proxmox_node);
    let note = CloneNote {
        sent: Moment::now(),
        server: api.credentials.url.clone(),
        memory_mib,
        refused: false,
        marked: true,
    };
    note.write(machine)?;
    pass::set_backend(&api.installation)?;
    machine.save()?;
    Ok(note)
}

fn check_node_names(machine: &Machine, context: &Context) -> Result<()> {
    let spec = &machine.spec;
    let allowed = spec
        .allowed_nodes
        .iter()
        .chain(&context.cluster.spec.allowed_nodes);
    let mut names = allowed.chain([&spec.source_node, &spec.target]);
    match names.find(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')) {
        Some(name) => Err(Error::no_retry(
            "InvalidSpec",
            format!("{name:?} is not a node's name"),
        )),
        None => Ok(()),
    }
}
