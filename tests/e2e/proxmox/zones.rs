//! Tests of what v1alpha2 adds to addressing: zones, default flags and lists of pools.

use super::network_helpers::*;

scenarios!(v1beta2:
    zones_and_flags_choose_a_machine_s_default_pools,
    a_claim_that_is_not_as_expected_is_named_and_left_alone,
);

fn zone(name: &str, families: Value) -> Value {
    merged(
        json!({"zone": name, "dnsServers": ["192.0.2.53"]}),
        families,
    )
}

fn in_zone(zone: &str, spec: Value) -> Value {
    merged(spec, json!({"network": {"zone": zone}}))
}

async fn zones_and_flags_choose_a_machine_s_default_pools(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let v4 = |n: u8| subnet(&format!("10.{n}.0.10/31"), 24, Some(&format!("10.{n}.0.1")));
    let v6 = subnet("fd00::10/127", 64, Some("fd00::1"));
    let mut zones = vec![
        zone("east", json!({"ipv4Config": v4(1), "ipv6Config": v6})),
        zone("west", json!({"ipv6Config": v6})),
        zone("north", json!({"ipv4Config": v4(2)})),
    ];
    w.add_cluster(MAIN, json!({"zoneConfig": zones})).await;
    let cluster = w.wait_provisioned(MAIN).await;
    let pools = [
        ("east", "V4", "main-east-v4-icip"),
        ("east", "V6", "main-east-v6-icip"),
        ("north", "V4", "main-north-v4-icip"),
        ("default", "V4", "main-v4-icip"),
        ("west", "V6", "main-west-v6-icip"),
    ];
    let listed = cluster.items("/status/inClusterIPPoolRef");
    let by_zone = cluster.items("/status/inClusterZoneRef");
    assert_eq!(w.names(POOL).await, pools.map(|(.., name)| name));
    assert_eq!((listed.len(), by_zone.len()), (5, 4));
    for (zone, family, name) in pools {
        assert!(listed.contains(&json!({"name": name})), "{cluster:?}");
        let entry = by_zone.iter().find(|entry| entry["zone"] == zone).unwrap();
        assert_eq!(entry[format!("inClusterIPPoolRef{family}")]["name"], name);
        let pool = w.get(POOL, name).await;
        assert_eq!(pool.label(ZONE).unwrap_or("default"), zone);
    }
    let unlabel = json!({"metadata": {"labels": {ZONE: null}}});
    w.patch(POOL, "main-west-v6-icip", unlabel).await;

    let extra = subnet("10.5.0.0/24", 24, None);
    let extra = w.add_pool(POOL, "extra", extra, json!({})).await;
    let flagged = json!({"defaultIPv4": true, "ipPoolRef": [extra, extra], "queues": 4});
    let spec = in_zone("east", w.with_devices(&[json!({}), flagged, json!({})]));
    let elsewhere = json!({"spec": {"failureDomain": "north"}});
    w.add_machine_to(MAIN, "web", spec, elsewhere).await;
    w.add_machine("plain", json!({})).await;
    w.add_machine("early", in_zone("south", json!({}))).await;

    let web = w.wait_ready("web").await;
    let claims = w.claims_of("web").await;
    let expected = [
        ("web-net0-00-inet", "main-east-v6-icip"),
        ("web-net1-00-inet", "main-east-v4-icip"),
        ("web-net1-01-inet", "extra"),
        ("web-net1-02-inet", "extra"),
    ];
    assert_eq!(pools_by_claim(&claims), expected);
    let marks = Vec::from_iter(claims.iter().map(|claim| {
        let annotations = [OFFSET, DEFAULT_GATEWAY].map(|key| claim.annotation(key));
        json!([annotations[0], annotations[1], claim.label(ZONE)])
    }));
    let default = json!(["0", "true", "east"]);
    let added = |offset| json!([offset, null, null]);
    assert_eq!(marks, [default.clone(), default, added("1"), added("2")]);
    let first = w.address_of("web-net1-01-inet").await;
    let second = w.address_of("web-net1-02-inet").await;
    let expected = json!([
        {"net": "default", "ipv4": ["10.1.0.10"], "ipv6": ["fd00::10"]},
        {"net": "net0", "ipv6": ["fd00::10"]},
        {"net": "net1", "ipv4": ["10.1.0.10", first, second]},
    ]);
    assert_eq!(ip_addresses(&web), expected);
    assert_eq!(internal_ips(&web), ["10.1.0.10", "fd00::10"]);
    assert_eq!(w.ip_tags("web"), ["ip_net0_10.1.0.10"]);
    assert_mentions(w.vm("web").get("net1").unwrap(), &[",queues=4"]);
    let config = w.seed("web").await.netplan().await;
    let ethernets = &config["network"]["ethernets"];
    assert_eq!(
        ethernets["eth1"]["nameservers"]["addresses"],
        json!(["10.0.0.2"])
    );
    let addresses = json!([
        "10.1.0.10/24",
        format!("{first}/24"),
        format!("{second}/24")
    ]);
    assert_eq!(ethernets["eth1"]["addresses"], addresses);
    w.wait_machine("web", |web| web.label(ZONE) == Some("east"))
        .await;
    assert_eq!(internal_ips(&w.wait_ready("plain").await), ["10.0.0.10"]);

    let early = w.wait_shown("early", "UnknownZone", &["south"]).await;
    assert_eq!(early.label(ZONE), None);
    zones.push(zone("south", json!({"ipv4Config": v4(3)})));
    w.patch(
        w.px_clusters(),
        MAIN,
        json!({"spec": {"zoneConfig": zones}}),
    )
    .await;
    assert_eq!(internal_ips(&w.wait_ready("early").await), ["10.3.0.10"]);

    let has_all = |cluster: &Object| cluster.items("/status/nodeLocations/workers").len() == 3;
    let cluster = w.wait(w.px_clusters(), MAIN, has_all).await;
    let places = cluster.items("/status/nodeLocations/workers");
    assert!(places.iter().all(|place| place["zone"].is_null()));
    assert_eq!(cluster["status"]["failureDomains"], Value::Null);
    assert_eq!(w.get(POOL, "main-west-v6-icip").await.label(ZONE), None);
}

