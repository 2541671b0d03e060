//! Asking for a clone, at most once at a time.

use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, capi, poll, ready, wait};

use super::context::{Context, no_bootstrap_data};
use super::notes::{CloneNote, Moment, Note};
use super::placement::Placement;
use super::{Machine, tasks, template};
use crate::api::{self, Form, Proxmox};
use crate::report::{self, Fatal};
use crate::{seed, settings};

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
    request(machine, context, api).map_err(|error| match Fatal::is(&error) {
        true => error,
        false => error.with_reason(FAILED),
    })
}

fn request<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    // Machines choose in turn, so that each sees what the one before has taken.
    let Some(turn) = Lease::take(&format!("placing/{}", api.credentials.url)) else {
        let message = "another machine is choosing its node";
        return Ok(poll("Cloning", settings::period()? / 10).because(message));
    };
    let template = template::of(&machine.spec, api)?;
    let memory_mib = match machine.spec.memory_mib {
        0 => template.memory_mib(),
        own => own,
    };
    let placement = Placement::new(machine, context, api)?;
    let node = ready!(placement.node(memory_mib)?).unwrap_or_else(|| template.node.clone());
    let id = placement.id()?;

    machine.spec.virtual_machine_id = Some(id.cast_signed());
    machine.status.proxmox_node.clone_from(&node);
    let mut note = CloneNote {
        sent: Moment::now(),
        server: api.credentials.url.clone(),
        memory_mib,
        refused: false,
    };
    note.write(machine)?;
    machine.save()?;
    drop(turn);

    let spec = &machine.spec;
    let options = Form::default()
        .with("newid", id)
        .with("name", &machine.metadata.name)
        .with("full", u8::from(spec.full != Some(false)))
        .with_any("target", if node == template.node { "" } else { &node })
        .with_any("storage", &spec.storage)
        .with_any("format", &spec.format)
        .with_any("pool", &spec.pool)
        .with_any("snapname", &spec.snap_name)
        .with_any(
            "description",
            spec.description.as_deref().unwrap_or_default(),
        );
    let task = template.clone_as(options);
    if task.as_ref().is_err_and(api::was_refused) {
        note.refused = true;
        note.write(machine)?;
    }
    tasks::start(machine, task?)
}

/// Proxmox unescapes a path before it splits it, so a slash in a name would lead elsewhere.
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
