//! Tests of where a machine's ISO goes, how it gets there, and what it is called.

use crate::world::*;

fn add_storage(w: &World, name: &str, storage: Storage, role: &str) {
    w.sim.edit(|dc| dc.storages.insert(name.into(), storage));
    w.allow(&format!("/storage/{name}"), role);
}

fn booted_from(w: &World, name: &str, spec: Value) -> Iso {
    w.add_machine(name, spec);
    w.wait_ready(name);
    w.vm(name).boots[0].iso.clone().expect("an ISO")
}

#[test]
fn the_default_is_a_storage_of_the_node_that_can_take_the_iso() {
    for w in &World::new_installations() {
        add_storage(w, "a-library", Storage::shared("iso"), "CapiISOs");
        add_storage(w, "b-forbidden", Storage::local("iso"), "CapiDisks");
        add_storage(w, "b-full", Storage::local("iso"), "CapiISOs");
        add_storage(w, "b-permanent", Storage::local("iso"), "PVEDatastoreUser");
        w.sim
            .pveum("role add Uploader --privs Datastore.AllocateTemplate")
            .unwrap();
        w.allow("/storage/b-permanent", "Uploader");
        w.sim.edit(|dc| dc.leave_free(NODES[0], "b-full", 1024));
        assert_eq!(
            booted_from(w, "web", json!({})).storage,
            MANUALS_ISO_STORAGE
        );
        assert_eq!(w.sim.calls_to("upload").len(), 1);
    }
}

#[test]
fn a_named_storage_is_the_only_one_that_is_used() {
    let settings = json!({"isoStorage": "site"});
    let w = World::build(Version::V1Alpha2, Options::default(), settings);
    add_storage(&w, "site", Storage::shared("iso"), "CapiISOs");
    add_storage(&w, "team", Storage::local("iso"), "CapiISOs");
    assert_eq!(booted_from(&w, "a", json!({})).storage, "site");
    let own = json!({"isoStorage": "team"});
    assert_eq!(booted_from(&w, "b", own.clone()).storage, "team");

    w.sim.edit(|dc| dc.leave_free(NODES[0], "team", 0));
    w.add_machine("c", own);
    w.wait_shown("c", "NoISOStorage", &["team is full"]);
    w.sim.edit(|dc| dc.leave_free(NODES[0], "team", 1 << 30));
    w.wait_ready("c");
}

#[test]
fn an_iso_has_vendor_data_and_a_name_that_no_later_vm_with_the_id_gets() {
    let w = World::start(Version::V1Alpha2);
    let first = booted_from(&w, "first", json!({}));
    let vm = w.vm("first");
    assert_eq!(first.name, iso_name(&vm));
    assert!(String::from_utf8_lossy(&first.bytes).contains("vendor-data"));
    w.remove_machine("first");
    let second = booted_from(&w, "second", json!({}));
    assert_eq!(w.vm("second").id, vm.id);
    assert_ne!(second.name, first.name);
}

#[test]
fn slow_ssh_is_explained_and_does_not_affect_a_shared_storage() {
    for w in &World::both_versions() {
        w.sim.edit(|dc| dc.node_mut(NODES[1]).ssh = Ssh::Slow);
        w.allow("/storage/shared", "CapiISOs");
        let remote = json!({"allowedNodes": [NODES[1]]});
        let shared = merged(remote.clone(), json!({"isoStorage": SHARED_STORAGE}));
        assert_eq!(booted_from(w, "shared", shared).storage, SHARED_STORAGE);

        w.add_machine("local", remote);
        w.wait_shown("local", "UploadFailed", &["SSH", "shared isoStorage"]);
        let machine = w.after_pass("local");
        assert_eq!(machine.reason(w.vm_condition()), "UploadFailed");
        w.sim.edit(|dc| dc.node_mut(NODES[1]).ssh = Ssh::Quick);
        w.wait_ready("local");
    }
}

/// Makes a ready machine look as an earlier release or, without a record, the original left it.
fn rename_iso(w: &World, name: &str, has_record: bool) {
    w.add_ready(name);
    w.while_paused(name, || {
        let vm = w.vm(name);
        w.sim.edit(|dc| {
            let iso = dc.isos.iter_mut().find(|it| it.name == iso_name(&vm));
            let iso = iso.expect("an ISO");
            iso.name = old_iso_name(vm.id);
            let drive = format!("{},media=cdrom", iso.volume());
            dc.vm_mut(name).set("ide0", &drive);
        });
        let iso = json!({"node": vm.node, "storage": MANUALS_ISO_STORAGE, "file": null});
        let state = has_record.then(|| json!({"iso": iso}).to_string());
        w.annotate(w.px_machines(), name, STATE, state.as_deref());
    });
}

#[test]
fn an_iso_under_the_old_name_is_still_removed() {
    for w in &World::both_versions() {
        for has_record in [true, false] {
            rename_iso(w, "joins", has_record);
            rename_iso(w, "leaves", has_record);
            assert!(w.after_pass("joins").holds("Ready"));
            assert_eq!(w.holdings().isos.len(), 2);
            w.join("joins");
            w.remove_machine("leaves");
            w.wait_until("both ISOs to go", || w.holdings().isos.is_empty());
            w.remove_machine("joins");
        }
    }
}
