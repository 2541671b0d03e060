//! Decides which copy of a template can be cloned to a node.
//!
//! Proxmox clones to another node only if all of the template's volumes, and the clone's storage,
//! are shared.

use std::time::Duration;

use capwasm_sdk::{Error, Result, runtime, secs};

use crate::api::drive::Drive;
use crate::api::storage::Storage;
use crate::api::vm::Vm;
use crate::kinds::MachineSpec;
use crate::settings;

/// How long a template that Proxmox would not clone to another node counts as local.
const REFUSAL_LIFETIME: Duration = secs(60 * 60);

/// Returns the copy to clone to this node, or the reason why there is none.
pub fn for_node<'t, 'a>(
    spec: &MachineSpec,
    copies: &'t [Vm<'a>],
    node: &str,
) -> Result<Result<&'t Vm<'a>, String>> {
    let iso_storage = settings::iso_storage(spec)?;
    let further = spec.disks.additional_volumes.iter().map(|it| &it.storage);
    let mut named = Vec::from_iter(further.chain([&spec.storage, &iso_storage]));
    named.retain(|name| !name.is_empty());
    let own = copies.iter().find(|copy| copy.node == node);
    let storages = match own {
        Some(own) if named.is_empty() => return Ok(Ok(own)),
        _ => copies[0].api.storages(node)?,
    };
    let is_usable = |name: &str| storages.iter().any(|it| it.name == name && it.is_usable());
    if let Some(name) = named.iter().find(|name| !is_usable(name)) {
        return Ok(Err(format!("has no storage {name} that the token may use")));
    }
    if let Some(own) = own {
        return Ok(Ok(own));
    }
    let obstacles = Vec::from_iter(copies.iter().map(|copy| obstacle(spec, copy, &storages)));
    let shared = copies.iter().zip(&obstacles).filter(|it| it.1.is_none());
    Ok(match Vec::from_iter(shared)[..] {
        [(copy, _)] => Ok(copy),
        [] => {
            let obstacle = obstacles.iter().flatten().next().map_or("", String::as_str);
            Err(format!("has no copy of the template, and {obstacle}"))
        }
        _ => Err("has no copy of the template, and several shared ones match".to_owned()),
    })
}

/// Says what keeps a template from being cloned to another node, which has these storages. One
/// that the token may not see counts as shared until Proxmox refuses a clone.
fn obstacle(spec: &MachineSpec, template: &Vm, storages: &[Storage]) -> Option<String> {
    if runtime::memo_get(&refusal_key(template)).is_some() {
        return Some(format!("template {} uses local storage", template.id));
    }
    let drives = Vec::from_iter(template.drives());
    storages.iter().find_map(|storage| {
        let name = &storage.name;
        let on_it = Vec::from_iter(drives.iter().filter(|it| it.storage() == Some(name)));
        let stays = |it: &&Drive| spec.storage.is_empty() || it.iso().is_some();
        if !storage.shared && (!on_it.is_empty() || *name == spec.storage) {
            Some(format!("the storage {name} is not shared"))
        } else if !storage.is_usable() && on_it.iter().any(stays) {
            Some(format!("cannot use the storage {name}"))
        } else {
            None
        }
    })
}

/// Remembers the template if this error says that it cannot leave its node.
pub fn note_refusal(template: &Vm, error: &Error) {
    if error.to_string().contains("uses local storage") {
        runtime::memo_set(&refusal_key(template), &[], REFUSAL_LIFETIME);
    }
}

/// The digest changes when a disk is moved to a shared storage.
fn refusal_key(template: &Vm) -> String {
    let url = &template.api.credentials.url;
    format!("local/{url} {} {}", template.id, template.option("digest"))
}
