//! The state of Servers and bindings.

use capwasm_testbed::eventually;

use super::world::*;

scenarios!(
    a_binding_is_ready_while_its_server_exists,
    a_server_is_in_use_while_it_is_bound_and_never_made_clean,
    a_deleted_server_stays_until_it_is_released,
    bookkeeping_can_be_left_to_the_metal_manager,
);

async fn a_binding_is_ready_while_its_server_exists(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let _boot = w.manager.pace().hold(metal::Step::Boot);
    w.create(BINDING, "s1", binding_for(&w, "web")).await;
    w.host.run_pass(BINDING, "s1").await;
    assert!(!w.get(BINDING, "s1").await.is("/status/ready"));

    w.manager.register("s1", json!({})).await;
    w.wait(BINDING, "s1", |binding| binding.is("/status/ready"))
        .await;
    w.destroy(SERVER, "s1").await;
    w.wait(BINDING, "s1", |binding| !binding.is("/status/ready"))
        .await;
}

async fn a_server_is_in_use_while_it_is_bound_and_never_made_clean(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let audit = w.bed.audit();
    w.add_servers(&["s1", "s2"]).await;
    let _holds = [metal::Step::Wipe, metal::Step::Boot].map(|step| w.manager.pace().hold(step));
    let state = |server: &Object| (server.is("/status/inUse"), server.is("/status/isClean"));

    w.create(BINDING, "s1", binding_for(&w, "web")).await;
    w.wait(SERVER, "s1", |server| state(server) == (true, false))
        .await;
    w.delete(BINDING, "s1").await;
    w.wait(SERVER, "s1", |server| state(server) == (false, false))
        .await;
    assert_eq!(
        w.wait_event(SERVER, "s1", "Server Allocation").await["type"],
        "Normal"
    );

    w.patch(SERVER, "s2", json!({"spec": {"accepted": false}}))
        .await;
    w.wait(SERVER, "s2", |server| state(server) == (false, false))
        .await;
    w.manager.accept("s2").await;
    w.host.run_pass(SERVER, "s2").await;
    let patches = eventually("every patch to be answered", async || {
        let patches = audit.matching("patch", SERVER);
        if patches.iter().all(|patch| patch.code.is_some()) {
            Ok(patches)
        } else {
            Err(format!("{patches:#?}"))
        }
    })
    .await;
    assert!(
        patches
            .iter()
            .any(|patch| patch.body["status"]["isClean"] == false),
        "{patches:#?}"
    );
    assert!(
        patches
            .iter()
            .all(|patch| patch.body["status"]["isClean"] != true),
        "{patches:#?}"
    );
}

async fn a_deleted_server_stays_until_it_is_released(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_running("web", "bound").await;
    w.manager.register("free", json!({})).await;
    for name in ["bound", "free"] {
        w.wait(SERVER, name, |server| {
            server.finalizers() == [SERVER_FINALIZER]
        })
        .await;
        w.delete(SERVER, name).await;
    }
    w.wait_gone(SERVER, "free").await;
    w.host.run_pass(SERVER, "bound").await;
    assert_eq!(
        w.get(SERVER, "bound").await.finalizers(),
        [SERVER_FINALIZER]
    );

    w.delete(w.machines(), "web").await;
    w.wait_gone(SERVER, "bound").await;
}

async fn bookkeeping_can_be_left_to_the_metal_manager(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[METAL]).await;
    let audit = bed.audit();
    let w = World::on(bed, Plugin::built("metal").set("bookkeeping", "false")).await;
    w.manager.keep_books();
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
