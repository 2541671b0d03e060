//! Endpoints that list storages, and list, describe and delete their volumes.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Release,
    error::{Error, Result, ensure},
    schema::{Param, Type, optional},
    storage::iso_path,
    tasks::Work,
};

const KINDS: Type = Type::Format(|kind| match kind {
    "backup" | "images" | "import" | "iso" | "rootdir" | "snippets" | "vztmpl" => Ok(()),
    _ => Err(format!("invalid content type '{kind}'")),
});

pub const LIST: &[Param] = &[
    optional("content", KINDS),
    optional("enabled", Type::Flag),
    optional("storage", Type::Text),
];
pub const CONTENT: &[Param] = &[optional("content", KINDS)];

/// Either lets a token see a storage and list it.
pub const READERS: &[&str] = &["Datastore.Audit", "Datastore.AllocateSpace"];

impl Context<'_> {
    /// Fails unless the caller may look at a storage's ISOs, and put them into drives.
    pub fn require_iso_access(&self, name: &str) -> Result<()> {
        self.dc().defined_storage(name)?;
        self.require_storage(name, &["Datastore.Allocate"])
            .or_else(|_| {
                self.require_storage(name, &["Datastore.AllocateSpace", "Datastore.Audit"])
            })
    }
}

pub fn list(cx: &mut Context) -> Result<Answer> {
    let dc = cx.dc();
    let only = cx.params.text("storage");
    if only.is_some_and(|name| !dc.storages.contains_key(name)) {
        return Err(Error::parameter("storage", "No such storage."));
    }
    let content = cx.params.text("content");
    let storages = dc.storages.iter().filter(|(name, storage)| {
        cx.require_storage(name, READERS).is_ok()
            && only.is_none_or(|only| only == *name)
            && content.is_none_or(|kind| storage.holds(kind) && storage.is_enabled_on(cx.node))
            && (storage.enabled || cx.params.flag("enabled") != Some(true))
    });
    // The real order is arbitrary.
    data(Value::from_iter(storages.rev().map(|(name, storage)| {
        let is_active = dc.active_storage(cx.node, name).is_ok();
        let total = if is_active { storage.total } else { 0 };
        let free = dc.free(cx.node, name).min(total);
        let mut entry = json!({
            "storage": name, "type": storage.kind.name(), "content": storage.content,
            "enabled": u8::from(storage.is_enabled_on(cx.node)), "active": u8::from(is_active),
            "shared": u8::from(storage.shared), "total": total, "used": total - free, "avail": free,
        });
        if total > 0 {
            entry["used_fraction"] = json!((total - free) as f64 / total as f64);
        }
        entry
    })))
}

pub fn content(cx: &mut Context) -> Result<Answer> {
    let dc = cx.dc();
    let name = cx.params.required("storage");
    let storage = dc.active_storage(cx.node, name)?;
    let wanted =
        |kind| storage.holds(kind) && cx.params.text("content").is_none_or(|it| it == kind);
    let isos = dc.isos_in(cx.node, name).filter(|_| wanted("iso"));
    let isos = isos.map(|iso| {
        let written = iso.written.duration_since(UNIX_EPOCH).unwrap_or_default();
        json!({
            "volid": iso.volume(), "content": "iso", "format": "iso", "size": iso.bytes.len(),
            "ctime": written.as_secs(),
        })
    });
    let may = |privilege| cx.require_storage(name, &[privilege]).is_ok();
    let disks = dc.disks_in(cx.node, name).filter(|(id, _)| {
        let may_change = cx.may(&format!("/vms/{id}"), "VM.Config.Disk");
        wanted("images") && (may("Datastore.Allocate") || (may("Datastore.Audit") && may_change))
    });
    let disks = disks.map(|(id, disk)| {
        json!({
            "volid": disk.file, "content": "images", "format": disk.format(), "size": disk.size(),
            "vmid": id,
        })
    });
    let mut volumes = Vec::from_iter(isos.chain(disks));
    volumes.sort_by_key(|volume| volume["volid"].to_string().to_lowercase());
    data(volumes)
}

/// Returns the storage in the path, and the ID of the volume, which may leave out its storage.
fn volume_in<'a>(cx: &Context<'a>) -> Result<(&'a str, String)> {
    let name = cx.params.required("storage");
    let volume = cx.params.required("volume");
    let (storage, file) = volume.split_once(':').unwrap_or((name, volume));
    if storage != name {
        let text = format!("storage ID mismatch ({storage} != {name})\n");
        return Err(Error::parameter("volume", text));
    }
    cx.dc().defined_storage(name)?;
    ensure(
        file.starts_with("iso/"),
        format!("unable to parse directory volume name '{file}'"),
    )?;
    Ok((name, format!("{name}:{file}")))
}

pub fn volume(cx: &mut Context) -> Result<Answer> {
    let (name, volume) = volume_in(cx)?;
    cx.require_iso_access(name)?;
    cx.dc().active_storage(cx.node, name)?;
    let why = if cx.release() < Release::Late8 {
        ""
    } else {
        " - no format"
    };
    let missing = || Error::failed(format!("volume_size_info on '{volume}' failed{why}"));
    let iso = cx.dc().iso(cx.node, &volume).ok_or_else(missing)?;
    let path = iso_path(name, &iso.name);
    let size = iso.bytes.len();
    data(json!({ "path": path, "format": "raw", "size": size, "used": size }))
}

pub fn delete(cx: &mut Context) -> Result<Answer> {
    let (name, volume) = volume_in(cx)?;
    cx.require_storage(name, &["Datastore.Allocate"])?;
    let (node, storage) = (cx.node.to_owned(), name.to_owned());
    Ok(Answer::Task(Work::new(
        cx.node,
        "imgdel",
        name,
        move |dc| {
            dc.active_storage(&node, &storage)?;
            dc.isos.retain(|iso| !iso.is(&node, &volume));
            Ok(())
        },
    )))
}
