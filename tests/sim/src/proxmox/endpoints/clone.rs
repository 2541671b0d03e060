//! The clone endpoint. The new VM is on its source's node, locked and nameless, until the task
//! ends.

use std::time::Instant;

use super::context::{Answer, Context, ensure};
use crate::proxmox::{
    Datacenter, Guest, Power,
    error::{Error, Result},
    properties,
    schema::{Param, Type, VMID, optional, required},
    tasks::Work,
};

pub const PARAMS: &[Param] = &[
    required("newid", VMID),
    optional("description", Type::Text),
    optional("format", Type::OneOf(&["raw", "qcow2", "vmdk"])),
    optional("full", Type::Flag),
    optional("name", Type::Format(properties::check_name)),
    optional("pool", Type::Text),
    optional("snapname", Type::Text),
    optional("storage", Type::Text),
    optional("target", Type::Text),
];

pub fn start(cx: &mut Context) -> Result<Answer> {
    let id = cx.params.id("newid");
    let pool = cx.params.text("pool");
    if !pool.is_some_and(|pool| cx.token.may(&format!("/pool/{pool}"), "VM.Allocate")) {
        cx.token.require(&format!("/vms/{id}"), "VM.Allocate")?;
    }
    let source = cx.vm("VM.Clone")?;
    check(cx, source)?;
    let source_id = source.id;
    let clone = copy(cx, source);

    let node = cx.node();
    let taken = format!("unable to create VM {id}: config file already exists");
    if let Some(rival) = cx.state.dc.guests.get(&id) {
        ensure(rival.node != node, taken)?;
        let clash = Error::failed(format!("VM {id} already exists on node '{}'", rival.node));
        return Ok(Answer::Task(Work::new(node, "qmclone", source_id, |_| {
            Err(clash)
        })));
    }

    let unfinished = Guest {
        node: node.into(),
        config: [
            ("lock", "clone"),
            ("description", " qmclone temporary file"),
        ]
        .map(|(option, value)| (option.into(), value.into()))
        .into(),
        pool: None,
        ..clone.clone()
    };
    cx.state.dc.guests.insert(id, unfinished);
    let cloned_at = clone.cloned_at;
    let is_ours = move |dc: &Datacenter| {
        dc.guests
            .get(&id)
            .is_some_and(|vm| vm.cloned_at == cloned_at)
    };
    let mut work = Work::new(node, "qmclone", source_id, move |dc| {
        ensure(is_ours(dc), format!("VM {id} has vanished"))?;
        dc.guests.insert(id, clone);
        Ok(())
    });
    work.undo = Some(Box::new(move |dc| {
        if is_ours(dc) {
            dc.guests.remove(&id);
        }
    }));
    Ok(Answer::Task(work))
}

fn check(cx: &Context, source: &Guest) -> Result<()> {
    let dc = &cx.state.dc;
    let params = cx.params;
    source.ensure_unlocked()?;
    if let Some(pool) = params.text("pool") {
        ensure(
            dc.pools.contains(pool),
            format!("pool '{pool}' does not exist"),
        )?;
    }
    if let Some(name) = params.text("snapname") {
        let exists = source.snapshots.iter().any(|snapshot| snapshot == name);
        ensure(exists, format!("snapshot '{name}' does not exist"))?;
    }
    if !params.flag("full").unwrap_or(!source.is_template()) {
        for name in ["storage", "format"] {
            let refusal = format!("parameter '{name}' not allowed for linked clones");
            ensure(params.text(name).is_none(), refusal)?;
        }
        ensure(
            source.is_template(),
            "Linked clone feature is not supported",
        )?;
    }
    let target = params.text("target").filter(|target| *target != cx.node());
    if let Some(target) = target {
        ensure(
            dc.nodes.contains_key(target),
            format!("no such cluster node '{target}'"),
        )?;
    }
    for (_, volume) in source.volumes(false) {
        let from = volume.split(':').next().unwrap_or_default();
        let to = params.text("storage").unwrap_or(from);
        cx.token
            .require(&format!("/storage/{to}"), "Datastore.AllocateSpace")?;
        let storage = dc.usable_storage(to)?;
        ensure(
            storage.holds("images"),
            format!("storage '{to}' does not support vm images"),
        )?;
        if let Some(target) = target {
            let refusal = format!("can't clone VM to node '{target}' (VM uses local storage)");
            ensure(dc.usable_storage(from)?.shared, refusal)?;
            ensure(
                storage.shared,
                format!("can't clone to non-shared storage '{to}'"),
            )?;
        }
    }
    Ok(())
}

/// Returns the clone as it will be when the task has finished.
fn copy(cx: &Context, source: &Guest) -> Guest {
    let params = cx.params;
    let id = cx.params.id("newid");
    let mut clone = Guest {
        id,
        node: params.text("target").unwrap_or(cx.node()).into(),
        power: Power::Stopped,
        ha: false,
        pool: params.text("pool").map(String::from),
        snapshots: Vec::new(),
        boots: Vec::new(),
        cloned_at: Some(Instant::now()),
        ..source.clone()
    };
    let unnamed = format!("Copy-of-VM-{}", source.name().unwrap_or_default());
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
    for (number, (option, volume)) in source.volumes(false).enumerate() {
        let storage = params
            .text("storage")
            .or(volume.split(':').next())
            .unwrap_or_default();
        let own = format!("{storage}:vm-{id}-disk-{number}");
        clone.set(option, &source.config[option].replacen(volume, &own, 1));
    }
    clone
}
