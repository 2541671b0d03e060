//! Tests of which node and which ID a machine gets.

use crate::world::*;

const GIB: u64 = 1024;

const NO_ROOM: &str = "InsufficientResources";

/// Adds a machine, and returns its node once it is ready.
fn place(w: &World, cluster: &str, name: &str, spec: Value, owner: Value) -> String {
    w.add_machine_to(cluster, name, spec, owner);
    let machine = w.wait_ready(name);
    let node = w.vm(name).node;
    assert_eq!(machine.text("/status/proxmoxNode"), node);
    node
}

#[test]
fn roles_are_spread_separately() {
    for w in &World::both_versions() {
        w.sim.edit(|dc| {
            dc.add_node("small", 8 * GIB);
            dc.add_node("large", 32 * GIB);
        });
        w.add_cluster("roles", json!({"allowedNodes": ["small", "large"]}));
        let worker = |name, spec| place(w, "roles", name, spec, json!({}));
        assert_eq!(worker("first", json!({})), "large");
        let leader = place(w, "roles", "leader", json!({}), control_plane());
        assert_eq!(leader, "large");
        assert_eq!(worker("second", json!({})), "small");

        let own = json!({"allowedNodes": [NODES[2]]});
        let overruled = json!({"target": NODES[2], "allowedNodes": ["large"]});
        assert_eq!(worker("pinned", w.pick(overruled, own)), NODES[2]);
        let workers = [
            ("first", "large"),
            ("second", "small"),
            ("pinned", NODES[2]),
        ];
        w.wait_locations("roles", "workers", &workers);
        w.wait_locations("roles", "controlPlane", &[("leader", "large")]);
    }
}

#[test]
fn guests_and_unfinished_clones_take_memory() {
    for w in &World::both_versions() {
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
        w.add_machine("fits", spec.clone());
        w.wait_hits(&cloning, 1);
        w.add_machine("too-many", spec);
        w.wait_blocked("too-many", NO_ROOM);
        cloning.lift();
        w.wait_ready("fits");
        assert_eq!(w.vm("fits").node, "library");

        w.sim.edit(|dc| dc.guests.remove(&800));
        w.wait_ready("too-many");
        assert_eq!(w.vm("too-many").node, "busy");
    }
}

/// Checks `memoryAdjustment` on a node of 4 GiB, where the guest with this ID already has 6 GiB.
fn assert_room(w: &World, name: &str, percent: u32, room: u64, id: u32) {
    w.sim.edit(|dc| {
        dc.add_node(name, 4 * GIB);
        dc.add_container(id, name, 6 * GIB);
    });
    let hints = json!({"allowedNodes": [name], "schedulerHints": {"memoryAdjustment": percent}});
    w.add_cluster(name, hints);
    let greedy = format!("{name}-greedy");
    w.add_machine_to(name, &greedy, json!({"memoryMiB": room + 8}), json!({}));
    w.wait_blocked(&greedy, NO_ROOM);
    let spec = json!({"memoryMiB": room});
    assert_eq!(place(w, name, name, spec, json!({})), name);
}

#[test]
fn a_node_that_is_down_is_passed_over() {
    for w in &World::both_versions() {
        w.sim.edit(|dc| {
            dc.add_node("down", 32 * GIB);
            dc.add_node("up", 8 * GIB);
            dc.node_mut("down").online = false;
        });
        let either = json!({"allowedNodes": ["down", "up"]});
        assert_eq!(place(w, MAIN, "either", either, json!({})), "up");

        w.add_machine("patient", json!({"allowedNodes": ["down"]}));
        assert_not_failed(&w.wait_shown("patient", "WaitingForNodes", &[]));
        w.sim.edit(|dc| dc.node_mut("down").online = true);
        w.wait_ready("patient");
        assert_eq!(w.vm("patient").node, "down");
    }
}

#[test]
fn a_range_gives_its_lowest_free_id() {
    for w in &World::both_versions() {
        w.sim.edit(|dc| {
            dc.add_container(500, NODES[2], GIB);
        });
        let sibling = json!({
            "metadata": {"labels": {CLUSTER_NAME: MAIN}},
            "spec": w.machine_spec(json!({"virtualMachineID": 501})),
        });
        w.create(w.px_machines(), "sibling", sibling);
        let range = json!({"vmIDRange": {"start": 500, "end": 503}});
        for (name, id) in [("lower", 502), ("upper", 503)] {
            w.add_machine(name, range.clone());
            assert_eq!(vm_id(&w.wait_ready(name)), id);
        }
        w.add_machine("beyond", range);
        w.wait_blocked("beyond", NO_ROOM);
        w.sim.edit(|dc| dc.guests.remove(&500));
        assert_eq!(vm_id(&w.wait_ready("beyond")), 500);
    }
}

#[test]
fn memory_can_be_overcommitted() {
    for w in &World::both_versions() {
        assert_room(w, "tripled", 300, 6 * GIB, 810);
        assert_room(w, "unchecked", 0, 4 * GIB, 811);
    }
}

#[test]
fn a_machine_without_room_shows_the_present_figure_and_starts_when_memory_is_freed() {
    for w in &World::both_versions() {
        w.sim.edit(|dc| {
            dc.add_node("tight", 8 * GIB);
            dc.add_container(800, "tight", 4 * GIB);
            dc.add_container(801, "tight", 3 * GIB);
        });
        w.add_machine(
            "web",
            json!({"allowedNodes": ["tight"], "memoryMiB": 6 * GIB}),
        );
        for (id, free) in [(801, "has 1024 MiB"), (800, "has 4096 MiB")] {
            assert_not_failed(&w.wait_shown("web", NO_ROOM, &[free]));
            w.sim.edit(|dc| dc.guests.remove(&id));
        }
        w.wait_ready("web");
    }
}
