//! Registers a VM with Proxmox's HA manager, and removes it again.

use capwasm_sdk::{Error, Result, pass};
use serde_json::Value;

use super::context::Context;
use super::nodes;
use super::state::{HaState, Machine};
use crate::api::ha::HaList;
use crate::api::vm::Vm;
use crate::api::{Form, Proxmox};
use crate::{report, settings};

const NOT_CHANGED: &str = "HANotChanged";

/// Brings the registration in line with the spec. The machine works without it, so a failure is
/// only a warning. Call it once the ISO is gone, since no other node may be able to read that.
pub fn reconcile(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<()> {
    let result = match (machine.spec.high_availability.enabled, machine.state.ha) {
        (true, Some(HaState::Registered)) => Ok(()),
        (true, _) => register(machine, context, api),
        (false, _) => unregister(machine, api),
    };
    if let Err(error) = result {
        warn(&error);
        pass::requeue_after(settings::long_period()?);
    }
    Ok(())
}

/// Removes what the plugin has registered. If the token may not, destroying the VM still removes it
/// from HA.
pub fn leave(machine: &mut Machine, api: &Proxmox) -> Result<()> {
    let result = unregister(machine, api);
    pass_over_refusal(machine, result)
}

/// Removes the machine's own group or rule when another guest has its VM's ID. The resource is that
/// guest's, and stays. `vm` is the guest, if it is a VM that the token sees.
pub fn leave_taken_id(machine: &mut Machine, api: &Proxmox, vm: Option<&Vm>) -> Result<()> {
    if machine.state.ha.is_none() {
        return Ok(());
    }
    let result = remove_unused(machine, api, vm);
    pass_over_refusal(machine, result)?;
    machine.state.ha = None;
    Ok(())
}

fn remove_unused(machine: &Machine, api: &Proxmox, vm: Option<&Vm>) -> Result<()> {
    let (resource, own) = names(machine);
    let list = api.ha_affinities()?;
    let is_used = match api.ha_entry(HaList::Resources, &resource)? {
        None => false,
        Some(entry) if list == HaList::Groups => entry["group"] == own,
        // Unless its UUID shows otherwise, the guest may be the VM that the rule was made for.
        Some(_) => vm.is_none_or(|it| own_name(it.id, it.uuid()) == own),
    };
    if !is_used {
        return api.remove_from_ha(list, &own);
    }
    if api.ha_entry(list, &own)?.is_some() {
        let message = format!("HA's group or rule {own} is left alone, since {resource} uses it");
        report::warn_of_leftover(NOT_CHANGED, &message);
    }
    Ok(())
}

/// Turns a missing privilege into a warning, so that it does not block a deletion.
fn pass_over_refusal(machine: &mut Machine, result: Result<()>) -> Result<()> {
    match result {
        Err(error) if error.status() == Some(403) => {
            warn(&error);
            machine.state.ha = None;
            Ok(())
        }
        result => result,
    }
}

fn warn(error: &Error) {
    let message = format!("cannot change the VM's registration in HA: {error}");
    report::warn(NOT_CHANGED, &message);
}

fn register(machine: &mut Machine, context: &Context, api: &Proxmox) -> Result<()> {
    let (resource, own) = names(machine);
    let nodes = nodes::allowed(machine, context)?.join(",");
    let affinities = api.ha_affinities()?;
    machine.state.ha = Some(HaState::Requested);
    machine.stage()?;
    let spec = &machine.spec.high_availability;
    let started = Form::of("state", "started");
    if affinities == HaList::Groups {
        let group = group(api, &spec.group, &own, &nodes)?;
        let fields = started.with_non_empty("group", group);
        let is_in_ha = api.ha_entry(HaList::Resources, &resource)?.is_some();
        if !is_in_ha {
            api.add_to_ha(HaList::Resources, &resource, fields)?;
        } else if !group.is_empty() {
            api.change_in_ha(HaList::Resources, &resource, Form::of("group", group))?;
        }
    } else {
        // If the rule is missing, the VM must stay out of HA, which could move it to any node.
        let rule = named_rule(api, &spec.rule)?;
        api.add_to_ha(HaList::Resources, &resource, started)?;
        if let Some(rule) = rule {
            join_rule(api, &spec.rule, &rule, &resource)?;
        } else if !nodes.is_empty() {
            let rule = Form::of("type", "node-affinity").with("resources", &resource);
            let rule = rule.with("nodes", nodes).with("strict", 1);
            api.add_to_ha(HaList::Rules, &own, rule)?;
        }
    }
    machine.state.ha = Some(HaState::Registered);
    Ok(())
}

/// Returns the group that the spec names, or else creates the VM's own if its nodes are limited.
fn group<'a>(api: &Proxmox, named: &'a str, own: &'a str, nodes: &str) -> Result<&'a str> {
    if !named.is_empty() {
        // Proxmox would accept a group that does not exist.
        let found = api.ha_entry(HaList::Groups, named)?;
        return found.map(|_| named).ok_or_else(|| missing("group", named));
    }
    if nodes.is_empty() {
        return Ok("");
    }
    let fields = Form::of("nodes", nodes).with("restricted", 1);
    api.add_to_ha(HaList::Groups, own, fields).map(|()| own)
}

/// Returns the rule that the spec names, if it names one.
fn named_rule(api: &Proxmox, name: &str) -> Result<Option<Value>> {
    if name.is_empty() {
        return Ok(None);
    }
    let rule = api.ha_entry(HaList::Rules, name)?;
    rule.ok_or_else(|| missing("rule", name)).map(Some)
}

fn join_rule(api: &Proxmox, name: &str, rule: &Value, resource: &str) -> Result<()> {
    let text = |key: &str| rule[key].as_str().unwrap_or_default();
    if text("resources").split(',').any(|it| it == resource) {
        return Ok(());
    }
    let fields = Form::of("type", text("type"))
        .with("resources", format!("{},{resource}", text("resources")))
        .with_non_empty("digest", text("digest"));
    api.change_in_ha(HaList::Rules, name, fields)
}

fn missing(what: &str, name: &str) -> Error {
    Error::new("InvalidSpec", format!("HA has no {what} {name}"))
}

fn unregister(machine: &mut Machine, api: &Proxmox) -> Result<()> {
    if machine.state.ha.is_some() {
        let (resource, own) = names(machine);
        machine.state.ha = Some(HaState::Requested);
        // Proxmox also deletes a rule that this leaves empty. With `purge=0` the rule would keep
        // the ID, and bind the next VM that gets it.
        api.remove_from_ha(HaList::Resources, &resource)?;
        api.remove_from_ha(api.ha_affinities()?, &own)?;
        machine.state.ha = None;
    }
    Ok(())
}

/// Returns the names of the VM's resource, and of its own group or rule.
fn names(machine: &Machine) -> (String, String) {
    let id = machine.spec.vm_id().unwrap_or_default();
    (format!("vm:{id}"), own_name(id, machine.spec.uuid()))
}

/// The UUID keeps a later VM with the same ID from inheriting the group or rule.
fn own_name(id: u64, uuid: Option<String>) -> String {
    format!("capwasm-{id}-{:.8}", uuid.unwrap_or_default())
}
