//! Tests of placement where storage is local to each node, as it is in a new installation.

use crate::world::*;

fn anywhere(spec: Value) -> Value {
    merged(spec, json!({"allowedNodes": NODES}))
}

fn node_of(w: &World, name: &str, spec: Value) -> String {
    w.add_machine(name, spec);
    w.wait_ready(name);
    w.vm(name).node
}

fn add_copy(w: &World, id: u32, node: &str) {
    w.sim.edit(|dc| {
        dc.add_template(id, node, TEMPLATE_NAME, &TEMPLATE_TAGS);
    });
    w.allow(&format!("/vms/{id}"), "CapiTemplate");
}

#[test]
fn a_local_template_serves_only_its_own_node_and_a_warning_says_so() {
    for w in &World::new_installations() {
        for name in ["first", "second"] {
            assert_eq!(node_of(w, name, anywhere(json!({}))), NODES[0]);
            assert_eq!(w.calls_about(name, "clone").len(), 1);
        }
        let words = ["NodesPassedOver", NODES[1], "local-lvm is not shared"];
        w.wait_event(w.px_machines(), "second", &words);

        w.add_machine("far", json!({"allowedNodes": [NODES[2]]}));
        w.wait_blocked("far", "NoUsableNode");
        w.wait_shown("far", "NoUsableNode", &["pve3 has no copy"]);
    }
}

#[test]
fn each_node_clones_its_own_copy_of_a_tagged_template() {
    for w in &World::new_installations() {
        add_copy(w, 9001, NODES[1]);
        let names = ["a", "b", "c", "d"];
        let nodes = names.map(|name| node_of(w, name, anywhere(selecting(&TEMPLATE_TAGS))));
        assert_eq!(sorted(nodes), ["pve1", "pve1", "pve2", "pve2"]);
        for name in names {
            let clone = only(w.calls_about(name, "clone"));
            let is_first = w.vm(name).node == NODES[0];
            let source = if is_first { "9000" } else { "9001" };
            assert_eq!(clone.param("vmid"), Some(source));
            assert_eq!(clone.param("target"), None);
        }

        w.sim.edit(|dc| dc.node_mut(NODES[1]).online = false);
        assert_eq!(node_of(w, "e", selecting(&TEMPLATE_TAGS)), NODES[0]);
    }
}

#[test]
fn a_shared_template_goes_only_where_the_clones_storage_allows() {
    for w in &World::both_versions() {
        let mut limited = Storage::shared("images");
        limited.nodes = Some([NODES[0], NODES[2]].map(String::from).into());
        w.sim.edit(|dc| dc.storages.insert("rack".into(), limited));
        w.allow("/storage/rack", "CapiDisks");
        for (storage, expected) in [
            (LOCAL_STORAGE, &NODES[..1]),
            ("rack", &[NODES[0], NODES[2]]),
            (SHARED_STORAGE, &NODES),
        ] {
            let names = ["a", "b", "c"].map(|name| format!("{storage}-{name}"));
            let spec = anywhere(json!({"storage": storage}));
            let nodes = names.each_ref().map(|name| node_of(w, name, spec.clone()));
            let mut nodes = sorted(nodes);
            nodes.dedup();
            assert_eq!(nodes, expected, "{storage}");
            for name in &names {
                assert_eq!(w.calls_about(name, "clone").len(), 1);
                w.remove_machine(name);
            }
        }
    }
}

#[test]
fn a_local_storage_that_the_token_cannot_see_costs_one_refusal() {
    let w = World::start(Version::V1Alpha2);
    w.sim.edit(|dc| {
        let iso = dc.add_iso(NODES[0], ISO_STORAGE, "installer.iso", b"data");
        let drive = format!("{},media=cdrom", iso.volume());
        dc.guest_mut(TEMPLATE).set("ide2", &drive);
    });
    for name in ["a", "b", "c"] {
        assert_eq!(node_of(&w, name, anywhere(json!({}))), NODES[0]);
    }
    assert_eq!(w.sim.calls_to("clone").len(), 4);
}

#[test]
fn the_manuals_privileges_suffice_for_a_machines_whole_life() {
    for release in [Release::Early8, Release::Late8, Release::New] {
        let w = World::new_installation(Version::V1Alpha2, release);
        w.sim.edit(|dc| {
            let template = dc.guest_mut(TEMPLATE).add_cloud_init_drive("ide2");
            template.set("machine", "q35").set("protection", "1");
        });
        let before = w.holdings();
        let spec = json!({"numCores": 4, "memoryMiB": 4096, "tags": ["blue"], "description": "x"});
        w.add_machine("web", anywhere(merged(spec, with_disk(20))));
        w.join("web");
        w.wait_ejected("web");
        w.remove_machine("web");
        assert_eq!(w.holdings(), before);
        assert_eq!(w.warnings("web"), ["NodesPassedOver"]);
    }
}
