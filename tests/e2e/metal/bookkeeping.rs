//! The setting `bookkeeping`, which leaves the status of Servers and classes to the metal manager.

use super::world::*;

scenarios!(bookkeeping_can_be_left_to_the_metal_manager,);

async fn bookkeeping_can_be_left_to_the_metal_manager(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[METAL]).await;
    let audit = bed.audit();
    let w = World::on(bed, Plugin::built("metal").set("bookkeeping", "false")).await;
    w.manager.start_controllers();
    w.add_cluster(MAIN).await;
    w.add_servers(&["s1"]).await;
    w.add_machine("web", from_class("any")).await;
    w.wait_running("web").await;
    w.wait(SERVER_CLASS, "any", |any| {
        any["status"]["serversInUse"] == json!(["s1"])
    })
    .await;

    let mut writes = audit.writes();
    writes.retain(|write| write.concerns(SERVER) || write.concerns(SERVER_CLASS));
    assert!(!writes.is_empty());
    for write in writes {
        let metadata = &write.body["metadata"];
        let ours = [capi::BLOCK_MOVE, "metal.capwasm.cluster.x-k8s.io/held-by"];
        let only_annotates = ours
            .iter()
            .any(|key| metadata["annotations"][key].is_string())
            && metadata["finalizers"].is_null()
            && write.body.as_object().unwrap().len() == 1;
        assert!(only_annotates, "{write:#?}");
    }
    assert!(w.host.passes_of(SERVER_CLASS, "any").is_empty());
}
