//! The figures in `/cluster/resources`, which lag.

use std::time::Duration;

use crate::client::*;

async fn lagging() -> Sim {
    let sim = Sim::with_vm().await;
    sim.configure(|options| options.resources_lag = Duration::MAX);
    sim
}

async fn entry(sim: &Sim, id: u32) -> Value {
    let listed = sim.get("/cluster/resources?type=vm").await.data();
    let mut entries = listed.as_array().unwrap().iter();
    entries
        .find(|it| it["vmid"] == id)
        .cloned()
        .unwrap_or_default()
}

#[tokio::test]
async fn a_clone_is_listed_without_figures_at_first() {
    let sim = lagging().await;
    assert_eq!(sim.run(CLONE, "newid=100&name=db").await, "OK");
    let expected = json!({
        "id": "qemu/100", "vmid": 100, "type": "qemu", "node": "pve1",
        "status": "unknown", "tags": "capi;ubuntu-2404",
    });
    assert_eq!(entry(&sim, 100).await, expected);
    sim.configure(|options| options.resources_lag = Duration::ZERO);
    assert_eq!(entry(&sim, 100).await["name"], "db");
}

#[tokio::test]
async fn memory_and_power_lag_but_tags_and_the_nodes_own_list_do_not() {
    let sim = lagging().await;
    assert_eq!(sim.put("memory=4096&tags=new").await, "200 OK");
    assert_eq!(sim.power("start").await, "OK");
    let shown = async || {
        let entry = entry(&sim, 200).await;
        json!([entry["maxmem"], entry["status"], entry["tags"]])
    };
    assert_eq!(shown().await, json!([2_u64 << 30, "stopped", "new"]));
    assert_eq!(
        sim.get("/nodes/pve1/qemu").await.data()[1]["maxmem"],
        4_u64 << 30
    );
    sim.edit(Datacenter::report_statistics);
    assert_eq!(shown().await, json!([4_u64 << 30, "running", "new"]));
}

#[tokio::test]
async fn a_template_that_was_just_converted_is_listed_as_a_vm() {
    let sim = lagging().await;
    sim.edit(|dc| dc.convert_to_template(200));
    assert_eq!(entry(&sim, 200).await["template"], 0);
    assert_eq!(sim.get(&format!("{VM}/config")).await.data()["template"], 1);
    sim.edit(Datacenter::report_statistics);
    assert_eq!(entry(&sim, 200).await["template"], 1);
}

#[tokio::test]
async fn a_destroyed_vm_leaves_the_list_at_once_and_its_name_to_the_next_with_its_id() {
    let sim = lagging().await;
    assert_eq!(sim.run(&format!("DELETE {VM}"), "").await, "OK");
    assert_eq!(entry(&sim, 200).await, Value::Null);
    assert_eq!(sim.run(CLONE, "newid=200&name=db").await, "OK");
    assert_eq!(entry(&sim, 200).await["name"], "web");
}
