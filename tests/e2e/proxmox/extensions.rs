//! Tests of the fields that our CRDs add to the original's, on a real API server.

use super::network_helpers::*;

#[tokio::test]
async fn zones_disks_dhcp_and_ha_work_on_our_v1alpha1_crds() {
    added_fields_work(Shape::V1Beta1).await;
}

#[tokio::test]
async fn zones_disks_dhcp_and_ha_work_on_our_v1alpha2_crds() {
    added_fields_work(Shape::V1Beta2).await;
}

async fn added_fields_work(shape: Shape) {
    let w = World::empty(Flavour::new(Origin::Ours, shape).on_real_server()).await;
    let zones = json!([
        {"name": "east", "nodes": [NODES[1]]},
        {"name": "west", "nodes": [NODES[2]], "controlPlane": false},
    ]);
    w.add_cluster(MAIN, json!({"availabilityZones": zones}))
        .await;
    let cluster = w.wait_provisioned(MAIN).await;
    let devices = [json!({"dhcp4": true}), json!({"dhcp4": true})];
    let spec = json!({
        "disks": {"additionalVolumes": [{"disk": "scsi1", "sizeGb": 20}]},
        "highAvailability": {"enabled": true},
    });
    let spec = merged(spec, w.with_devices(&devices));
    let owner = json!({"spec": {"failureDomain": "west"}});
    w.add_machine_to(MAIN, "web", spec, owner).await;
    let machine = w.register_node("web").await;
    w.mark_available("web").await;
    w.wait_ejected("web").await;
    let vm = w.vm("web");
    let expected = w.pick(
        json!({"east": {"controlPlane": true}, "west": {"controlPlane": false}}),
        json!([{"name": "east", "controlPlane": true}, {"name": "west", "controlPlane": false}]),
    );
    assert_eq!(cluster["status"]["failureDomains"], expected);
    assert_eq!(machine.text("/status/failureDomain"), "west");
    assert_eq!(vm.node, NODES[2]);
    assert_eq!(vm.property("scsi1", "size"), Some("20G"));
    assert!(internal_ips(&machine)[0].starts_with("203.0.113."));
    let netplan = w.seed("web").await.netplan().await;
    assert_eq!(netplan["network"]["ethernets"]["eth1"]["dhcp4"], true);
    eventually("the VM to be in HA", async || {
        w.vm("web").ha.then_some(()).ok_or(String::new())
    })
    .await;
    assert_mistakes_are_refused(&w).await;
}

async fn assert_mistakes_are_refused(w: &World) {
    let with_volume = |extra| {
        let volume = merged(json!({"disk": "virtio1", "sizeGb": 20}), extra);
        json!({"disks": {"additionalVolumes": [volume]}})
    };
    for (extra, word) in [
        (json!({"storage": "a:1,import-from=b"}), "storage"),
        (json!({"disk": "args"}), "disk"),
        (json!({"ssd": true}), "ssd"),
    ] {
        let machine = json!({"spec": w.machine_spec(with_volume(extra))});
        let refusal = w.try_create(w.px_machines(), "odd", machine).await;
        assert_mentions(&refusal.unwrap_err().message, &["additionalVolumes", word]);
    }
    let edit = json!({"spec": with_volume(json!({}))});
    let refusal = w.try_patch(w.px_machines(), "web", edit).await;
    assert_mentions(&refusal.unwrap_err().message, &["immutable"]);

    let both = json!({"spec": cluster_spec(json!({"ipv4Config": {"dhcp": true}}))});
    let refusal = w.try_create(w.px_clusters(), "both", both).await;
    assert_mentions(&refusal.unwrap_err().message, &["or dhcp"]);
    let config = json!({"dhcp": true, "addresses": null, "prefix": null, "gateway": null});
    w.add_cluster("dynamic", json!({"ipv4Config": config}))
        .await;
    w.wait_provisioned("dynamic").await;
}
