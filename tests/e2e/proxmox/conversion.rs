//! Tests of objects that were converted from v1alpha1 by the original provider's webhook.

use super::network_helpers::*;

scenarios!(v1beta2: converted_machines_keep_their_vms_and_their_claims);

fn leftover(condition: &str) -> Value {
    json!([{
        "type": condition, "status": "True", "reason": "APIConversionReason", "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    }])
}

/// A paused machine, with claims that still name it as v1alpha1. Returns their addresses.
async fn add_converted(
    w: &World,
    name: &str,
    spec: Value,
    claims: &[(&str, &Value)],
) -> Vec<String> {
    let body = json!({"metadata": {"annotations": {PAUSED: ""}}, "spec": w.machine_spec(spec)});
    let machine = w.create(w.px_machines(), name, body).await;
    w.capi
        .add_machine(w, MAIN, name, w.px_machines(), json!({}))
        .await;
    let mut owned = capi::controlled_by(&machine);
    owned["metadata"]["ownerReferences"][0]["apiVersion"] =
        Shape::V1Beta1.proxmox_machine().api_version.into();
    let mut addresses = Vec::new();
    for (end, pool) in claims {
        let claim = format!("{name}-{end}");
        let body = merged(owned.clone(), json!({"spec": {"poolRef": pool}}));
        w.create(w.claims(), &claim, body).await;
        let is_answered = |claim: &Object| claim["status"]["addressRef"].is_object();
        w.wait(w.claims(), &claim, is_answered).await;
        addresses.push(w.address_of(&claim).await);
    }
    addresses
}

async fn converted_machines_keep_their_vms_and_their_claims(flavour: Flavour) {
    let w = World::empty(flavour).await;
    w.add_cluster(MAIN, dual_stack()).await;
    w.wait_provisioned(MAIN).await;
    w.annotate(w.px_clusters(), MAIN, PAUSED, Some("")).await;
    let status = json!({"inClusterZoneRef": null, "conditions": leftover("ClusterReady")});
    w.patch_status(w.px_clusters(), MAIN, status).await;
    let own = subnet("10.1.0.0/24", 24, Some("10.1.0.1"));
    let own = w.add_pool(POOL, "own", own, json!({})).await;
    let back = subnet("10.2.0.0/24", 24, None);
    let back = w.add_pool(POOL, "back", back, json!({})).await;
    let [v4, v6] = ["main-v4-icip", "main-v6-icip"].map(|name| pool_ref(POOL, name));
    let flags = json!({"defaultIPv4": true, "defaultIPv6": true});
    let replacing = merged(flags.clone(), json!({"ipv4PoolRef": own}));
    let target = json!({"allowedNodes": [NODES[2]]});

    // A machine, its VM's ID, its device, its IPv4 pool, and whether it has its status.
    let cases = [
        ("whole", 200, &flags, &v4, true),
        ("emptied", 201, &replacing, &own, false),
        ("unflagged", 202, &json!({}), &v4, false),
    ];
    let mut expected = Vec::new();
    for (name, id, device, pool, has_status) in cases {
        let vm = w.sim.edit(|dc| dc.add_vm(id, NODES[2], name).clone());
        let provider_id = format!("proxmox://{}", vm.uuid().unwrap());
        let spec = merged(
            merged(w.with_devices(std::slice::from_ref(device)), target.clone()),
            json!({"virtualMachineID": id, "providerID": provider_id, "numCores": 8}),
        );
        let ips = add_converted(&w, name, spec, &[("net0-inet", pool), ("net0-inet6", &v6)]).await;
        let addresses = json!([
            {"type": "Hostname", "address": name},
            {"type": "InternalIP", "address": ips[0]},
            {"type": "InternalIP", "address": ips[1]},
        ]);
        let entry = |net| json!({"net": net, "ipv4": [ips[0]], "ipv6": [ips[1]]});
        if has_status {
            let status = json!({
                "initialization": {"provisioned": true}, "vmStatus": "ready",
                "proxmoxNode": NODES[2], "bootstrapDataProvided": true,
                "addresses": addresses, "ipAddresses": [entry("net0")],
                "conditions": leftover("VMProvisioned"),
            });
            w.patch_status(w.px_machines(), name, status).await;
        }
        expected.push((name, addresses, json!([entry("default"), entry("net0")])));
    }
    let claims = w.list(w.claims()).await;
    for (name, addresses, by_device) in expected {
        w.annotate(w.px_machines(), name, PAUSED, None).await;
        let machine = w
            .wait_machine(name, |machine| machine.holds(w.vm_condition()))
            .await;
        assert!(w.is_ready(&machine), "{machine:?}");
        assert_eq!(machine["status"]["addresses"], addresses);
        assert_eq!(ip_addresses(&machine), by_device);
    }
    assert_eq!(w.list(w.claims()).await, claims);
    assert_eq!(w.sim.changes(), []);

    w.annotate(w.px_clusters(), MAIN, PAUSED, None).await;
    w.wait(w.px_clusters(), MAIN, |cluster| {
        cluster.holds("ProxmoxAvailable") && cluster.items("/status/inClusterZoneRef").len() == 1
    })
    .await;

    // One that had only its first claim gets the others under their old names.
    let spec = merged(
        w.with_devices(&[replacing, json!({"ipv4PoolRef": back})]),
        target,
    );
    let ips = add_converted(&w, "half", spec, &[("net0-inet", &own)]).await;
    w.annotate(w.px_machines(), "half", PAUSED, None).await;
    assert_eq!(internal_ips(&w.wait_ready("half").await)[0], ips[0]);
    let old_names = [
        ("half-net0-inet", "own"),
        ("half-net0-inet6", "main-v6-icip"),
        ("half-net1-inet", "back"),
    ];
    assert_eq!(pools_by_claim(&w.claims_of("half").await), old_names);
    assert_eq!(w.vm("half").node, NODES[2]);
}
