//! Endpoints for HA resources.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Datacenter, Guest, HaOptions, Kind, Release,
    error::{Error, Result, ensure},
    properties,
    schema::{Param, Type, optional, required},
};

const STATES: Type = Type::OneOf(&["started", "stopped", "enabled", "disabled", "ignored"]);

pub const OPTIONS: &[Param] = &[
    required("sid", Type::Text),
    optional("comment", Type::Text),
    optional("group", Type::Format(properties::check_id)),
    optional("max_relocate", Type::Between(0, u32::MAX)),
    optional("max_restart", Type::Between(0, u32::MAX)),
    optional("state", STATES),
];

const NUMBERS: [&str; 6] = [
    "disable",
    "max_relocate",
    "max_restart",
    "nofailback",
    "restricted",
    "strict",
];

/// Renders a resource, a group or a rule: its options, and these fields.
pub fn entry(options: &HaOptions, mut fields: Value) -> Value {
    for (name, value) in options {
        fields[name] = match value.parse::<u32>() {
            Ok(number) if NUMBERS.contains(&name.as_str()) => json!(number),
            _ => json!(value),
        };
    }
    fields
}

/// The digest of a file, which changes with any of its entries.
pub fn digest(entries: &BTreeMap<String, HaOptions>) -> String {
    properties::sha1(&json!(entries).to_string())
}

/// Fails if the call has a digest other than the file's. `failed` starts the error's text.
pub fn ensure_unchanged(
    cx: &Context,
    entries: &BTreeMap<String, HaOptions>,
    failed: &str,
) -> Result<()> {
    ensure(
        cx.params
            .text("digest")
            .is_none_or(|given| given == digest(entries)),
        format!(
            "{failed}: detected modified configuration - file changed by other user? Try again."
        ),
    )
}

/// The call's parameters, but for the digest and the one that names the entry.
pub fn options(cx: &Context, key: &str) -> HaOptions {
    let mut options = cx.params.flattened();
    options.retain(|name, _| name != key && name != "digest");
    options
}

/// Whether the release has rules, and the cluster no groups left.
pub fn has_migrated(cx: &Context) -> bool {
    cx.release() == Release::New && cx.dc().ha.groups.is_empty()
}

/// The resource with an ID such as `vm:100`.
pub fn resource<'a>(dc: &'a Datacenter, sid: &str) -> Option<&'a Guest> {
    vm(dc, sid).filter(|vm| vm.ha)
}

fn vm<'a>(dc: &'a Datacenter, sid: &str) -> Option<&'a Guest> {
    let guest = dc.guests.get(&sid.strip_prefix("vm:")?.parse().ok()?);
    guest.filter(|guest| guest.kind == Kind::Vm)
}

/// The resource ID of the call, which may be a VM's ID alone.
fn sid(cx: &Context) -> String {
    let sid = cx.params.required("sid");
    let prefix = if sid.contains(':') { "" } else { "vm:" };
    format!("{prefix}{sid}")
}

fn resources(dc: &Datacenter) -> BTreeMap<String, HaOptions> {
    let vms = dc.guests.values().filter(|guest| guest.ha);
    vms.map(|vm| (vm.id.to_string(), vm.ha_options.clone()))
        .collect()
}

fn describe(dc: &Datacenter, vm: &Guest) -> Value {
    let sid = format!("vm:{}", vm.id);
    entry(
        &vm.ha_options,
        json!({ "sid": sid, "type": "vm", "digest": digest(&resources(dc)) }),
    )
}

pub fn list(cx: &mut Context) -> Result<Answer> {
    let vms = cx.dc().guests.values().filter(|guest| guest.ha);
    data(Value::from_iter(vms.map(|vm| describe(cx.dc(), vm))))
}

pub fn get(cx: &mut Context) -> Result<Answer> {
    let sid = sid(cx);
    let missing = || Error::failed(format!("no such resource '{sid}'"));
    data(describe(
        cx.dc(),
        resource(cx.dc(), &sid).ok_or_else(missing)?,
    ))
}

fn ensure_groups_exist(cx: &Context) -> Result<()> {
    ensure(
        cx.params.text("group").is_none() || !has_migrated(cx),
        "invalid parameter 'group': ha groups have been migrated to rules",
    )
}

/// Adds a resource. Unlike a change, this does not check that the group exists.
pub fn add(cx: &mut Context) -> Result<Answer> {
    let sid = sid(cx);
    ensure_groups_exist(cx)?;
    let missing = || Error::failed(format!("resource '{sid}' does not exist in cluster"));
    let vm = vm(cx.dc(), &sid).ok_or_else(missing)?;
    let taken = format!("create resource failed: resource ID '{sid}' already defined");
    ensure(!vm.ha, taken)?;
    let (id, options) = (vm.id, options(cx, "sid"));
    let vm = cx.state.dc.guest_mut(id);
    (vm.ha, vm.ha_options) = (true, options);
    data(Value::Null)
}

pub fn set(cx: &mut Context) -> Result<Answer> {
    let sid = sid(cx);
    ensure_groups_exist(cx)?;
    if let Some(group) = cx.params.text("group") {
        let missing = format!("HA group '{group}' does not exist");
        ensure(cx.dc().ha.groups.contains_key(group), missing)?;
    }
    let failed = "update resource failed";
    ensure_unchanged(cx, &resources(cx.dc()), failed)?;
    let missing = || Error::failed(format!("{failed}: no such resource '{sid}'"));
    let id = resource(cx.dc(), &sid).ok_or_else(missing)?.id;
    let options = options(cx, "sid");
    cx.state.dc.guest_mut(id).ha_options.extend(options);
    data(Value::Null)
}

pub fn remove(cx: &mut Context) -> Result<Answer> {
    let sid = sid(cx);
    let missing = || Error::failed(format!("cannot delete service '{sid}', not HA managed!"));
    let id = resource(cx.dc(), &sid).ok_or_else(missing)?.id;
    let vm = cx.state.dc.guest_mut(id);
    (vm.ha, vm.ha_options) = (false, HaOptions::new());
    cx.state.dc.ha.purge(&sid);
    data(Value::Null)
}
