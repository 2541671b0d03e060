//! Requests a clone of the template, and makes sure that a machine never has two in progress.

use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, capi, pass, poll, ready, wait};

use super::context::{Context, no_bootstrap_data};
use super::placement::{self, Placement};
use super::records::{CloneRecord, Record, Timestamp};
use super::{Machine, lookup, reservations, tasks, template};
use crate::api::description::Description;
use crate::api::{self, Form, Proxmox};
use crate::{report, seed, settings};

const FAILED: &str = "CloningFailed";

/// Waits while an unanswered clone request may still create a VM under the machine's free ID.
///
/// It also waits after a refused request, or machines that fail together would keep triggering each
/// other's passes.
pub fn wait_for_earlier_request(machine: &Machine) -> Result<Progress> {
    let Some(record) = CloneRecord::read(machine) else {
        return Ok(Done(()));
    };
    if record.refused && machine.metadata.is_deleting() {
        return Ok(Done(()));
    }
    let delay = if record.refused {
        settings::poll_period()?
    } else {
        settings::long_period()?
    };
    if !machine.spec.provider_id.is_empty() || record.sent.age() >= delay {
        return Ok(Done(()));
    }
    let period = settings::poll_period()?;
    Ok(
        match report::last(machine).filter(|reported| reported.reason == FAILED) {
            _ if machine.metadata.is_deleting() => {
                poll("Deleting", period).because("a clone was asked for, and may yet appear")
            }
            Some(reported) => poll(FAILED, period).because(reported.message),
            None => poll("Cloning", period).because("a clone was asked for, and may yet appear"),
        },
    )
}

/// Validates the spec and requests a clone. The caller must have checked that the machine has no VM
/// and that no earlier request is pending.
pub fn start<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    if context.owner.metadata.is_deleting() {
        return Ok(wait("Deleting").because("the Machine is being deleted"));
    }
    // Find anything that would keep the VM from starting before the VM is created.
    check_node_names(machine, context)?;
    context.checked_network(machine)?;
    match capi::bootstrap_data()? {
        Some(bootstrap) => seed::check(&bootstrap)?,
        None => return Ok(no_bootstrap_data()),
    };
    request(machine, context, api).map_err(|error| error.with_reason(FAILED))
}

fn request<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    // A namespace's machines are placed one at a time, so that each sees what the previous one
    // took. A spec can make placement arbitrarily slow, so other namespaces do not share the lock.
    let namespace = &machine.metadata.namespace;
    let url = &api.credentials.url;
    let Some(lock) = Lease::take(&format!("placing/{namespace}/{url}")) else {
        return wait_for_placement_lock(machine);
    };
    if let Some(vm) = lookup::search(machine, api)? {
        record_request(machine, api, vm.id, &vm.node, vm.memory_mib())?;
        let message = format!("VM {} already has the machine's mark", vm.id);
        return Ok(poll("Cloning", settings::poll_period()? / 10).because(message));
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
    let recorded = record_request(machine, api, id, &node, memory_mib);
    if recorded.is_err() {
        reservations::release(machine, api)?;
    }
    let mut record = recorded?;
    drop(lock);

    let spec = &machine.spec;
    let notes = spec
        .description
        .clone()
        .unwrap_or_else(|| template.description().notes);
    let description = Description::text(&notes, Some(&pass::mark()?.text), id);
    let options = Form::default()
        .with("newid", id)
        .with("name", &machine.metadata.name)
        .with("full", u8::from(spec.full != Some(false)))
        .with_non_empty("target", if node == template.node { "" } else { &node })
        .with_non_empty("storage", &spec.storage)
        .with_non_empty("format", &spec.format)
        .with_non_empty("pool", &spec.pool)
        .with_non_empty("snapname", &spec.snap_name)
        .with("description", description);
    let task = template.clone_as(options);
    if task.as_ref().is_err_and(api::was_refused) {
        record.refused = true;
        record.write(machine)?;
        reservations::release(machine, api)?;
    }
    tasks::start(machine, task?)
}

fn wait_for_placement_lock<T>(machine: &Machine) -> Result<Progress<T>> {
    let waits = [
        placement::INSUFFICIENT_RESOURCES,
        placement::WAITING_FOR_NODES,
        template::NOT_FOUND,
    ];
    // Keep the reported reason, or waiting machines would rewrite their conditions on every pass.
    let wait = match report::last(machine).filter(|reported| waits.contains(&&*reported.reason)) {
        Some(reported) => poll(reported.reason, settings::poll_period()?).because(reported.message),
        None => poll("Cloning", settings::poll_period()? / 10)
            .because("another machine is choosing its node"),
    };
    Ok(wait)
}

/// Saves what is needed to find the clone again, even if the reply to the request is lost.
fn record_request(
    machine: &mut Machine,
    api: &Proxmox,
    id: u64,
    node: &str,
    memory_mib: u64,
) -> Result<CloneRecord> {
    machine.spec.virtual_machine_id = Some(id.cast_signed());
    node.clone_into(&mut machine.status.proxmox_node);
    let record = CloneRecord {
        sent: Timestamp::now(),
        server: api.credentials.url.clone(),
        memory_mib,
        refused: false,
        marked: true,
    };
    record.write(machine)?;
    pass::set_backend(&api.installation)?;
    machine.save()?;
    Ok(record)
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
