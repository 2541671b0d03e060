//! Several real plugins in one host process.

use capwasm_testbed::standin::byoh::{BYO_CLUSTER, BYO_HOST, BYO_MACHINE, BYOH, NewAgent};
use capwasm_testbed::standin::capi::Capi;
use capwasm_testbed::standin::metal::{
    BINDING, METAL, METAL_CLUSTER, METAL_MACHINE, MetalManager, SERVER,
};
use capwasm_testbed::{Bed, Flavour, Kind, PLUGIN_NAMESPACE, Plugin, kinds::*};
use serde_json::json;

async fn add(bed: &Bed, plugin: &str) {
    let digest = bed.install(&Plugin::built(plugin)).await;
    bed.wait_running(plugin, &digest).await;
}

async fn remove(bed: &Bed, plugin: &str) {
    let plugins = bed.api.within(PLUGIN_NAMESPACE);
    plugins.delete(CONFIG_MAP, plugin).await;
    plugins.wait_gone(WASM_PLUGIN, plugin).await;
}

#[tokio::test]
async fn plugins_share_one_watch_on_machines_and_come_and_go_without_disturbing_each_other() {
    let bed = Bed::lease(Flavour::DEFAULT, &[METAL, BYOH]).await;
    let api = &bed.api;
    let machines = bed.flavour.shape.machine();
    let audit = bed.audit();
    // Pairing Machines with Nodes is left to the plugin.
    let capi = Capi::start_without_node_refs(&bed).await;
    let manager = MetalManager::start(&bed).await;
    let mut host = bed.host().start().await;
    for (name, kind) in [("metal", METAL_CLUSTER), ("byo", BYO_CLUSTER)] {
        let endpoint = json!({"host": "192.0.2.1", "port": 6443});
        api.create(
            kind,
            name,
            json!({"spec": {"controlPlaneEndpoint": endpoint}}),
        )
        .await;
        capi.add_cluster(api, name, kind).await;
    }
    let add_machine = async |cluster, name: &str, kind: Kind, spec| {
        api.create(kind, name, json!({"spec": spec})).await;
        let version = json!({"spec": {"version": "v1.34.3"}});
        capi.add_machine_with(api, cluster, name, kind, version)
            .await;
        api.wait(kind, name, |machine| machine.holds("Ready")).await;
    };
    let add_metal = async |name: &str| {
        manager
            .register(name, json!({"spec": {"accepted": true}}))
            .await;
        add_machine(
            "metal",
            name,
            METAL_MACHINE,
            json!({"serverClassRef": {"name": "any"}}),
        )
        .await;
    };
    let add_byo = async |name: &str| {
        let agent = NewAgent::on(&bed, name)
            .await
            .skip_installation()
            .start()
            .await;
        add_machine("byo", name, BYO_MACHINE, json!({})).await;
        agent
    };
    let wait_paired = async |name| {
        api.wait(machines, name, |machine| {
            machine["status"]["nodeRef"].is_object()
        })
        .await;
    };

    add(&bed, "metal").await;
    add_metal("m1").await;
    add(&bed, "byoh").await;
    let _first_agent = add_byo("b1").await;
    add(&bed, "noderef").await;
    wait_paired("m1").await;
    wait_paired("b1").await;

    // Neither provider writes anything while the other goes and comes back.
    for (plugin, other_kind, other_name) in
        [("byoh", METAL_MACHINE, "m1"), ("metal", BYO_MACHINE, "b1")]
    {
        host.run_pass(METAL_MACHINE, "m1").await;
        host.run_pass(BYO_MACHINE, "b1").await;
        let meanwhile = bed.audit();
        remove(&bed, plugin).await;
        host.run_pass(other_kind, other_name).await;
        add(&bed, plugin).await;
        host.run_pass(other_kind, other_name).await;
        for kind in [
            METAL_MACHINE,
            BINDING,
            SERVER,
            BYO_MACHINE,
            BYO_HOST,
            machines,
        ] {
            let mut writes = meanwhile.writes();
            writes.retain(|write| write.concerns(kind));
            assert!(writes.is_empty(), "{writes:#?}");
        }
    }

    remove(&bed, "byoh").await;
    add_metal("m2").await;
    wait_paired("m2").await;
    add(&bed, "byoh").await;
    remove(&bed, "metal").await;
    let _second_agent = add_byo("b2").await;
    wait_paired("b2").await;

    // Each watch begins with a list, and is only resumed after that.
    let mut lists = audit.matching("list", machines);
    lists.retain(|list| list.name.is_empty());
    assert_eq!(lists.len(), 1, "{lists:#?}");
    assert!(audit.count("watch", machines) > 0 && host.is_running());
}
