//! Tests of copies of a machine's manifest, of VMs that only have its name, and of a handover.

use super::network_helpers::*;

const WEB: &str = "web";

#[tokio::test]
async fn only_the_owner_touches_a_vm_until_it_is_handed_over() {
    let w = World::start(Flavour::DEFAULT).await;
    let empty = w.holdings();
    w.add_machine_to(MAIN, WEB, json!({}), control_plane())
        .await;
    let owner = w.wait_ready(WEB).await;
    let clone = w.calls_about(WEB, "clone").remove(0);
    let mark = owner.annotation(MARK).expect("a mark");
    assert_mentions(&clone.params["description"], &[mark]);

    w.sim
        .edit(|dc| dc.add_vm(300, NODES[0], WEB).power = Power::Stopped);
    let holdings = w.holdings();
    let changes = w.sim.changes();
    let claims = w.claims_of(WEB).await;
    let pool = w.get(POOL, "main-v4-icip").await;
    let whole = json!({
        "metadata": {"annotations": owner["metadata"]["annotations"]}, "spec": owner["spec"],
    });
    let with_id = |id: u32| json!({"spec": w.machine_spec(json!({"virtualMachineID": id}))});
    let owners_name = format!("{}/{WEB}", w.namespace());
    tokio::join!(
        a_copy_names_the_owner(&w, "whole", whole.clone(), &owners_name),
        a_copy_names_the_owner(
            &w,
            "spec",
            json!({"spec": owner["spec"]}),
            "another namespace"
        ),
        a_copy_names_the_owner(&w, "id", with_id(vm_id(&owner)), "another namespace"),
        a_copy_names_the_owner(&w, "same-name", with_id(300), "no mark"),
    );
    assert_eq!((w.holdings(), &w.sim.changes()), (holdings, &changes));
    assert_eq!(w.claims_of(WEB).await, claims);
    assert_eq!(w.get(POOL, pool.name()).await.uid(), pool.uid());
    assert!(w.after_pass(WEB).await.holds("Ready"));
    w.sim.edit(|dc| dc.guests.remove(&300));

    // A restore into another namespace brings the claims too, and neither status nor owners.
    let successor = w.add_tenant("heir").await;
    for claim in &claims {
        let metadata = json!({"labels": claim["metadata"]["labels"]});
        let body = json!({"metadata": metadata, "spec": claim["spec"]});
        successor.create(w.claims(), claim.name(), body).await;
    }
    w.add_machine_in(&successor, WEB, whole).await;
    successor
        .wait_reason(w.px_machines(), WEB, "NotOwner")
        .await;
    let handover = json!({"data": {successor.namespace(): w.namespace()}});
    w.within("capwasm-system")
        .create(CONFIG_MAP, "capwasm-handovers", handover)
        .await;
    let restored = successor
        .wait(w.px_machines(), WEB, |it| it.holds("Ready"))
        .await;
    assert_eq!(restored["spec"], owner["spec"]);
    w.wait_reason(w.px_machines(), WEB, "NotOwner").await;
    w.remove_cluster(MAIN).await;
    assert_eq!(w.sim.changes(), changes);

    successor.delete(w.clusters(), MAIN).await;
    successor.wait_gone(w.clusters(), MAIN).await;
    assert_eq!(w.holdings(), empty);
}

/// Creates a copy in its own namespace, checks that it names the owner, and deletes it.
async fn a_copy_names_the_owner(w: &World, namespace: &str, manifest: Value, whose: &str) {
    let api = w.add_tenant(namespace).await;
    w.add_machine_in(&api, WEB, manifest).await;
    api.wait(w.px_machines(), WEB, |copy| {
        let reasons = [copy.reason("Ready"), copy.reason(w.vm_condition())];
        let is_shown = reasons.contains(&"NotOwner") && copy.message("Ready").contains(whose);
        is_shown && copy.owner("Machine").is_some()
    })
    .await;
    let claims = api.list(w.claims()).await;
    assert!(claims.iter().all(|claim| claim.namespace() != namespace));
    api.delete(w.clusters(), MAIN).await;
    api.wait_gone(w.px_machines(), WEB).await;
    api.wait_gone(w.clusters(), MAIN).await;
}
