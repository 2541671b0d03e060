//! Hosts that split a cluster between them.

use super::{version, wait_served};
use crate::host::world::*;

#[tokio::test]
async fn shards_have_their_own_lease_status_and_copy_and_do_not_fight() {
    let mut w = World::start(widget_probe()).await;
    w.host.stop().await;
    let far = w.add_namespace("far").await;
    let system = w.system();
    let start = async |namespace: &str| {
        let command = w.bed.host().arg("--leader-elect");
        command
            .arg(format!("--namespace={namespace}"))
            .start()
            .await
    };
    let hosts = [
        (start("far").await, &far),
        (start(w.namespace()).await, &*w),
    ];
    for (_, api) in &hosts {
        api.create(PROBE, "p", json!({"spec": {"steps": ["settings"]}}))
            .await;
    }

    let digest = w.bed.install(&version("2").await).await;
    let is_current =
        |plugin: &Object| plugin.holds("Ready") && plugin.text("/status/digest") == digest;
    let statuses = system
        .wait_list(WASM_PLUGIN, |all| {
            all.len() == 2 && all.iter().all(is_current)
        })
        .await;
    assert_eq!(
        statuses[0].name(),
        "probe",
        "a shard has replaced the unsharded host's status"
    );
    let mut shards = Vec::from_iter(statuses.iter().map(|plugin| plugin.text("/status/shard")));
    shards.sort();
    assert_eq!(shards, ["namespace=far", "namespace=tenant"]);
    let mut leases = system.list(LEASE).await;
    leases.retain(|lease| lease.namespace() == PLUGIN_NAMESPACE);
    assert_eq!(leases.len(), 2);

    let audit = w.bed.audit();
    for (host, api) in &hosts {
        wait_served(api, "p", "2").await;
        let own = format!("{}/p", api.namespace());
        assert!(
            host.passes()
                .iter()
                .all(|pass| pass.field("object") == Some(&own))
        );
    }
    // Each shard reconciles the plugin again, for a change that needs no write.
    system
        .annotate(CONFIG_MAP, "probe", "note", Some("seen"))
        .await;
    hosts[1].0.run_pass(PROBE, "p").await;
    let mut writes = audit.writes();
    writes.retain(|write| write.namespace == PLUGIN_NAMESPACE && !write.concerns(LEASE));
    assert!(writes.is_empty(), "{writes:#?}");

    system.delete(CONFIG_MAP, "probe").await;
    system.wait_list(WASM_PLUGIN, <[_]>::is_empty).await;
    let is_copy = |map: &Object| map.name().contains(".last-good");
    system
        .wait_list(CONFIG_MAP, |maps| !maps.iter().any(is_copy))
        .await;
}
