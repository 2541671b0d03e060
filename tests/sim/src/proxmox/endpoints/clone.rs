//! The clone endpoint. The new VM is on its source's node, locked and nameless, until the task
//! ends.

use std::time::Instant;

use super::context::{Answer, Context};
use crate::proxmox::{
    Datacenter, Guest, Power, Release, StorageKind,
    drive::{self, Drive},
    error::{Error, Result, ensure},
    properties,
    schema::{Param, Type, optional, required},
    tasks::Work,
};

pub const PARAMS: &[Param] = &[
    required("newid", Type::VmId),
    optional("description", Type::Text),
    optional("format", drive::FORMATS),
    optional("full", Type::Flag),
    optional("name", Type::Format(properties::check_name)),
    optional("pool", Type::Format(properties::check_pool)),
    optional("snapname", Type::Text),
    optional("storage", Type::Format(properties::check_storage)),
    optional("target", Type::Text),
];

pub fn start(cx: &mut Context) -> Result<Answer> {
    let id = cx.params.id("newid");
    let node = cx.node;
    let target = cx.params.text("target");
    let target = target.filter(|target| ![node, "localhost"].contains(target));
    let mut source = cx.vm().cloned().map_err(|_| {
        let id = cx.params.id("vmid");
        Error::failed(format!(
            "unable to find configuration file for VM {id} on node '{node}'"
        ))
    })?;
    check_destination(cx, target)?;
    source.ensure_unlocked()?;
    let is_full = cx.params.flag("full").unwrap_or(!source.is_template());
    if let Some(name) = cx.params.text("snapname") {
        source.config = source.snapshot(name)?.clone();
    }
    for name in ["storage", "format"] {
        let refusal = format!("parameter '{name}' not allowed for linked clones");
        ensure(is_full || cx.params.text(name).is_none(), refusal)?;
    }
    check_access(cx, &source)?;
    if let Some(target) = target {
        let is_shared = |(_, drive): (_, Drive)| {
            (drive.storage()).is_none_or(|name| cx.dc().storages[name].shared)
        };
        let refusal = format!("can't clone VM to node '{target}' (VM uses local storage)");
        ensure(source.drives().all(is_shared), refusal)?;
    }
    if let Some(rival) = cx.dc().guests.get(&id) {
        let taken = format!("unable to create VM {id}: config file already exists");
        ensure(rival.node != node, taken)?;
        let clash = Error::failed(format!(
            "close (rename) atomic file '/etc/pve/nodes/{node}/qemu-server/{id}.conf' failed: \
            File exists"
        ));
        return Ok(Answer::Task(Work::new(node, "qmclone", source.id, |_| {
            Err(clash)
        })));
    }

    let mut clone = copy(cx, &source, target.unwrap_or(node));
    copy_disks(cx, &source, &mut clone, is_full)?;
    Ok(Answer::Task(begin(cx, source.id, clone)))
}

/// Takes the ID with an unfinished VM, and returns the work that replaces it with the clone.
fn begin(cx: &mut Context, source: u32, clone: Guest) -> Work {
    let id = clone.id;
    let unfinished = Guest {
        node: cx.node.into(),
        config: [
            ("lock", "clone"),
            ("description", " qmclone temporary file"),
        ]
        .map(|(option, value)| (option.into(), value.into()))
        .into(),
        pool: None,
        ..clone.clone()
    };
    let dc = &mut cx.state.dc;
    dc.unreported(id, |dc| dc.guests.insert(id, unfinished));
    let cloned_at = clone.cloned_at;
    let is_ours = move |dc: &Datacenter| {
        dc.guests
            .get(&id)
            .is_some_and(|vm| vm.cloned_at == cloned_at)
    };
    let node = cx.node.to_owned();
    let mut work = Work::new(cx.node, "qmclone", source, move |dc| {
        ensure(is_ours(dc), format!("VM {id} has vanished"))?;
        for (_, disk) in clone.drives().filter(|(_, drive)| drive.is_owned()) {
            dc.ensure_room(&node, disk.storage().unwrap_or_default(), disk.size())?;
        }
        dc.unreported(id, |dc| dc.guests.insert(id, clone));
        Ok(())
    });
    work.undo = Some(Box::new(move |dc| {
        if is_ours(dc) {
            dc.unreported(id, |dc| dc.guests.remove(&id));
        }
    }));
    work
}

