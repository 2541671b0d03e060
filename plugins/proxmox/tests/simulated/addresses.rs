//! Tests of which pools a machine's addresses come from, and of pools that overlap.

use crate::world::*;

fn with_own_pool(w: &World, is_default: Option<bool>) -> Value {
    let pool = w.add_pool("site", "10.9.0");
    let device = json!({"bridge": BRIDGE, "defaultIPv4": is_default, "ipPoolRef": [pool]});
    json!({"network": w.one_nic(device)})
}

#[test]
fn a_nic_with_a_pool_of_its_own_may_decline_the_clusters() {
    let w = World::start(Version::V1Alpha2);
    w.add_machine("own", with_own_pool(&w, Some(false)));
    assert_eq!(internal_ips(&w.wait_ready("own")), ["10.9.0.10"]);
    assert_eq!(w.names(CLAIM), ["own-net0-00-inet"]);
    assert!(w.vm("own").tags().contains(&"ip_net0_10.9.0.10"));

    let device = json!({"bridge": BRIDGE, "defaultIPv4": false});
    w.add_machine("poolless", json!({"network": w.one_nic(device)}));
    assert_eq!(internal_ips(&w.wait_ready("poolless")), ["10.0.0.10"]);
}

#[test]
fn a_machine_that_got_the_clusters_address_although_it_declined_keeps_it() {
    let w = World::start(Version::V1Alpha2);
    let metric = json!({"spec": {"ipv4Config": {"metric": 100}}});
    w.patch(w.px_clusters(), MAIN, metric);
    w.add_machine("old", with_own_pool(&w, None));
    let before = w.wait_ready("old");
    assert_eq!(w.names(CLAIM).len(), 2);
    w.while_paused("old", || {
        let spec = with_own_pool(&w, Some(false));
        w.patch(w.px_machines(), "old", json!({"spec": spec}));
        w.patch_status(w.px_machines(), "old", Value::Null);
    });
    let after = w.wait_ready("old");
    for field in ["addresses", "ipAddresses"] {
        assert_eq!(after["status"][field], before["status"][field]);
    }
}

fn add_twin_cluster(w: &World) {
    let spec = w.get(w.px_clusters(), MAIN)["spec"].clone();
    w.add_cluster("twin", spec);
    w.wait_event(w.px_clusters(), "twin", &["AddressesOverlap", MAIN]);
    assert!(!w.is_ready(&w.get(w.px_clusters(), "twin")));
}

#[test]
fn a_second_vm_with_the_same_address_starts_only_once_the_first_is_gone() {
    for w in &World::both_versions() {
        add_twin_cluster(w);
        w.add_machine("a", json!({}));
        w.add_machine_to("twin", "b", json!({}), json!({}));
        let is_blocked = |it: &Object| it.reason(w.vm_condition()) == "AddressInUse";
        let machines = w.wait_list(w.px_machines(), |all| all.iter().any(is_blocked));
        let [first, second] = if is_blocked(&machines[0]) {
            ["b", "a"]
        } else {
            ["a", "b"]
        };
        w.wait_ready(first);
        let holder = format!("ProxmoxMachine {first} has 10.0.0.10");
        w.wait_shown(second, "AddressInUse", &[&holder]);
        assert_eq!(w.calls_about(second, "start"), []);
        w.remove_machine(first);
        w.wait_ready(second);
    }
}

#[test]
fn the_same_address_may_be_used_on_another_vlan() {
    for w in &World::both_versions() {
        add_twin_cluster(w);
        w.add_ready("a");
        let network = w.one_nic(json!({"bridge": BRIDGE, "vlan": 7}));
        w.add_machine_to("twin", "b", json!({"network": network}), json!({}));
        assert_eq!(internal_ips(&w.wait_ready("b")), ["10.0.0.10"]);
    }
}

#[test]
fn a_forged_status_blocks_no_address() {
    let w = World::start(Version::V1Alpha2);
    let spec = json!({"virtualMachineID": FOREIGN_VM, "providerID": "proxmox://guess"});
    w.create(
        w.px_machines(),
        "forged",
        json!({"spec": w.machine_spec(spec)}),
    );
    let addresses = json!([{"net": "net0", "ipv4": ["10.0.0.10"]}]);
    let status = json!({"bootstrapDataProvided": true, "ipAddresses": addresses});
    w.patch_status(w.px_machines(), "forged", status);
    w.add_ready("web");
}
