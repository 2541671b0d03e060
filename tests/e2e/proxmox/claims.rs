//! Tests of which IPAddressClaims a machine creates, and of how it waits for their addresses.

use super::network_helpers::*;

scenarios!(upstream_shapes: a_machine_claims_an_address_from_each_pool_and_starts_once_it_has_all);

async fn a_machine_claims_an_address_from_each_pool_and_starts_once_it_has_all(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let kind = w.px_clusters();
    w.create(kind, "infra", json!({"spec": cluster_spec(dual_stack())}))
        .await;
    let renamed = json!({"spec": {"infrastructureRef": flavour.shape.reference(kind, "infra")}});
    let infrastructure = w.capi.pace().hold(capi::Step::ClusterInfrastructure);
    w.capi.add_cluster_with(&w, MAIN, kind, renamed).await;
    let tiny = subnet("10.1.0.7", 24, None);
    let tiny = w.add_pool(POOL, "tiny", tiny, json!({})).await;
    let wide = subnet("fd00::/120", 64, None);
    let wide = w.add_pool(GLOBAL_POOL, "wide", wide, json!({})).await;
    let storage = json!({"ipv4PoolRef": tiny, "ipv6PoolRef": wide});
    let spec = w.with_devices(&[json!({}), storage]);

    // None of these waits has a timer, so a watch ends each.
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    let allocation = w.ipam.pace().hold(ipam::Step::Allocation);
    w.add_machine("web", spec.clone()).await;
    let waiting = w.pick(
        "WaitingForClusterInfrastructure",
        "WaitingForClusterInfrastructureReady",
    );
    for (reason, hold) in [
        (waiting, infrastructure),
        ("WaitingForBootstrapData", bootstrap),
    ] {
        w.wait_shown("web", reason, &[]).await;
        w.host
            .assert_waits_without_timer(w.px_machines(), "web")
            .await;
        drop(hold);
    }
    let claims = w.wait_list(w.claims(), |claims| claims.len() == 4).await;
    let machine = w
        .wait_shown("web", "WaitingForStaticIPAllocation", &[])
        .await;
    let ends = w.pick(["inet", "inet6"], ["00-inet", "01-inet"]);
    let names = ["net0", "net1"].map(|device| ends.map(|end| format!("web-{device}-{end}")));
    let names = names.as_flattened().iter().map(String::as_str);
    let pools = ["infra-v4-icip", "infra-v6-icip", "tiny", "wide"];
    assert_eq!(pools_by_claim(&claims), Vec::from_iter(names.zip(pools)));
    assert_eq!(claims[3]["spec"]["poolRef"], wide);
    for (index, claim) in claims.iter().enumerate() {
        assert_controlled_by(claim, &machine);
        assert_eq!(claim.label(CLUSTER_NAME), Some(MAIN));
        let offset = ["0", "1"][index % 2];
        assert_eq!(claim.annotation(OFFSET), w.pick(None, Some(offset)));
        let is_default = w.pick(None, (index < 2).then_some("true"));
        assert_eq!(claim.annotation(DEFAULT_GATEWAY), is_default);
    }

    // The pause reaches the claims: only one of no Cluster is answered.
    w.capi.set_paused(MAIN, true).await;
    let spare = subnet("10.3.0.0/24", 24, None);
    let spare = w.add_pool(POOL, "spare", spare, json!({})).await;
    w.create(w.claims(), "loose", json!({"spec": {"poolRef": spare}}))
        .await;
    w.wait(w.claims(), "loose", |claim| !claim.finalizers().is_empty())
        .await;
    drop(allocation);
    w.wait(w.ip_addresses(), "loose", |_| true).await;
    assert_eq!(w.names(w.ip_addresses()).await, ["loose"]);
    assert_eq!(w.starts(), 0);
    w.capi.set_paused(MAIN, false).await;

    let machine = w.wait_ready("web").await;
    let v4 = "10.0.0.10";
    let v6 = "2001:db8::10";
    let expected = w.pick(
        json!({"net0": {"ipv4": v4, "ipv6": v6}, "net1": {"ipv4": "10.1.0.7", "ipv6": "fd00::1"}}),
        json!([
            {"net": "default", "ipv4": [v4], "ipv6": [v6]},
            {"net": "net0", "ipv4": [v4], "ipv6": [v6]},
            {"net": "net1", "ipv4": ["10.1.0.7"], "ipv6": ["fd00::1"]},
        ]),
    );
    assert_eq!(ip_addresses(&machine), expected);
    assert_eq!(internal_ips(&machine), [v4, v6]);
    assert_eq!(w.ip_tags("web"), ["ip_net0_10.0.0.10"]);

    // The next machine gets three of its four addresses, and the last when it is free.
    w.add_machine("next", spec).await;
    let is_refused = |claim: &Object| claim.reason("Ready") == "PoolExhausted";
    let starved = format!("next-net1-{}", ends[0]);
    w.wait(w.claims(), &starved, is_refused).await;
    w.wait_list(w.ip_addresses(), |all| all.len() == 8).await;
    w.host.run_pass(w.px_machines(), "next").await;
    w.wait_shown("next", "WaitingForStaticIPAllocation", &[])
        .await;
    assert_eq!((w.starts(), w.ip_tags("next")), (1, vec![]));
    w.remove_machine("web").await;
    w.wait_ready("next").await;
    assert_eq!(w.address_of(&starved).await, "10.1.0.7");
    w.wait_list(w.claims(), |claims| claims.len() == 5).await;
    restored_claims_are_taken_back(&w, "next").await;
}

/// A restore from a backup keeps neither a status nor an owner.
async fn restored_claims_are_taken_back(w: &World, name: &str) {
    let before = w.get(w.px_machines(), name).await;
    let claims = w.claims_of(name).await;
    let changes = w.sim.changes().len();
    w.while_paused(name, async || {
        for claim in &claims {
            let orphan = json!({"metadata": {"ownerReferences": null}});
            w.patch(w.claims(), claim.name(), orphan).await;
        }
        w.patch_status(w.px_machines(), name, Value::Null).await;
    })
    .await;
    let after = w.wait_ready(name).await;
    assert_eq!(ip_addresses(&after), ip_addresses(&before));
    for claim in &claims {
        let restored = w.get(w.claims(), claim.name()).await;
        assert_eq!(restored.uid(), claim.uid());
        assert_controlled_by(&restored, &after);
    }
    assert_eq!(w.sim.changes().len(), changes);
}