fn check_destination(cx: &Context, target: Option<&str>) -> Result<()> {
    let dc = cx.dc();
    if let Some(pool) = cx.params.text("pool").filter(|it| !dc.pools.contains(*it)) {
        return Err(Error::forbidden(&format!("pool '{pool}' does not exist")));
    }
    if let Some(target) = target {
        let missing = format!("no such cluster node '{target}'");
        ensure(dc.nodes.contains_key(target), missing)?;
    }
    let Some(name) = cx.params.text("storage") else {
        return Ok(());
    };
    let storage = dc.enabled_storage(cx.node, name)?;
    if !storage.holds("images") {
        let text = format!("storage '{name}' does not support vm images");
        return Err(Error::parameter("storage", text));
    }
    if let Some(target) = target {
        dc.enabled_storage(target, name)?;
        let refusal = format!("can't clone to non-shared storage '{name}'");
        ensure(storage.shared, refusal)?;
    }
    Ok(())
}

/// Fails unless the caller may use the storages, the devices and the bridges of the source.
fn check_access(cx: &Context, source: &Guest) -> Result<()> {
    for (_, drive) in source.drives() {
        let Some(own) = drive.storage() else { continue };
        cx.dc().defined_storage(own)?;
        if !drive.is_cd() {
            let storage = cx.params.text("storage").unwrap_or(own);
            cx.require_storage(storage, &["Datastore.AllocateSpace"])?;
        }
    }
    if cx.release() == Release::Old {
        return Ok(());
    }
    for (option, value) in &source.config {
        let (kind, unmapped) = match properties::family(option) {
            "hostpci" => ("pci", "non-mapped"),
            "usb" if !value.contains("spice") => ("usb", "real"),
            _ => continue,
        };
        let mapping = properties::find(value, "mapping").ok_or_else(|| {
            Error::failed(format!(
                "only root can set '{option}' config for {unmapped} devices"
            ))
        })?;
        let path = format!("/mapping/{kind}/{mapping}");
        cx.caller.require(cx.dc(), &path, &["Mapping.Use"])?;
    }
    let mut nics = source
        .config
        .iter()
        .filter(|(it, _)| source.mac(it).is_some());
    nics.try_for_each(|(_, nic)| cx.caller.require_bridge(cx.dc(), nic))
}

/// Returns the clone as it will be when the task has finished, but for its disks.
fn copy(cx: &Context, source: &Guest, node: &str) -> Guest {
    let params = cx.params;
    let mut clone = Guest {
        config: source.config.clone(),
        power: Power::Stopped,
        pool: params.text("pool").map(String::from),
        system: source.system,
        agent: source.agent,
        cloud_init: source.cloud_init,
        has_fallback_source: source.has_fallback_source,
        other_addresses: source.other_addresses.clone(),
        cloned_at: Some(Instant::now()),
        ..Guest::new(params.id("newid"), node, "")
    };
    let unnamed = format!("Copy-of-VM-{}", source.name().unwrap_or_default());
    clone
        .config
        .retain(|option, _| !option.starts_with("unused"));
    clone
        .unset("template")
        .set("name", params.text("name").unwrap_or(&unnamed))
        .set("smbios1", &format!("uuid={}", properties::new_uuid()));
    if let Some(description) = params.text("description").filter(|it| !it.is_empty()) {
        clone.set("description", description.trim_end());
    }
    for (option, value) in &source.config {
        if let Some(mac) = source.mac(option) {
            clone.set(option, &value.replace(mac, &properties::new_mac()));
        }
    }
    clone
}

fn copy_disks(cx: &Context, source: &Guest, clone: &mut Guest, is_full: bool) -> Result<()> {
    let id = clone.id;
    for (option, mut disk) in source.drives().filter(|(_, drive)| drive.is_owned()) {
        let own = disk.storage().unwrap_or_default();
        let to = cx.params.text("storage").unwrap_or(own);
        let storage = &cx.dc().storages[to];
        let format = cx.params.text("format").unwrap_or(disk.format());
        let name = clone.next_disk_name(to);
        disk.file = if disk.is_cloud_init() {
            let file = storage.volume_id(to, id, &format!("vm-{id}-cloudinit"), format);
            disk.set_size(4 << 20);
            file
        } else if is_full {
            storage.volume_id(to, id, &name, format)
        } else {
            let file = &disk.file;
            ensure(
                cx.vm()?.is_template() && storage.kind != StorageKind::Lvm,
                format!("Linked clone feature is not supported for '{file}' ({option})"),
            )?;
            if storage.has_files() {
                format!("{file}/{id}/{name}.qcow2")
            } else {
                format!("{to}:{name}")
            }
        };
        clone.set(option, &disk.to_string());
    }
    Ok(())
}
