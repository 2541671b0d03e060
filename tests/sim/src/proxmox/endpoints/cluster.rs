//! Endpoints that read the state of the cluster, its nodes and its tasks.

use aws_lc_rs::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Power, Release,
    error::{Error, Result},
    schema::{Param, Type, optional},
};

pub const NEXT_ID: &[Param] = &[optional("vmid", Type::VmId)];

pub fn version(cx: &mut Context) -> Result<Answer> {
    let (version, release) = match cx.release() {
        Release::Old => ("7.4-3", "7.4"),
        Release::Early8 => ("8.2.2", "8.2"),
        Release::Late8 => ("8.4.1", "8.4"),
        Release::New => ("9.1.1", "9.1"),
    };
    data(json!({ "version": version, "release": release }))
}

pub fn status(cx: &mut Context) -> Result<Answer> {
    let nodes = &cx.dc().nodes;
    let online = nodes.values().filter(|node| node.online).count();
    let cluster = json!({
        "type": "cluster", "id": "cluster", "name": "simulated", "version": nodes.len(),
        "nodes": nodes.len(), "quorate": u8::from(online * 2 > nodes.len()),
    });
    let nodes = nodes.iter().map(|(name, node)| {
        json!({
            "type": "node", "id": format!("node/{name}"), "name": name,
            "online": u8::from(node.online), "local": u8::from(name == cx.node),
        })
    });
    data(Value::from_iter([cluster].into_iter().chain(nodes)))
}

/// Returns a free ID without reserving it. It also counts guests that the token cannot see.
pub fn next_id(cx: &mut Context) -> Result<Answer> {
    let is_free = |id: &u32| !cx.state.dc.guests.contains_key(id);
    match cx.params.number("vmid").or_else(|| (100..).find(is_free)) {
        Some(id) if !is_free(&id) => {
            Err(Error::parameter("vmid", format!("VM {id} already exists")))
        }
        free => data(free.map(|id| id.to_string())),
    }
}

pub fn node_status(cx: &mut Context) -> Result<Answer> {
    let node = cx.dc().resolve(cx.node)?;
    let total = node.memory_mib << 20;
    let guests = cx.state.dc.guests.values();
    let running = guests.filter(|guest| guest.node == cx.node && guest.power != Power::Stopped);
    let used = total.min(running.map(|guest| guest.memory_mib() << 20).sum());
    data(json!({
        "memory": { "total": total, "used": used, "free": total - used },
        "current-kernel": { "machine": if node.is_arm { "aarch64" } else { "x86_64" } },
    }))
}

/// Lists the root certificate, which any token may read. A real node also lists those it serves.
pub fn certificates(cx: &mut Context) -> Result<Answer> {
    let pem = &cx.state.dc.root_ca;
    let readable = CertificateDer::from_pem_slice(pem.as_bytes()).ok();
    data(Value::from_iter(readable.map(|certificate| {
        let hash = digest(&SHA256, &certificate);
        let pairs = Vec::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02X}")));
        json!({ "filename": "pve-root-ca.pem", "fingerprint": pairs.join(":"), "pem": pem })
    })))
}

/// Reports a task, which only the node that runs it knows.
pub fn task_status(cx: &mut Context) -> Result<Answer> {
    let upid = cx.params.required("upid");
    if !matches!(
        Vec::from_iter(upid.split(':'))[..],
        ["UPID", _, _, _, _, _, _, _, ""]
    ) {
        return Err(Error::parameter("upid", "unable to parse worker upid"));
    }
    let mut tasks = cx.state.tasks.all().iter();
    let task = tasks
        .find(|task| task.upid == upid && task.node == cx.node && !task.expired)
        .ok_or_else(|| Error::parameter("upid", "no such task"))?;
    if task.user != cx.caller.id {
        let path = format!("/nodes/{}", cx.params.required("node"));
        cx.caller.require(cx.dc(), &path, &["Sys.Audit"])?;
    }
    let mut status = json!({
        "upid": upid, "node": task.node, "type": task.kind, "id": task.id, "status": "running",
    });
    if let Some(exit) = &task.exit {
        status["status"] = json!("stopped");
        status["exitstatus"] = json!(exit);
    }
    data(status)
}
