//! Endpoints that list the guests, nodes and storages that a token may see.

use serde_json::{Value, json};

use super::context::{Answer, Context, data};
use crate::proxmox::{
    Guest, Kind, Release,
    error::Result,
    schema::{Param, Type, optional},
    statistics::Figures,
};

pub const PARAMS: &[Param] = &[optional(
    "type",
    Type::OneOf(&["vm", "storage", "node", "sdn"]),
)];

pub fn all(cx: &mut Context) -> Result<Answer> {
    let wanted = |kind| cx.params.text("type").is_none_or(|wanted| wanted == kind);
    let guests = visible(cx).filter(|_| wanted("vm"));
    let nodes = cx.dc().nodes.keys();
    let guests = guests.map(|guest| guest_entry(cx, guest));
    let listed_nodes = nodes.clone().filter(|_| wanted("node"));
    let storages = nodes.filter(|_| wanted("storage"));
    data(Value::from_iter(
        guests
            .chain(listed_nodes.map(|name| node_entry(cx, name)))
            .chain(storages.flat_map(|node| storage_entries(cx, node))),
    ))
}

/// A guest's entry. Its figures come from its node's last report, and the rest is fresh.
fn guest_entry(cx: &Context, guest: &Guest) -> Value {
    let mut entry = match cx.dc().reported_figures(guest) {
        Some(figures) => describe(guest, &figures, Some(0)),
        None => with_labels(guest, json!({ "status": "unknown" })),
    };
    let kind = match guest.kind {
        Kind::Vm => "qemu",
        Kind::Container => "lxc",
    };
    entry["id"] = json!(format!("{kind}/{}", guest.id));
    entry["type"] = json!(kind);
    entry["node"] = json!(guest.node);
    let pool = guest.pool.as_ref();
    if let Some(pool) = pool.filter(|it| cx.may(&format!("/pool/{it}"), "Pool.Audit")) {
        entry["pool"] = json!(pool);
    }
    let configured = guest.ha_options.get("state").filter(|_| guest.ha);
    if let Some(state) = cx
        .dc()
        .ha
        .state_of(guest)
        .or(configured.map(String::as_str))
    {
        entry["hastate"] = json!(state);
    }
    entry
}

fn node_entry(cx: &Context, name: &str) -> Value {
    let node = &cx.dc().nodes[name];
    let status = if node.online { "online" } else { "offline" };
    let mut entry =
        json!({ "id": format!("node/{name}"), "type": "node", "node": name, "status": status });
    if node.online && cx.may(&format!("/nodes/{name}"), "Sys.Audit") {
        entry["maxmem"] = json!(node.memory_mib << 20);
    }
    entry
}

fn storage_entries<'a>(cx: &'a Context, node: &'a str) -> impl Iterator<Item = Value> {
    let dc = cx.dc();
    let storages = dc.storages.iter().filter(move |(name, storage)| {
        storage.is_enabled_on(node) && cx.may(&format!("/storage/{name}"), "Datastore.Audit")
    });
    storages.map(move |(name, storage)| {
        let mut entry = json!({
            "id": format!("storage/{node}/{name}"), "type": "storage", "storage": name, "node": node,
            "plugintype": storage.kind.name(), "content": storage.content,
            "shared": u8::from(storage.shared), "status": "unknown",
        });
        if storage.active && dc.nodes[node].online {
            entry["status"] = json!("available");
            entry["maxdisk"] = json!(storage.total);
            entry["disk"] = json!(storage.total - dc.free(node, name));
        }
        entry
    })
}

pub fn vms(cx: &mut Context) -> Result<Answer> {
    on_node(cx, Kind::Vm)
}

pub fn containers(cx: &mut Context) -> Result<Answer> {
    on_node(cx, Kind::Container)
}

fn on_node(cx: &Context, kind: Kind) -> Result<Answer> {
    let guests = visible(cx).filter(|guest| guest.kind == kind && guest.node == cx.node);
    // The real order is arbitrary.
    data(Value::from_iter(guests.rev().map(|guest| {
        let mut entry = summary(guest);
        if cx.release() == Release::Old {
            entry["vmid"] = json!(guest.id.to_string());
            if !guest.is_template() {
                entry["template"] = json!("");
            }
        }
        entry
    })))
}

fn visible<'a>(cx: &'a Context) -> impl DoubleEndedIterator<Item = &'a Guest> {
    let guests = cx.dc().guests.values();
    guests.filter(|guest| cx.may(&format!("/vms/{}", guest.id), "VM.Audit"))
}

/// What a guest's own node says of it.
pub fn summary(guest: &Guest) -> Value {
    describe(guest, &Figures::of(guest), None)
}

/// `no_template` is the value of `template` for a guest that is not one.
fn describe(guest: &Guest, figures: &Figures, no_template: Option<u8>) -> Value {
    let mut entry = json!({
        "name": figures.name,
        "status": if figures.is_running { "running" } else { "stopped" },
        "maxmem": figures.memory_mib << 20,
    });
    if let Some(flag) = figures.is_template.then_some(1).or(no_template) {
        entry["template"] = json!(flag);
    }
    with_labels(guest, entry)
}

fn with_labels(guest: &Guest, mut entry: Value) -> Value {
    entry["vmid"] = json!(guest.id);
    for option in ["lock", "tags"] {
        if let Some(value) = guest.get(option) {
            entry[option] = json!(value);
        }
    }
    entry
}
