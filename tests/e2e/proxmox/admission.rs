//! Tests that an invalid spec is either rejected by the CRD or reported in a condition.

use capwasm_testbed::ApiError;

use super::network_helpers::*;

scenarios!(both_shapes: an_invalid_spec_is_refused_or_reported_and_starts_no_vm);

#[track_caller]
fn assert_refused(refusal: &ApiError, word: &str) {
    // A rule that cannot be evaluated refuses too, but does not say why.
    let is_clear = refusal.code == 422 && !refusal.message.contains("evaluating rule");
    let (_, cause) = refusal.message.split_once("is invalid").unwrap_or_default();
    let names_it = cause.to_lowercase().contains(word);
    assert!(is_clear && names_it, "{word}: {refusal}");
}

/// The latest moment at which a flaw must be found.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    ByOurCrds,
    BeforeCloning,
    BeforeStarting,
}

/// A machine's name, its spec, and a word of the explanation.
type InvalidSpec = (&'static str, Value, &'static str, Found);

async fn invalid_specs(w: &World) -> Vec<InvalidSpec> {
    use Found::*;

    let flat = subnet("10.1.0.0/24", 24, None);
    let flat = w.add_pool(POOL, "flat", flat, json!({})).await;
    let rival = subnet("10.2.0.0/24", 24, Some("10.2.0.1"));
    let rival = w.add_pool(POOL, "rival", rival, json!({"metric": "100"}));
    let rival = json!({"ipv4PoolRef": rival.await});
    let second =
        |device| w.with_devices(&[json!({}), merged(json!({"ipv4PoolRef": flat}), device)]);
    let policy = |policy| second(json!({"routingPolicy": [policy]}));
    let routes = |routes| second(json!({"routes": routes}));
    let ungated = json!({"ipv4PoolRef": flat});
    let ungated = w.pick(
        w.with_devices(std::slice::from_ref(&ungated)),
        merged(
            w.with_devices(&[ungated]),
            json!({"network": {"zone": "bare"}}),
        ),
    );
    let mut invalid_specs = vec![
        (
            "small",
            w.with_devices(&[json!({"mtu": 1279})]),
            "mtu",
            ByOurCrds,
        ),
        ("narrow", second(json!({"linkMtu": 576})), "mtu", ByOurCrds),
        (
            "lost",
            policy(json!({"from": "10.1.0.0/24"})),
            "table",
            ByOurCrds,
        ),
        (
            "tied",
            w.with_devices(&[json!({}), rival]),
            "metric",
            BeforeStarting,
        ),
    ];
    if w.pick(true, false) {
        let mut headless = second(json!({}));
        headless["network"]["default"] = Value::Null;
        invalid_specs.push(("headless", headless, "default", ByOurCrds));
        invalid_specs.push(("cut-off", ungated, "gateway", BeforeStarting));
        return invalid_specs;
    }

    let flagged = json!({"defaultIPv4": true});
    let vrf = json!({
        "name": "blue", "table": 500, "interfaces": ["net1"],
        "routingPolicy": [{"from": "10.1.0.0/24", "table": 501}],
    });
    let astray = merged(second(json!({})), json!({"network": {"vrfs": [vrf]}}));
    let route = json!({"to": "10.9.0.0/16", "via": "10.1.0.1"});
    let duplicate = merged(route.clone(), json!({"metric": 0, "table": 254}));
    let mixed = json!({"from": "10.1.0.0/24", "to": "2001:db8::/64", "table": 9});
    let early = [
        (
            "twice",
            w.with_devices(&[flagged.clone(), flagged]),
            "default",
        ),
        ("gap", second(json!({"name": "net2"})), "net"),
        ("astray", astray, "table"),
        ("vague", routes(json!([{"to": "default"}])), "is6"),
    ];
    let late = [
        ("cut-off", ungated, "default"),
        ("aimless", routes(json!([{"via": "10.1.0.1"}])), "to"),
        ("twins", routes(json!([route, duplicate])), "10.9.0.0/16"),
        ("blank", policy(json!({"table": 9})), "polic"),
        ("mixed", policy(mixed), "polic"),
    ];
    invalid_specs.extend(early.map(|(name, spec, word)| (name, spec, word, BeforeCloning)));
    invalid_specs.extend(late.map(|(name, spec, word)| (name, spec, word, BeforeStarting)));
    invalid_specs
}

async fn an_invalid_spec_is_refused_or_reported_and_starts_no_vm(flavour: Flavour) {
    let w = World::empty(flavour.on_real_server()).await;
    let bare = json!({"zoneConfig": [{"zone": "bare", "dnsServers": ["10.0.0.2"]}]});
    w.add_cluster(MAIN, w.pick(json!({}), bare)).await;
    let kind = w.px_machines();
    let is_ours = flavour.origin == Origin::Ours;

    let mut admitted = Vec::new();
    for (name, spec, word, found) in invalid_specs(&w).await {
        let machine = json!({"spec": w.machine_spec(spec)});
        if let Err(refusal) = w.try_create(kind, name, machine).await {
            assert_refused(&refusal, word);
            continue;
        }
        assert!(!is_ours || found != Found::ByOurCrds, "{name} was admitted");
        w.capi.add_machine(&w, MAIN, name, kind, json!({})).await;
        admitted.push((name, word, found));
    }
    for (name, word, found) in admitted {
        let condition = w.vm_condition();
        let is_reported = |machine: &Object| machine.reason(condition).starts_with("Invalid");
        let machine = w.wait_machine(name, is_reported).await;
        assert_mentions(&machine.message(condition).to_lowercase(), &[word]);
        assert_eq!(machine.text("/status/failureReason"), "");
        let has_id = machine["spec"]["virtualMachineID"].is_number();
        assert!(found == Found::BeforeStarting || !has_id, "{machine:?}");
    }
    assert_eq!(w.starts(), 0);

    // The MTU 1 means the bridge's.
    let sound = merged(w.with_devices(&[json!({"mtu": 1})]), json!({"tags": ["a"]}));
    w.add_machine("sound", sound).await;
    w.wait_ready("sound").await;
    if is_ours {
        let edit = json!({"spec": {"tags": ["b"]}});
        assert_refused(&w.try_patch(kind, "sound", edit).await.unwrap_err(), "tags");
    }
    invalid_clusters_do_not_become_ready(&w).await;
}

async fn invalid_clusters_do_not_become_ready(w: &World) {
    let kind = w.px_clusters();
    let at = |host: &str, extra| merged(json!({"controlPlaneEndpoint": {"host": host}}), extra);
    let block = json!({"ipv4Config": {"addresses": ["10.0.0.0/28"]}});
    let invalid_specs = [
        ("in-range", at("10.0.0.99", json!({})), "endpoint"),
        ("in-block", at("10.0.0.5", block), "endpoint"),
        ("in-six", at("2001:db8::10", dual_stack()), "endpoint"),
        ("empty", json!({"ipv4Config": {"addresses": []}}), "address"),
    ];
    for (name, spec, word) in invalid_specs {
        let cluster = json!({"spec": cluster_spec(spec)});
        if let Err(refusal) = w.try_create(kind, name, cluster).await {
            assert_refused(&refusal, word);
            continue;
        }
        w.capi.add_cluster(w, name, kind).await;
        let cluster = w.wait_cluster_shown(name, "InvalidSpec").await;
        let message = cluster.message(w.cluster_condition()).to_lowercase();
        assert_mentions(&message, &[word]);
    }
}
