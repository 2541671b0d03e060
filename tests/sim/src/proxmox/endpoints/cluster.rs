//! Endpoints that read the cluster, its nodes and its tasks.

use ring::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Guest, Kind, Power,
    error::{Error, Result},
    schema::{Param, Type, VMID, optional},
};

pub const NEXT_ID: &[Param] = &[optional("vmid", VMID)];
pub const RESOURCES: &[Param] = &[optional("type", Type::OneOf(&["vm", "node"]))];

pub fn version(cx: &mut Context) -> Result<Answer> {
    let (version, release) = if cx.is_old() {
        ("7.4-3", "7.4")
    } else {
        ("9.0.3", "9.0")
    };
    data(json!({ "version": version, "release": release }))
}

pub fn status(cx: &mut Context) -> Result<Answer> {
    cx.token.require("/", "Sys.Audit")?;
    let nodes = &cx.state.dc.nodes;
    let online = nodes.values().filter(|node| node.online).count();
    let cluster = json!({
        "type": "cluster", "id": "cluster", "name": "simulated", "version": nodes.len(),
        "nodes": nodes.len(), "quorate": u8::from(online * 2 > nodes.len()),
    });
    let nodes = nodes.iter().map(|(name, node)| {
        json!({ "type": "node", "id": format!("node/{name}"), "name": name, "online": u8::from(node.online) })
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

pub fn resources(cx: &mut Context) -> Result<Answer> {
    let wanted = |kind| cx.params.text("type").is_none_or(|wanted| wanted == kind);
    let guests = visible(cx)
        .filter(|_| wanted("vm"))
        .map(|guest| resource(cx, guest));
    let nodes = cx
        .state
        .dc
        .nodes
        .iter()
        .filter(|_| wanted("node"))
        .map(|(name, node)| {
            let status = if node.online { "online" } else { "offline" };
            json!({ "id": format!("node/{name}"), "type": "node", "node": name, "status": status })
        });
    data(Value::from_iter(guests.chain(nodes)))
}

/// Renders a guest's entry. Part of it comes from statistics that each node sends periodically.
fn resource(cx: &Context, guest: &Guest) -> Value {
    let lag = cx.state.options.resources_lag;
    let reported = guest.cloned_at.is_none_or(|time| time.elapsed() >= lag)
        && cx
            .state
            .dc
            .nodes
            .get(&guest.node)
            .is_some_and(|node| node.online);
    let mut entry = summary(guest);
    entry["template"] = json!(u8::from(guest.is_template()));
    if let (false, Some(entry)) = (reported, entry.as_object_mut()) {
        entry.retain(|key, _| !["name", "template", "maxmem"].contains(&key.as_str()));
        entry["status"] = json!("unknown");
    }
    let kind = match guest.kind {
        Kind::Vm => "qemu",
        Kind::Container => "lxc",
    };
    entry["id"] = json!(format!("{kind}/{}", guest.id));
    entry["type"] = json!(kind);
    entry["node"] = json!(guest.node);
    if let Some(pool) = &guest.pool {
        entry["pool"] = json!(pool);
    }
    entry
}

pub fn node_status(cx: &mut Context) -> Result<Answer> {
    cx.token
        .require(&format!("/nodes/{}", cx.node()), "Sys.Audit")?;
    let total = cx.state.dc.nodes[cx.node()].memory_mib << 20;
    let guests = cx.state.dc.guests.values();
    let running = guests.filter(|guest| guest.node == cx.node() && guest.power != Power::Stopped);
    let used = total.min(running.map(|guest| guest.memory_mib() << 20).sum());
    data(json!({ "memory": { "total": total, "used": used, "free": total - used } }))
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

pub fn vms(cx: &mut Context) -> Result<Answer> {
    list(cx, Kind::Vm)
}

pub fn containers(cx: &mut Context) -> Result<Answer> {
    list(cx, Kind::Container)
}

fn list(cx: &Context, kind: Kind) -> Result<Answer> {
    let guests = visible(cx).filter(|guest| guest.kind == kind && guest.node == cx.node());
    // The real order is arbitrary.
    data(Value::from_iter(guests.rev().map(|guest| {
        let mut entry = summary(guest);
        if cx.is_old() {
            entry["vmid"] = json!(guest.id.to_string());
            if !guest.is_template() {
                entry["template"] = json!("");
            }
        }
        entry
    })))
}

fn visible<'a>(cx: &'a Context) -> impl DoubleEndedIterator<Item = &'a Guest> {
    let guests = cx.state.dc.guests.values();
    guests.filter(|guest| cx.token.may(&format!("/vms/{}", guest.id), "VM.Audit"))
}

pub fn summary(guest: &Guest) -> Value {
    let mut entry = json!({
        "vmid": guest.id,
        "name": guest.name().map_or_else(|| format!("VM {}", guest.id), String::from),
        "status": if guest.power == Power::Stopped { "stopped" } else { "running" },
        "maxmem": guest.memory_mib() << 20,
    });
    if guest.is_template() {
        entry["template"] = json!(1);
    }
    for option in ["lock", "tags"] {
        if let Some(value) = guest.get(option) {
            entry[option] = json!(value);
        }
    }
    entry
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
        .find(|task| task.upid == upid && task.node == cx.node() && !task.expired)
        .ok_or_else(|| Error::parameter("upid", "no such task"))?;
    let mut status = json!({
        "upid": upid, "node": task.node, "type": task.kind, "id": task.id, "status": "running",
    });
    if let Some(exit) = &task.exit {
        status["status"] = json!("stopped");
        status["exitstatus"] = json!(exit);
    }
    data(status)
}
