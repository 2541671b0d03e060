//! Requests a clone of the template, and makes sure that a machine never has two in progress.

use capwasm_sdk::shared::Lease;
use capwasm_sdk::{Error, Progress, Result, operation, pass, poll, ready, wait};

use super::context::Context;
use super::operations::{self, CLONE};
use super::placement::{self, INSUFFICIENT_RESOURCES, NO_USABLE_NODE, WAITING_FOR_NODES};
use super::reservations::{self, Place};
use super::state::{CloneRequest, Machine, Timestamp};
use super::{drives, lookup, nodes, sources, template};
use crate::api::description::Description;
use crate::api::vm::Vm;
use crate::api::{Form, Proxmox};
use crate::kinds::MachineSpec;
use crate::{report, seed, settings};

const FAILED: &str = "CloningFailed";

/// Waits while an unanswered clone request may still create a VM under the machine's free ID.
///
/// It also waits after a refused request, or machines that fail together would keep triggering each
/// other's passes.
pub fn wait_for_earlier_request(machine: &Machine) -> Result<Progress> {
    let period = settings::poll_period()?;
    let progress = match &machine.state.clone_request {
        Some(request) if request.refused && request.sent.age() < period => {
            poll("Cloning", period).because("the last request for a clone created nothing")
        }
        _ => operations::wait_for_unanswered(machine, CLONE)?,
    };
    Ok(report::keep_cause(machine, &[FAILED], progress))
}

/// Validates the spec and requests a clone. The caller must have checked that the machine has no VM
/// and that no earlier request is pending.
pub fn start<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    if context.owner.metadata.is_deleting() {
        return Ok(wait("Deleting").because("the Machine is being deleted"));
    }
    // Find anything that would keep the VM from starting before the VM is created.
    check_node_names(&machine.spec, &context.cluster.spec.allowed_nodes)?;
    context.checked_network(machine)?;
    seed::check(&context.given.bootstrap_data()?)?;
    nodes::allowed(machine, context)?;
    request(machine, context, api).map_err(|error| match error.reason() {
        drives::UNSUITABLE => error,
        _ => error.with_reason(FAILED),
    })
}

fn request<T>(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<Progress<T>> {
    let lock = ready!(lock_placement(machine, api)?);
    if let Some(vm) = lookup::search(machine, api)? {
        let place = Place {
            id: vm.id,
            memory_mib: vm.memory_mib(),
            node: vm.node,
        };
        record(machine, api, &place)?;
        machine.save()?;
        let message = format!("VM {} already has the machine's mark", place.id);
        return Ok(poll("Cloning", settings::poll_period()? / 10).because(message));
    }
    let copies = ready!(template::copies(&machine.spec, api)?);
    let (place, template) = ready!(placement::choose(machine, context, &copies)?);
    drives::check_template(&machine.spec, template)?;
    let options = options(machine, template, &place)?;
    record(machine, api, &place)?;
    reservations::make(machine, api, place)?;
    let started = operations::start(machine, CLONE, || {
        // The host has saved the place, so the next machine sees it.
        drop(lock);
        let task = template.clone_as(options);
        task.inspect_err(|error| sources::note_refusal(template, error))
    });
    // The host keeps the operation only if the request may take effect.
    if operation::last()?.is_none_or(|last| last.expired) {
        machine.state.refuse_clone();
        reservations::release(machine, api)?;
    }
    started
}

/// A namespace's machines are placed one at a time, so that each sees what the previous one took. A
/// spec can make placement arbitrarily slow, so other namespaces do not share the lock.
fn lock_placement(machine: &Machine, api: &Proxmox) -> Result<Progress<Lease>> {
    let namespace = &machine.metadata.namespace;
    let lock = Lease::acquire(&format!("placing/{namespace}/{}", api.credentials.url))?;
    let lock = lock.because("another machine is choosing its node");
    let causes = [
        INSUFFICIENT_RESOURCES,
        NO_USABLE_NODE,
        WAITING_FOR_NODES,
        template::NOT_FOUND,
    ];
    Ok(report::keep_cause(
        machine,
        &causes,
        lock.with_reason("Cloning"),
    ))
}

fn options(machine: &Machine, template: &Vm, place: &Place) -> Result<Form> {
    let spec = &machine.spec;
    let notes = spec.description.clone();
    let description = Description {
        notes: notes.unwrap_or_else(|| template.description().notes),
        mark: Some(pass::mark()?.text),
        has_booted: false,
    };
    let is_elsewhere = place.node != template.node;
    Ok(Form::of("newid", place.id)
        .with("name", &machine.metadata.name)
        .with("full", u8::from(spec.full != Some(false)))
        .with_non_empty("target", if is_elsewhere { &place.node } else { "" })
        .with_non_empty("storage", &spec.storage)
        .with_non_empty("format", &spec.format)
        .with_non_empty("pool", &spec.pool)
        .with_non_empty("snapname", &spec.snap_name)
        .with("description", description.text(place.id)))
}

/// Records what is needed to find the clone again, even if the reply to the request is lost.
fn record(machine: &mut Machine, api: &Proxmox, place: &Place) -> Result<()> {
    machine.spec.virtual_machine_id = Some(place.id.cast_signed());
    machine.status.proxmox_node.clone_from(&place.node);
    machine.state.clone_request = Some(CloneRequest {
        sent: Timestamp::now(),
        server: api.credentials.url.clone(),
        memory_mib: place.memory_mib,
        refused: false,
        marked: true,
    });
    pass::set_backend(&api.installation)
}

fn check_node_names(spec: &MachineSpec, of_cluster: &[String]) -> Result<()> {
    let allowed = spec.allowed_nodes.iter().chain(of_cluster);
    for name in allowed.chain([&spec.source_node, &spec.target]) {
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            let message = format!("{name:?} is not a node's name");
            return Err(Error::no_retry("InvalidSpec", message));
        }
    }
    Ok(())
}
