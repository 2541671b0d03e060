//! Endpoints that start, stop and destroy a VM.

use serde_json::json;

use super::{
    cluster,
    context::{Answer, Context, data, ensure},
};
use crate::proxmox::{
    Boot, Guest, Power,
    error::Result,
    schema::{Param, Type, optional},
};

pub const TIMEOUT: &[Param] = &[optional("timeout", Type::Between(0, u32::MAX))];
pub const DESTROY: &[Param] = &[
    optional("purge", Type::Flag),
    optional("destroy-unreferenced-disks", Type::Flag),
];

pub fn status(cx: &mut Context) -> Result<Answer> {
    let vm = cx.vm("VM.Audit")?;
    let mut status = cluster::summary(vm);
    status["qmpstatus"] = json!(match vm.power {
        Power::Stopped => "stopped",
        Power::Running => "running",
        Power::Paused => "paused",
    });
    status["ha"] = json!({ "managed": u8::from(vm.ha) });
    data(status)
}

pub fn start(cx: &mut Context) -> Result<Answer> {
    cx.require("VM.PowerMgmt")?;
    cx.change_vm("qmstart", |vm, dc| {
        ensure(!vm.is_template(), "you can't start a vm if it's a template")?;
        if vm.get("lock") == Some("suspended") {
            vm.unset("lock");
        }
        vm.ensure_unlocked()?;
        ensure(
            vm.power == Power::Stopped,
            format!("VM {} already running", vm.id),
        )?;
        let mut iso = None;
        for (_, volume) in vm
            .volumes(true)
            .filter(|(_, volume)| volume.contains(":iso/"))
        {
            iso.get_or_insert(dc.existing_iso(vm, volume)?.clone());
        }
        let config = vm.config.clone();
        vm.boots.push(Boot { config, iso });
        vm.power = Power::Running;
        Ok(())
    })
}

pub fn stop(cx: &mut Context) -> Result<Answer> {
    cx.require("VM.PowerMgmt")?;
    cx.change_vm("qmstop", |vm, _| {
        vm.power = Power::Stopped;
        vm.ensure_unlocked()
    })
}

pub fn resume(cx: &mut Context) -> Result<Answer> {
    cx.require("VM.PowerMgmt")?;
    cx.change_vm("qmresume", |vm, _| {
        ensure(
            vm.power != Power::Stopped,
            format!("VM {} not running", vm.id),
        )?;
        vm.power = Power::Running;
        vm.ensure_unlocked()
    })
}

pub fn destroy(cx: &mut Context) -> Result<Answer> {
    let purge = cx.params.flag("purge").unwrap_or(false);
    ensure_destroyable(cx.vm("VM.Allocate")?, purge)?;
    cx.vm_task("qmdestroy", move |dc, vm| {
        ensure_destroyable(&vm, purge)?;
        vm.ensure_unlocked()?;
        dc.guests.remove(&vm.id);
        Ok(())
    })
}

fn ensure_destroyable(vm: &Guest, purge: bool) -> Result<()> {
    let id = vm.id;
    ensure(
        vm.get("protection") != Some("1"),
        format!("can't remove VM {id} - protection mode enabled"),
    )?;
    ensure(
        purge || !vm.ha,
        format!("unable to remove VM {id} - used in HA resources and purge parameter not set."),
    )?;
    ensure(
        vm.power == Power::Stopped,
        format!("VM {id} is running - destroy failed"),
    )
}