async fn a_claim_that_is_not_as_expected_is_named_and_left_alone(flavour: Flavour) {
    let w = World::start(flavour).await;
    let other = subnet("10.5.0.0/24", 24, Some("10.5.0.1"));
    let other = w.add_pool(POOL, "other", other, json!({})).await;
    let own = pool_ref(POOL, "main-v4-icip");
    let stranger = w.create(CONFIG_MAP, "stranger", json!({})).await;
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    // A machine, whether it owns the claim, the claim's pool and its address's.
    let cases = [
        ("taken", false, &own, Some(&own)),
        ("moved", true, &other, Some(&other)),
        ("mixed", true, &own, Some(&other)),
        ("void", true, &own, None),
    ];
    let mut claims = Vec::new();
    for (index, (name, is_owner, pool, source)) in cases.into_iter().enumerate() {
        w.add_machine(name, json!({})).await;
        let machine = w.get(w.px_machines(), name).await;
        let claim = format!("{name}-net0-00-inet");
        if let Some(source) = source {
            let spec = json!({
                "address": format!("10.0.0.5{index}"), "prefix": 24, "gateway": "10.0.0.1",
                "claimRef": {"name": claim}, "poolRef": source,
            });
            w.create(w.ip_addresses(), &claim, json!({"spec": spec}))
                .await;
        }
        let owned = capi::controlled_by(if is_owner { &machine } else { &stranger });
        // Paused, so that the test alone answers it.
        let body = json!({"metadata": {"annotations": {PAUSED: ""}}, "spec": {"poolRef": pool}});
        w.create(w.claims(), &claim, merged(owned, body)).await;
        let status = json!({"addressRef": {"name": claim}});
        claims.push((name, w.patch_status(w.claims(), &claim, status).await));
    }
    drop(bootstrap);

    for (name, claim) in &claims {
        w.wait_shown(name, "WaitingForStaticIPAllocation", &[claim.name()])
            .await;
        w.host.run_pass(w.px_machines(), name).await;
        let machine = w.get(w.px_machines(), name).await;
        assert_eq!(machine["status"]["ipAddresses"], Value::Null);
        assert_eq!(w.get(w.claims(), claim.name()).await, *claim);
    }
    assert_eq!((w.starts(), w.list(w.claims()).await.len()), (0, 4));

    w.delete(w.ip_addresses(), "taken-net0-00-inet").await;
    w.delete(w.claims(), "taken-net0-00-inet").await;
    assert_eq!(internal_ips(&w.wait_ready("taken").await), ["10.0.0.10"]);
}
