//! Registers a VM with Proxmox's HA manager, and removes it again.

use capwasm_sdk::{Error, Result, pass};

use super::context::Context;
use super::nodes;
use super::state::{HaState, Machine};
use crate::api::ha::HaList;
use crate::api::{Form, Proxmox};
use crate::{report, settings};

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
    match unregister(machine, api) {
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
    report::warn("HANotChanged", &message);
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
        api.add_to_ha(HaList::Resources, &resource, fields)?;
    } else {
        api.add_to_ha(HaList::Resources, &resource, started)?;
        if !spec.rule.is_empty() {
            join_rule(api, &spec.rule, &resource)?;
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

fn join_rule(api: &Proxmox, name: &str, resource: &str) -> Result<()> {
    let rule = api.ha_entry(HaList::Rules, name)?;
    let rule = rule.ok_or_else(|| missing("rule", name))?;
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
        api.remove_from_ha(HaList::Resources, &resource)?;
        api.remove_from_ha(api.ha_affinities()?, &own)?;
        machine.state.ha = None;
    }
    Ok(())
}

/// Returns the names of the VM's resource, and of its own group or rule. The UUID keeps a later VM
/// with the same ID from inheriting that.
fn names(machine: &Machine) -> (String, String) {
    let id = machine.spec.vm_id().unwrap_or_default();
    let uuid = machine.spec.uuid().unwrap_or_default();
    (format!("vm:{id}"), format!("capwasm-{id}-{uuid:.8}"))
}
