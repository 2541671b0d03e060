//! Endpoints that read a VM's options, and the one that resizes its disks.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Guest, Release,
    error::{Error, Result, ensure},
    properties,
    schema::{Param, Type, optional, required},
};

pub const GET: &[Param] = &[
    optional("current", Type::Flag),
    optional("snapshot", Type::Text),
];
pub const RESIZE: &[Param] = &[
    required("disk", Type::Text),
    required("size", Type::Pattern(properties::is_size)),
    optional("digest", Type::Text),
];

const NUMBERS: [&str; 8] = [
    "balloon",
    "cores",
    "numa",
    "onboot",
    "protection",
    "sockets",
    "template",
    "vcpus",
];

/// Returns the options, by default as they will be once the pending changes are applied.
pub fn get(cx: &mut Context) -> Result<Answer> {
    let options = match (cx.params.text("snapshot"), cx.params.flag("current")) {
        (Some(_), Some(true)) => {
            let text = "cannot use 'snapshot' parameter with 'current'";
            let errors = ["current", "snapshot"].map(|name| (name.into(), text.into()));
            return Err(Error::parameters(errors.into()));
        }
        (Some(name), _) => cx.vm()?.snapshot(name)?.clone(),
        (None, Some(true)) => cx.vm()?.config.clone(),
        (None, _) => cx.vm()?.future_config(),
    };
    let mut config = json!({ "digest": cx.vm()?.digest() });
    for (option, value) in &options {
        config[option] = typed(cx, option, value);
    }
    data(config)
}

/// Lists each option with its value in force, its pending value, and whether it is to be deleted.
pub fn pending(cx: &mut Context) -> Result<Answer> {
    let vm = cx.vm()?;
    let options = BTreeSet::from_iter(vm.config.keys().chain(vm.pending.keys()));
    let items = options.into_iter().map(|option| {
        let mut item = json!({ "key": option });
        for (field, values) in [("value", &vm.config), ("pending", &vm.pending)] {
            if let Some(value) = values.get(option) {
                item[field] = typed(cx, option, value);
            }
        }
        if vm.pending_deletes.contains(option) {
            item["delete"] = json!(1);
        }
        item
    });
    let digest = json!({ "key": "digest", "value": vm.digest() });
    data(Value::from_iter(items.chain([digest])))
}

fn typed(cx: &Context, option: &str, value: &str) -> Value {
    let is_number =
        NUMBERS.contains(&option) || (option == "memory" && cx.release() == Release::Old);
    match value.parse::<u64>() {
        Ok(number) if is_number => json!(number),
        _ => json!(value),
    }
}

pub fn resize(cx: &mut Context) -> Result<Answer> {
    let [option, size] = ["disk", "size"].map(|name| cx.params.required(name).to_owned());
    let digest = cx.params.text("digest").map(String::from);
    let caller = cx.caller.clone();
    cx.change_vm("resize", move |vm, dc| {
        vm.ensure_unchanged(digest.as_deref())?;
        let missing = || Error::failed(format!("disk '{option}' does not exist"));
        let (_, mut disk) = vm
            .drives()
            .find(|(it, _)| *it == option)
            .ok_or_else(missing)?;
        ensure(!disk.is_cd(), "you can't resize a cdrom")?;
        let storage = disk.storage().unwrap_or_default();
        caller.require(
            dc,
            &format!("/storage/{storage}"),
            &["Datastore.AllocateSpace"],
        )?;
        let old = disk.size();
        let (base, size) = size
            .strip_prefix('+')
            .map_or((0, &*size), |more| (old, more));
        let new = base.saturating_add(properties::bytes(size).unwrap_or(0));
        ensure(new >= old, "shrinking disks is not supported")?;
        if new > old {
            dc.ensure_room(&vm.node, storage, new - old)?;
            disk.set_size(new);
            vm.set(&option, &disk.to_string());
        }
        Ok(())
    })
}

impl Guest {
    /// Fails if the VM has changed since the digest was read, or is locked.
    pub(super) fn ensure_unchanged(&self, digest: Option<&str>) -> Result<()> {
        let fresh = digest.is_none_or(|digest| digest == self.digest());
        ensure(fresh, "checksum mismatch (file change by other user?)")?;
        self.ensure_unlocked()
    }

    fn digest(&self) -> String {
        properties::sha1(&json!([self.config, self.pending, self.pending_deletes]).to_string())
    }
}
