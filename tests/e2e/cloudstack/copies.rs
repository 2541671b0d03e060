//! Tests that a copy of a cluster never harms the original, and of handing a cluster over.

use super::copying::*;

/// Edits a copy to look like an export from a release without marks.
fn without_marks(_: Kind, copy: &mut Value) {
    if let Some(annotations) = copy["metadata"]["annotations"].as_object_mut() {
        annotations.retain(|key, _| !is_new_annotation(key));
    }
}

/// Edits a copy to look like the original provider's objects, without anything that the host could
/// recognise them by.
fn bare(kind: Kind, copy: &mut Value) {
    copy["metadata"]["annotations"] = Value::Null;
    copy["status"] = Value::Null;
    if kind == CS_MACHINE {
        copy["spec"]["providerID"] = Value::Null;
    }
}

#[tokio::test]
async fn a_copied_cluster_changes_nothing_and_can_be_deleted() {
    let mut w = World::empty(Flavour::DEFAULT).await;
    let before = w.sim.cloud().holdings();
    w.add_full_cluster(&w).await;
    share_secret(&w, CREDENTIALS).await;
    let cloud = w.sim.cloud();
    for (kind, name, carried) in [
        (CS_MACHINE, CONTROL, &w.vm(CONTROL).details[VM_MARK]),
        (ISOLATED_NETWORK, MAIN_NETWORK, &cloud.vpcs[0].display_text),
        (
            ISOLATED_NETWORK,
            MAIN_NETWORK,
            &only(isolated_networks(&cloud)).display_text,
        ),
        (
            AFFINITY_GROUP,
            GROUP,
            cloud.groups[0].description.as_ref().unwrap(),
        ),
    ] {
        assert_eq!(w.get(kind, name).await.annotation(MARK), Some(&**carried));
    }
    let changes = w.sim.changes().len();
    copy_and_delete(&w, "exact", |_, _| ()).await;

    // Without marks in the cloud, only the objects and their tags can tell.
    w.host.kill();
    w.remove_marks().await;
    w.host.restart();
    copy_and_delete(&w, "unmarked", without_marks).await;
    copy_and_delete(&w, "bare", bare).await;
    assert_eq!(w.sim.changes()[changes..], []);
    w.assert_leaves_nothing(MAIN, &before).await;
}

async fn copy_and_delete(w: &World, namespace: &str, edit: fn(Kind, &mut Value)) {
    let copy = w.add_namespace(namespace).await;
    w.copy_cluster(&copy, edit).await;
    assert_mentions(&wait_not_owner(&copy, CONTROL).await, &["belongs to"]);
    w.remove_cluster_from(&copy).await;
}

#[tokio::test]
async fn a_copy_in_another_management_cluster_is_known_by_the_cloud_alone() {
    let w = World::empty(Flavour::DEFAULT).await;
    w.add_full_cluster(&w).await;
    let changes = w.sim.changes().len();

    let other = w.bed.second_management_cluster().await;
    let plugin = plugin();
    let (digest, _capi) = tokio::join!(other.install(&plugin), Capi::start(&other));
    let _host = other.host().start().await;
    other.wait_running("cloudstack", &digest).await;
    write_secret(&other.api, CREDENTIALS, w.sim.secret()).await;
    w.copy_cluster(&other.api, |kind, copy| {
        without_marks(kind, copy);
        copy["status"] = Value::Null;
    })
    .await;
    assert_mentions(&wait_not_owner(&other.api, CONTROL).await, &["mark"]);
    w.remove_cluster_from(&other.api).await;
    assert_eq!(w.sim.changes()[changes..], []);
}

#[tokio::test]
async fn a_cluster_from_the_same_manifest_stays_out_of_the_rule_and_takes_nothing_along() {
    // Otherwise it would not find the original's network.
    let trusting = plugin().set("crossNamespace", "true");
    let w = World::empty_with(Flavour::DEFAULT, Options::default(), trusting).await;
    w.add_full_cluster(&w).await;
    let running = w.sim.cloud().holdings();

    let copy = w.add_namespace("same-manifest").await;
    let spec = w.get(CS_CLUSTER, MAIN).await["spec"].clone();
    copy.create(CS_CLUSTER, MAIN, json!({"spec": spec})).await;
    w.capi.add_cluster(&copy, MAIN, CS_CLUSTER).await;
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    for name in [CONTROL, "control-1"] {
        let body = json!({"spec": machine_spec(grouped.clone())});
        copy.create(CS_MACHINE, name, body).await;
        w.capi
            .add_machine_with(&copy, MAIN, name, CS_MACHINE, control_plane())
            .await;
    }
    assert_mentions(
        &wait_not_owner(&copy, CONTROL).await,
        &["another namespace"],
    );
    copy.wait_reason(CS_MACHINE, "control-1", "EndpointInUse")
        .await;
    w.wait_balanced(&[CONTROL]).await;
    w.remove_cluster_from(&copy).await;
    assert_eq!(w.sim.cloud().holdings(), running);

    // A copy beside the original has its label, by which failure domains are found.
    let original = w.get(CS_CLUSTER, MAIN).await;
    let mut body = json!({"spec": original["spec"]});
    for field in ["labels", "finalizers"] {
        body["metadata"][field] = original["metadata"][field].clone();
    }
    w.create(CS_CLUSTER, "renamed", body).await;
    w.delete(CS_CLUSTER, "renamed").await;
    w.wait_gone(CS_CLUSTER, "renamed").await;
    assert!(!only(w.list(FAILURE_DOMAIN).await).is_terminating());
}

#[tokio::test]
async fn a_cluster_that_is_handed_over_is_kept_and_goes_with_its_new_namespace() {
    let w = World::empty(Flavour::DEFAULT).await;
    let before = w.sim.cloud().holdings();
    w.add_full_cluster(&w).await;
    let changes = w.sim.changes().len();

    let successor = w.add_namespace("heir").await;
    share_secret(&w, CREDENTIALS).await;
    w.copy_cluster(&successor, |_, copy| copy["status"] = Value::Null)
        .await;
    wait_not_owner(&successor, CONTROL).await;
    let handovers = json!({"data": {"heir": w.namespace()}});
    let system = w.within(capwasm_testbed::PLUGIN_NAMESPACE);
    system
        .create(CONFIG_MAP, "capwasm-handovers", handovers)
        .await;
    successor
        .wait(CS_MACHINE, CONTROL, |it| it.holds("Ready"))
        .await;
    wait_not_owner(&w, CONTROL).await;
    assert_eq!(w.sim.changes()[changes..], []);

    // The old objects are still there, and hold nothing back.
    let worker = json!({"spec": machine_spec(json!({}))});
    successor.create(CS_MACHINE, "worker", worker).await;
    w.capi
        .add_machine_with(&successor, MAIN, "worker", CS_MACHINE, json!({}))
        .await;
    successor
        .wait(CS_MACHINE, "worker", |it| it.holds("Ready"))
        .await;
    let group = only(w.sim.cloud().groups).id;
    w.remove_cluster_from(&successor).await;
    let cloud = w.sim.cloud();
    assert!(cloud.vms.is_empty() && cloud.vpcs.is_empty() && cloud.group(&group).is_none());
    w.assert_leaves_nothing(MAIN, &before).await;
}
