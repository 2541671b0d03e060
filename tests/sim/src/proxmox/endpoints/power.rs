//! Endpoints that start, stop and destroy a VM.

use serde_json::json;

use super::{
    context::{Answer, Context, data},
    resources,
};
use crate::proxmox::{
    Datacenter, Guest, Power, Release,
    error::{Result, ensure},
    schema::{Param, Type, optional},
    tasks::Work,
};

pub const TIMEOUT: &[Param] = &[optional("timeout", Type::Between(0, u32::MAX))];
pub const DESTROY: &[Param] = &[
    optional("purge", Type::Flag),
    optional("destroy-unreferenced-disks", Type::Flag),
];

pub fn status(cx: &mut Context) -> Result<Answer> {
    let vm = cx.vm()?;
    let mut status = resources::summary(vm);
    status["qmpstatus"] = json!(match vm.power {
        Power::Stopped => "stopped",
        Power::Running => "running",
        Power::Paused => "paused",
    });
    status["ha"] = match vm.wanted_state() {
        Some(_) => json!({ "managed": 1, "state": cx.dc().ha.state_of(vm) }),
        None => json!({ "managed": 0 }),
    };
    if vm.wanted_state().is_some() && cx.release() < Release::New {
        status["ha"]["group"] = json!(vm.ha_options.get("group"));
    }
    if vm.has_agent_channel() {
        status["agent"] = json!(1);
    }
    data(status)
}

pub fn start(cx: &mut Context) -> Result<Answer> {
    let request = ha_request(cx, "hastart", |dc, id| {
        if let Some(vm) = dc.guests.get_mut(&id).filter(|vm| vm.ha) {
            vm.ha_options.insert("state".into(), "started".into());
        }
    });
    request.map_or_else(|| cx.change_vm("qmstart", Guest::start), Ok)
}

pub fn stop(cx: &mut Context) -> Result<Answer> {
    let request = ha_request(cx, "hastop", |dc, id| dc.ha.request_stop(id));
    request.map_or_else(|| cx.change_vm("qmstop", |vm, _| vm.stop()), Ok)
}

/// For a VM that HA manages, a task that only tells the manager which state is wanted.
fn ha_request(cx: &Context, kind: &'static str, file: fn(&mut Datacenter, u32)) -> Option<Answer> {
    let id = cx.params.id("vmid");
    cx.dc().guests.get(&id)?.wanted_state()?;
    Some(Answer::Task(Work::new(cx.node, kind, id, move |dc| {
        file(dc, id);
        Ok(())
    })))
}

pub fn resume(cx: &mut Context) -> Result<Answer> {
    if cx.vm().is_ok_and(Guest::is_hibernated) {
        return cx.change_vm("qmresume", Guest::start);
    }
    let stopped = format!("VM {} not running", cx.params.id("vmid"));
    ensure(cx.vm().is_ok_and(|vm| vm.power != Power::Stopped), &stopped)?;
    cx.change_vm("qmresume", |vm, _| {
        ensure(vm.power != Power::Stopped, stopped)?;
        vm.power = Power::Running;
        vm.ensure_unlocked()
    })
}

pub fn destroy(cx: &mut Context) -> Result<Answer> {
    let purge = cx.params.flag("purge").unwrap_or(false);
    let purges_rules = purge && cx.release() == Release::New;
    ensure_destroyable(cx.vm()?, purge)?;
    cx.vm_task("qmdestroy", move |dc, vm| {
        ensure_destroyable(&vm, purge)?;
        if !vm.is_hibernated() {
            vm.ensure_unlocked()?;
        }
        dc.guests.remove(&vm.id);
        let path = format!("/vms/{}", vm.id);
        dc.acl.retain(|grant| grant.path != path);
        if purges_rules && vm.ha {
            dc.ha.purge(&format!("vm:{}", vm.id));
        }
        Ok(())
    })
}

fn ensure_destroyable(vm: &Guest, purge: bool) -> Result<()> {
    let id = vm.id;
    vm.ensure_unprotected(&format!("VM {id}"))?;
    ensure(
        purge || !vm.ha,
        format!("unable to remove VM {id} - used in HA resources and purge parameter not set."),
    )?;
    ensure(
        vm.power == Power::Stopped,
        format!("VM {id} is running - destroy failed"),
    )
}
