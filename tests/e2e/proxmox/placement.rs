//! Tests of which node and which ID a machine gets. Each case has nodes of its own.

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_machine_gets_a_node_with_room_and_a_free_id);

const GIB: u64 = 1024;
const NO_ROOM: &str = "InsufficientResources";

async fn a_machine_gets_a_node_with_room_and_a_free_id(flavour: Flavour) {
    let w = World::start(flavour).await;
    tokio::join!(
        roles_are_spread_separately(&w),
        guests_and_unfinished_clones_take_memory(&w),
        memory_can_be_overcommitted(&w, "tripled", 300, 6 * GIB, 810),
        memory_can_be_overcommitted(&w, "unchecked", 0, 4 * GIB, 811),
        a_node_that_is_down_is_passed_over(&w),
        a_range_gives_its_lowest_free_id(&w),
    );
}

/// Adds a machine, and returns its node once it is ready.
async fn place(w: &World, cluster: &str, name: &str, spec: Value, owner: Value) -> String {
    w.add_machine_to(cluster, name, spec, owner).await;
    let machine = w.wait_ready(name).await;
    let node = w.vm(name).node;
    assert_eq!(machine.text("/status/proxmoxNode"), node);
    node
}

async fn roles_are_spread_separately(w: &World) {
    w.sim.edit(|dc| {
        dc.add_node("small", 8 * GIB);
        dc.add_node("large", 32 * GIB);
    });
    w.add_cluster("roles", json!({"allowedNodes": ["small", "large"]}))
        .await;
    let worker = async |name, spec| place(w, "roles", name, spec, json!({})).await;
    assert_eq!(worker("first", json!({})).await, "large");
    let leader = place(w, "roles", "leader", json!({}), control_plane());
    assert_eq!(leader.await, "large");
    assert_eq!(worker("second", json!({})).await, "small");

    let own = json!({"allowedNodes": [NODES[2]]});
    let overruled = json!({"target": NODES[2], "allowedNodes": ["large"]});
    assert_eq!(worker("pinned", w.pick(overruled, own)).await, NODES[2]);
    let workers = [
        ("first", "large"),
        ("second", "small"),
        ("pinned", NODES[2]),
    ];
    w.wait_locations("roles", "workers", &workers).await;
    w.wait_locations("roles", "controlPlane", &[("leader", "large")])
        .await;
}

async fn guests_and_unfinished_clones_take_memory(w: &World) {
    w.sim.edit(|dc| {
        dc.add_node("busy", 16 * GIB);
        dc.add_container(800, "busy", 6 * GIB);
        dc.add_vm(801, "busy", "off").set("memory", "6144").power = Power::Stopped;
        dc.add_node("library", 8 * GIB);
        dc.add_template(802, "library", "huge", &[])
            .set("memory", "8192");
    });
    let spec = json!({"allowedNodes": ["busy", "library"], "memoryMiB": 6 * GIB});
    let cloning = w.inject("fits", "clone", Effect::HoldTask);
    w.add_machine("fits", spec.clone()).await;
    cloning.wait_hits(1).await;
    w.add_machine("too-many", spec).await;
    w.wait_blocked("too-many", NO_ROOM).await;
    cloning.lift();
    w.wait_ready("fits").await;
    assert_eq!(w.vm("fits").node, "library");

    w.sim.edit(|dc| dc.guests.remove(&800));
    w.wait_ready("too-many").await;
    assert_eq!(w.vm("too-many").node, "busy");
}

/// Checks `memoryAdjustment` on a node of 4 GiB, where the guest with this ID already has 6 GiB.
async fn memory_can_be_overcommitted(w: &World, name: &str, percent: u32, room: u64, id: u32) {
    w.sim.edit(|dc| {
        dc.add_node(name, 4 * GIB);
        dc.add_container(id, name, 6 * GIB);
    });
    let hints = json!({"allowedNodes": [name], "schedulerHints": {"memoryAdjustment": percent}});
    w.add_cluster(name, hints).await;
    let greedy = format!("{name}-greedy");
    w.add_machine_to(name, &greedy, json!({"memoryMiB": room + 8}), json!({}))
        .await;
    w.wait_blocked(&greedy, NO_ROOM).await;
    let spec = json!({"memoryMiB": room});
    assert_eq!(place(w, name, name, spec, json!({})).await, name);
}

async fn a_node_that_is_down_is_passed_over(w: &World) {
    w.sim.edit(|dc| {
        dc.add_node("down", 32 * GIB);
        dc.add_node("up", 8 * GIB);
        dc.node_mut("down").online = false;
    });
    let either = json!({"allowedNodes": ["down", "up"]});
    assert_eq!(place(w, MAIN, "either", either, json!({})).await, "up");

    w.add_machine("patient", json!({"allowedNodes": ["down"]}))
        .await;
    assert_not_failed(&w.wait_shown("patient", "WaitingForNodes", &[]).await);
    w.sim.edit(|dc| dc.node_mut("down").online = true);
    w.wait_ready("patient").await;
    assert_eq!(w.vm("patient").node, "down");
}

async fn a_range_gives_its_lowest_free_id(w: &World) {
    w.sim.edit(|dc| {
        dc.add_container(500, NODES[2], GIB);
    });
    let sibling = json!({
        "metadata": {"labels": {CLUSTER_NAME: MAIN}},
        "spec": w.machine_spec(json!({"virtualMachineID": 501})),
    });
    w.create(w.px_machines(), "sibling", sibling).await;
    let range = json!({"vmIDRange": {"start": 500, "end": 503}});
    for (name, id) in [("lower", 502), ("upper", 503)] {
        w.add_machine(name, range.clone()).await;
        assert_eq!(vm_id(&w.wait_ready(name).await), id);
    }
    w.add_machine("beyond", range).await;
    w.wait_blocked("beyond", NO_ROOM).await;
    w.sim.edit(|dc| dc.guests.remove(&500));
    assert_eq!(vm_id(&w.wait_ready("beyond").await), 500);
}
