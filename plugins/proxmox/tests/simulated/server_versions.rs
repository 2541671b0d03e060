//! Tests of an old server, and of one behind a proxy that drops the text of errors.

use crate::world::*;

#[test]
fn an_old_server_works_even_when_errors_lose_their_text() {
    for version in [Version::V1Alpha1, Version::V1Alpha2] {
        assert_old_server_works(version);
    }
}

fn assert_old_server_works(version: Version) {
    let old = Options {
        release: Release::Old,
        ..Options::default()
    };
    let w = World::start_with(version, old);
    let before = w.holdings();
    create_and_delete(&w, "direct");
    w.sim
        .configure(|options| options.proxy_loses_phrases = true);
    create_and_delete(&w, "proxied");

    for name in ["gone", "moved", "erring", "hidden"] {
        w.add_machine(name, json!({"pool": null}));
    }
    w.add_machine("cut-off", json!({"allowedNodes": [NODES[1]]}));
    for name in ["gone", "moved", "erring", "hidden", "cut-off"] {
        w.wait_ready(name);
    }
    let gone = w.vm("gone").id;
    let hidden = format!("/vms/{}", w.vm("hidden").id);
    let errors = ["status", "get-config"].map(|read| w.inject("erring", read, Effect::Fail(500)));
    w.sim.edit(|dc| {
        dc.guests.remove(&gone);
        dc.vm_mut("moved").node = NODES[2].into();
        dc.grant(&hidden, "capi@pve", "NoAccess");
        dc.node_mut(NODES[1]).online = false;
    });

    w.remove_machine("gone");
    w.remove_machine("moved");
    assert_not_taken_for_gone(&w, "erring", "500");
    assert_not_taken_for_gone(&w, "hidden", "token");
    assert_not_taken_for_gone(&w, "cut-off", "595");

    drop(errors);
    w.sim.edit(|dc| {
        dc.revoke(&hidden, "capi@pve");
        dc.node_mut(NODES[1]).online = true;
    });
    w.remove_cluster(MAIN);
    assert_eq!(w.holdings(), before);
}

fn create_and_delete(w: &World, name: &str) {
    let spec = json!({"allowedNodes": [NODES[1]], "memoryMiB": 4096});
    let spec = merged(merged(selecting(&TEMPLATE_TAGS), spec), with_disk(20));
    w.add_machine(name, spec);
    w.join(name);
    w.wait_ejected(name);
    let vm = w.vm(name);
    assert_eq!((&*vm.node, vm.memory_mib()), (NODES[1], 4096));
    assert_mentions(&vm.boots[0].config["scsi0"], &["size=20G"]);
    w.remove_machine(name);
    assert!(!w.has_vm(name));
}

fn assert_not_taken_for_gone(w: &World, name: &str, cause: &str) {
    assert_ne!(w.after_pass(name).reason(w.vm_condition()), "NotFound");
    w.begin_removal(name);
    let machine = w.after_pass(name);
    assert_mentions(machine.message(w.vm_condition()), &[cause]);
    assert_not_failed(&machine);
}
