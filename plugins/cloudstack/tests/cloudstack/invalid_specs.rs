//! Tests of machine specs that the cloud cannot satisfy.

use crate::world::*;

const FAILED: &str = "Warning/Creating: Creating CloudStack machine failed: ";

#[test]
fn a_spec_that_cannot_be_met_is_reported_until_fixed() {
    let w = World::start();
    let (medium, template, taken) = w.sim.edit(|cloud| {
        cloud.add_disk_offering("remote", Some(ZONES[1]), Some(5));
        cloud.add_shared_network(ZONES[0], "storage", "10.30.1.0/24");
        // Its subnet has room for five addresses of the range.
        cloud.add_shared_network(ZONES[0], "tiny", "10.30.2.0/28");
        while cloud.vms.len() < 5 {
            cloud.add_vm(ADMIN, "tiny", &format!("filler-{}", cloud.vms.len()));
        }
        cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "squatter");
        (
            cloud.service_offering(MEDIUM).unwrap().id.clone(),
            cloud.template(TEMPLATE).unwrap().id.clone(),
            cloud.vm("squatter").unwrap().nics[0].ip.to_string(),
        )
    });
    let own = SHARED_NETWORKS[0];
    let at = |ip: &str| json!({"networks": [{"name": own, "ip": ip}]});
    let crowded = json!({"networks": [{"name": own}, {"name": "tiny"}]});
    let fixable = [
        ("taken", at(&taken), vec![&*taken]),
        (
            "offering",
            json!({"offering": {"name": "Huge"}}),
            vec!["offering", "Huge"],
        ),
        (
            "image",
            json!({"template": {"name": "ubuntu"}}),
            vec!["template", "ubuntu"],
        ),
        (
            "disk",
            with_disk(json!({"name": "remote"})),
            vec!["disk offering", "remote"],
        ),
        ("crowded", crowded, vec!["tiny", "free"]),
    ];
    let sized = with_disk(json!({"name": FIXED_DISK, "customSizeInGB": 9}));
    let unfixable = [
        (
            "two-offerings",
            json!({"offering": {"id": medium}}),
            vec![SMALL, MEDIUM],
        ),
        (
            "two-images",
            json!({"template": {"id": template, "name": "arch"}}),
            vec![TEMPLATE, "arch"],
        ),
        (
            "sizeless",
            with_disk(json!({"name": CUSTOM_DISK})),
            vec![CUSTOM_DISK, "size"],
        ),
        ("sized", sized, vec![FIXED_DISK, "size"]),
        (
            "astray",
            json!({"networks": [{"name": "storage"}]}),
            vec!["networks[0]", own],
        ),
        (
            "outside",
            at("10.99.0.1"),
            vec!["10.99.0.1", "10.10.1.0/24"],
        ),
    ];
    for (name, spec, _) in unfixable.iter().chain(&fixable) {
        w.add_machine(name, spec.clone());
    }
    for (name, _, words) in unfixable.iter().chain(&fixable) {
        w.wait_outcome(CS_MACHINE, name, words);
        w.wait_machine_event(name, FAILED);
    }
    assert_eq!(w.sim.changes(), []);

    // One at a time, or another machine might be given the address that is wanted.
    w.sim.edit(|cloud| cloud.remove_vm("squatter"));
    w.annotate(CS_MACHINE, "taken", "retry", Some("now"));
    w.wait_ready("taken");
    w.sim.edit(|cloud| {
        let size = cloud.service_offering(LARGE).unwrap().size;
        cloud.add_service_offering("Huge", None, size);
        cloud.add_template("ubuntu", None, None);
        cloud.add_disk_offering("remote", Some(ZONES[0]), Some(5));
        cloud.remove_vm("filler-0");
    });
    for (name, ..) in &unfixable {
        w.delete(MACHINE, name);
    }
    for (name, ..) in &unfixable {
        w.wait_removed(name);
    }
    for (name, ..) in &fixable {
        let machine = w.wait_ready(name);
        assert_eq!(machine.text("/status/status"), "Success");
    }
    assert_eq!(w.sim.changes().len(), fixable.len());
}
