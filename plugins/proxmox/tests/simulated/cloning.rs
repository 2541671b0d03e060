//! Tests of which template is cloned, and of how the clone is configured before it starts.

use crate::world::*;

const FLATCAR: u32 = 900;

const FLATCAR_GPU: u32 = 901;

const PLAINEST_DEBIAN: u32 = 911;

fn add_templates_and_storages(dc: &mut Datacenter) {
    for (id, tags) in [
        (FLATCAR, &["capi", "flatcar"][..]),
        (FLATCAR_GPU, &["capi", "flatcar", "gpu"]),
        (902, &["twin"]),
        (903, &["twin"]),
        (910, &["a", "b", "debian"]),
        (PLAINEST_DEBIAN, &["c", "debian"]),
        (912, &["d", "debian", "e"]),
    ] {
        dc.add_template(id, NODES[1], &format!("template-{id}"), tags);
    }
    dc.add_vm(920, NODES[0], "no-template")
        .set("tags", "capi;flatcar");
    dc.guest_mut(TEMPLATE).snapshots.push("golden".into());
    let mut disabled = Storage::local("iso");
    disabled.enabled = false;
    dc.storages.extend([
        ("a-disabled".into(), disabled),
        ("b-disks".into(), Storage::shared("images")),
        ("c-isos".into(), Storage::local("iso")),
    ]);
}

#[test]
fn selectors_find_one_template() {
    for w in &World::both_versions() {
        w.sim.edit(add_templates_and_storages);
        let mut cases = vec![
            ("exact", None, &["Flatcar", "capi"][..], Some(FLATCAR)),
            ("part", None, &["gpu"], None),
            ("twins", None, &["twin"], None),
        ];
        if w.version == Version::V1Alpha2 {
            let unique = Some("uniqueSubset");
            let best = Some("bestSubset");
            cases.extend([
                ("unique", unique, &["gpu"][..], Some(FLATCAR_GPU)),
                ("ambiguous", unique, &["flatcar"], None),
                ("best", best, &["debian"], Some(PLAINEST_DEBIAN)),
                ("tie", best, &["capi"], None),
            ]);
        }
        let check = |(name, policy, tags, template): (_, Option<&str>, _, Option<u32>)| {
            let policy = json!({"templateSelector": {"matchPolicy": policy}});
            w.add_machine(name, merged(selecting(tags), policy));
            let Some(template) = template else {
                w.wait_blocked(name, "VMTemplateNotFound");
                return w.remove_machine(name);
            };
            w.wait_ready(name);
            let clones = w.calls_about(name, "clone");
            assert_eq!(clones[0].param("vmid"), Some(&*template.to_string()));
            assert_eq!(w.vm(name).node, NODES[1]);
        };
        cases.into_iter().for_each(check);
    }
}

/// The template was made from a machine's VM, so its description has that machine's mark.
#[test]
fn a_template_may_come_late() {
    for w in &World::both_versions() {
        w.add_machine("patient", selecting(&["late"]));
        w.wait_blocked("patient", "VMTemplateNotFound");
        w.sim.edit(|dc| {
            dc.add_template(930, NODES[0], "late", &["late"])
                .set("description", "golden\n\ncapwasm mark of VM 930: a/b/01");
        });
        let machine = w.wait_ready("patient");
        assert_described(w, &machine, "golden");
    }
}

#[test]
fn a_template_that_has_just_been_converted_is_awaited() {
    for w in &World::both_versions() {
        w.sim.edit(|dc| {
            dc.add_vm(930, NODES[0], "fresh").set("tags", "fresh").power = Power::Stopped;
            dc.convert_to_template(930);
        });
        w.add_machine("patient", selecting(&["fresh"]));
        w.wait_blocked("patient", "VMTemplateNotFound");
        w.sim.edit(Datacenter::report_statistics);
        w.wait_ready("patient");
    }
}

