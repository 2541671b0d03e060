//! Tests of machines of two clusters that are placed and cloned concurrently.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::world::*;

scenarios!(two_clusters_make_four_machines_each_and_leave_nothing_behind);

const CLUSTERS: [(&str, &str); 2] = [
    ("east", "10.0.0.10-10.0.0.13"),
    ("west", "10.0.0.20-10.0.0.23"),
];

async fn two_clusters_make_four_machines_each_and_leave_nothing_behind(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.holdings();
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    for (cluster, range) in CLUSTERS {
        let spec = json!({"allowedNodes": NODES, "ipv4Config": {"addresses": [range]}});
        w.add_cluster(cluster, spec).await;
        for name in names(cluster) {
            w.add_machine_to(cluster, &name, json!({}), json!({})).await;
        }
        w.wait_provisioned(cluster).await;
    }
    drop(bootstrap);

    let mut ids = BTreeSet::new();
    let mut addresses = BTreeSet::new();
    for (cluster, _) in CLUSTERS {
        let mut places = Vec::new();
        for name in names(cluster) {
            let machine = w.wait_ready(&name).await;
            let vm = w.vm(&name);
            assert_eq!((vm_id(&machine), vm.boots.len()), (vm.id, 1));
            let address = machine.text("/status/addresses/1/address");
            assert!(vm.tags().contains(&&*format!("ip_net0_{address}")));
            ids.insert(vm.id);
            addresses.insert(address.to_owned());
            places.push((name, vm.node));
        }
        let mut spread = NODES.map(|node| places.iter().filter(|(_, on)| on == node).count());
        spread.sort_unstable();
        assert_eq!(spread, [1, 1, 2], "{places:?}");
        let places = Vec::from_iter(places.iter().map(|(name, node)| (&**name, &**node)));
        w.wait_locations(cluster, "workers", &places).await;
    }
    assert_eq!((ids.len(), addresses.len()), (8, 8));
    assert_eq!(w.holdings().guests.len(), before.guests.len() + 8);

    join_all(CLUSTERS.map(|(cluster, _)| w.remove_cluster(cluster))).await;
    assert_eq!(w.holdings(), before);
    assert_eq!(w.changes_to(FOREIGN_VM_NAME), [""; 0]);
    assert_eq!(w.changes_to(TEMPLATE_NAME), [""; 0]);
    w.wait_list(flavour.shape.address(), <[_]>::is_empty).await;
}

fn names(cluster: &str) -> impl Iterator<Item = String> {
    (0..4).map(move |index| format!("{cluster}-{index}"))
}

#[tokio::test]
async fn a_vm_waits_for_an_address_that_another_namespace_uses_and_is_not_told_whose() {
    let w = World::start(Flavour::DEFAULT).await;
    w.add_machine("first", json!({})).await;
    w.wait_ready("first").await;
    let tenant = w.add_tenant("neighbour").await;
    let _ipam = Ipam::start(&tenant, w.bed.flavour.shape).await;
    let manifest = json!({"spec": w.machine_spec(json!({}))});
    w.add_machine_in(&tenant, "second", manifest).await;
    let is_blocked = |it: &Object| it.reason(w.vm_condition()) == "AddressInUse";
    let machine = tenant.wait(w.px_machines(), "second", is_blocked).await;
    let message = machine.message(w.vm_condition());
    assert!(message.starts_with("a machine of another namespace has 10.0.0.10"));
    assert_eq!(w.calls_about("second", "start"), []);

    let id = w.vm("first").id;
    w.sim.edit(|dc| dc.guests.remove(&id));
    w.wait_shown("first", "NotFound", &[]).await;
    let is_ready = |it: &Object| it.holds("Ready");
    tenant.wait(w.px_machines(), "second", is_ready).await;
}