#[track_caller]
fn assert_described(w: &World, machine: &Object, notes: &str) {
    let vm = w.vm(machine.name());
    let mark = machine.annotation(MARK).unwrap();
    let expected = format!("{notes}\n\ncapwasm mark of VM {}: {mark}", vm.id);
    assert_eq!(vm.get("description"), Some(&*expected));
}

#[test]
fn options_reach_the_clone() {
    for w in &World::both_versions() {
        w.sim.edit(add_templates_and_storages);
        w.allow("/storage/b-disks", "CapiDisks");
        for storage in ["a-disabled", "c-isos"] {
            w.allow(&format!("/storage/{storage}"), "CapiISOs");
        }
        let description = "a; b & c = 100%";
        let spec = json!({
            "format": "qcow2", "storage": "b-disks", "pool": POOL, "snapName": "golden",
            "description": description,
        });
        w.add_machine("full", spec);
        w.add_machine("linked", json!({"full": false}));
        let machine = w.wait_ready("full");
        w.wait_ready("linked");

        let clone = w.calls_about("full", "clone").remove(0);
        assert_eq!(
            ["full", "format", "storage", "snapname"].map(|name| clone.param(name)),
            ["1", "qcow2", "b-disks", "golden"].map(Some)
        );
        let vm = w.vm("full");
        assert_eq!(vm.pool.as_deref(), Some(POOL));
        assert_described(w, &machine, description);
        assert_eq!(vm.boots[0].iso.as_ref().expect("an ISO").storage, "c-isos");
        assert_eq!(w.calls_about("linked", "clone")[0].param("full"), Some("0"));
    }
}

#[test]
fn hardware_is_set_once() {
    for w in &World::both_versions() {
        let check = |name: &str, bridge: &str| {
            let nic = json!({"bridge": bridge, "model": "e1000", "vlan": 42});
            let spec = json!({
                "numSockets": 2, "numCores": 4, "memoryMiB": 4096, "tags": ["Blue", "capi"],
                "network": w.one_nic(nic),
            });

            w.add_machine(name, merged(spec, with_disk(25)));
            w.wait_until("the clone", || w.has_vm(name));
            let fresh = w.vm(name);

            w.wait_ready(name);

            let vm = w.vm(name);
            assert_eq!(vm.boots[0].config, vm.config);
            assert_eq!(
                ["sockets", "cores"].map(|o| vm.get(o)),
                ["2", "4"].map(Some)
            );
            assert_eq!(vm.memory_mib(), 4096);
            assert_eq!(vm.property("scsi0", "size"), Some("25G"));
            assert_eq!(
                ["e1000", "bridge", "tag"].map(|key| vm.property("net0", key)),
                [fresh.mac("net0"), Some(bridge), Some("42")]
            );
            for tag in ["blue", "capi", "ubuntu-2404"] {
                assert!(vm.tags().contains(&tag), "{:?}", vm.tags());
            }
            let mut writes = w.calls_about(name, "set-config");
            writes.retain(|call| call.param("net0").is_some());
            assert_eq!(writes.len(), 1, "{writes:#?}");

            let more = json!({"spec": {"numCores": 8, "memoryMiB": 8192}});
            w.patch(w.px_machines(), name, more);
            w.after_pass(name);
            assert_eq!(w.vm(name), vm);
        };
        check("dash", "br-lan");
        check("dot", "vmbr0.10");
    }
}

/// The template has two cores, and a disk that is larger than this.
#[test]
fn what_matches_is_left_alone() {
    for w in &World::both_versions() {
        w.add_machine("same", merged(with_disk(8), json!({"numCores": 2})));
        w.wait_ready("same");
        assert_eq!(w.calls_about("same", "resize"), []);
        assert_eq!(w.vm("same").property("scsi0", "size"), Some("10G"));
        for write in w.calls_about("same", "set-config") {
            let options = ["sockets", "cores", "memory", "description", "net0"];
            assert_eq!(options.map(|option| write.param(option)), [None; 5]);
        }
    }
}
