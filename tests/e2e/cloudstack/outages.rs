//! Tests of a CloudStack that is unreachable, is another installation, or returns wrong lists.

use super::copying::*;

scenarios!(an_outage_shows_on_the_cluster_and_not_on_its_machines);

async fn an_outage_shows_on_the_cluster_and_not_on_its_machines(flavour: Flavour) {
    let w = World::empty(flavour).await;
    w.add_full_cluster(&w).await;
    w.add_machine("web", json!({})).await;
    w.wait_ready("web").await;
    let other = CloudStack::start(Options::default()).await.unwrap();
    w.sim.edit(|cloud| cloud.add_tenant("ROOT", "stranger"));
    let changes = w.sim.changes().len();
    let audit = w.bed.audit();
    let shows = async |reason: &str| {
        w.wait_shown(CS_CLUSTER, MAIN, &[&format!("{reason}: the backend")])
            .await;
        for name in [CONTROL, "web"] {
            w.host.run_pass(CS_MACHINE, name).await;
        }
    };
    let clears = async || {
        if flavour.origin == Origin::Ours {
            w.wait(CS_CLUSTER, MAIN, |it| it.holds("Ready")).await;
        }
        // The retries must be over, or the next fault would begin in the middle of one.
        w.host.run_pass(CS_MACHINE, CONTROL).await;
        w.host.run_pass(ISOLATED_NETWORK, MAIN_NETWORK).await;
    };

    w.sim.stop().await;
    shows("Unreachable").await;
    w.sim.resume().await.expect("the same port");
    clears().await;

    for calls in [Calls::all(), Calls::to(LIST_VMS)] {
        let empty = w.sim.inject(calls, Effect::AnswerEmpty);
        empty.wait_hits(3).await;
        shows("InvalidResponse").await;
        drop(empty);
        clears().await;
    }

    w.sim.edit(|cloud| cloud.rotate_keys(ADMIN));
    shows("Unauthorized").await;
    for secret in [other.secret(), w.sim.secret_of("stranger")] {
        write_secret(&w, CREDENTIALS, secret).await;
        shows("WrongBackend").await;
        write_secret(&w, CREDENTIALS, w.sim.secret()).await;
        clears().await;
    }

    w.destroy(SECRET, CREDENTIALS).await;
    shows("SecretNotFound").await;
    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    clears().await;

    let mut writes = audit.matching("patch", CS_MACHINE);
    writes.retain(|write| !write.body["status"].is_null());
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!(w.sim.changes()[changes..], []);
    assert_eq!(other.changes(), []);
}

#[tokio::test]
async fn keys_that_do_not_see_the_project_are_an_outage() {
    let w = World::empty(Flavour::DEFAULT).await;
    w.sim.edit(|cloud| {
        cloud.add_tenant("ROOT", "stranger");
        cloud.add_project(ADMIN, "shop");
    });
    let domain = merged(w.isolated_domain(FD1), json!({"project": "shop"}));
    w.provision(MAIN, [domain]).await;
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    w.add_machine_to(MAIN, CONTROL, grouped, control_plane())
        .await;
    w.wait_ready(CONTROL).await;
    w.wait(CS_MACHINE, CONTROL, |it| it.holds("Ready")).await;
    let domain = w.domain_object(MAIN, FD1).await;

    write_secret(&w, CREDENTIALS, w.sim.secret_of("stranger")).await;
    w.wait_shown(CS_CLUSTER, MAIN, &["NotFound: the backend", "shop"])
        .await;
    for (kind, name) in [
        (CS_MACHINE, CONTROL),
        (FAILURE_DOMAIN, domain.name()),
        (ISOLATED_NETWORK, MAIN_NETWORK),
        (AFFINITY_GROUP, GROUP),
    ] {
        w.host.run_pass(kind, name).await;
        let object = w.get(kind, name).await;
        assert!(object.holds("Ready"), "{object:?}");
    }
    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    w.wait(CS_CLUSTER, MAIN, |it| it.holds("Ready")).await;
}

#[tokio::test]
async fn nothing_is_made_in_another_account_until_an_administrator_says_so() {
    let w = World::empty(Flavour::DEFAULT).await;
    let stranger = w.sim.edit(|cloud| cloud.add_tenant("ROOT", "stranger"));
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0), w.shared_domain(FD2, 1)])
        .await;
    w.add_machine_to(MAIN, "first", json!({}), placed_in(FD1))
        .await;
    w.wait_ready("first").await;
    let changes = w.sim.changes().len();

    write_secret(&w, CREDENTIALS, w.sim.secret_of("stranger")).await;
    w.wait_reason(CS_CLUSTER, MAIN, "WrongBackend").await;
    let empty = w.domain_object(MAIN, FD2).await;
    for domain in [&w.domain_object(MAIN, FD1).await, &empty] {
        w.host.run_pass(FAILURE_DOMAIN, domain.name()).await;
    }
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    w.add_machine_to(MAIN, "grouped", grouped, placed_in(FD1))
        .await;
    w.add_machine_to(MAIN, "second", json!({}), placed_in(FD2))
        .await;
    w.wait_reason(AFFINITY_GROUP, GROUP, "WrongBackend").await;
    let refused = w.wait_reason(CS_MACHINE, "second", "WrongBackend").await;
    assert_eq!(w.sim.changes()[changes..], []);

    follow_advice(&w, refused.message("Ready"), &empty).await;
    w.wait_ready("second").await;
    assert_eq!(w.vm("second").owner, stranger);

    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    w.wait_ready("grouped").await;
    assert_eq!(w.vm("grouped").owner, w.vm("first").owner);
}

#[tokio::test]
async fn a_deletion_waits_for_the_cloudstack_that_has_what_was_made() {
    let w = World::empty(Flavour::DEFAULT).await;
    let other = CloudStack::start(Options::default()).await.unwrap();
    w.sim.edit(|cloud| cloud.add_tenant("ROOT", "stranger"));
    let before = w.sim.cloud().holdings();
    w.add_full_cluster(&w).await;
    w.add_machine("abandoned", json!({})).await;
    w.wait_ready("abandoned").await;

    // An administrator can declare an installation lost.
    write_secret(&w, CREDENTIALS, other.secret()).await;
    w.wait_reason(CS_CLUSTER, MAIN, "WrongBackend").await;
    for name in ["abandoned", CONTROL] {
        w.delete(w.machines(), name).await;
        w.wait_reason(CS_MACHINE, name, "WrongBackend").await;
    }
    w.annotate(CS_MACHINE, "abandoned", BACKEND, None).await;
    w.wait_removed("abandoned").await;
    w.sim.edit(|cloud| cloud.remove_vm("abandoned"));

    let no_vms = w.sim.inject(Calls::to(LIST_VMS), Effect::AnswerEmpty);
    let no_volumes = Calls::to("listVolumes");
    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    w.wait_shown(CS_MACHINE, CONTROL, &["list of VMs lacks"])
        .await;
    w.annotate(CS_MACHINE, CONTROL, PAUSED, Some("")).await;
    w.wait(CS_MACHINE, CONTROL, |it| it.holds("Paused")).await;
    drop(no_vms);
    let no_volumes = w.sim.inject(no_volumes, Effect::AnswerEmpty);
    w.annotate(CS_MACHINE, CONTROL, PAUSED, None).await;
    w.wait_shown(CS_MACHINE, CONTROL, &["no volume"]).await;
    drop(no_volumes);
    w.wait_removed(CONTROL).await;

    let nothing = w.sim.inject(Calls::all(), Effect::AnswerEmpty);
    w.delete(w.clusters(), MAIN).await;
    let children = [(ISOLATED_NETWORK, MAIN_NETWORK), (AFFINITY_GROUP, GROUP)];
    for (kind, name) in children {
        w.wait_reason(kind, name, "InvalidResponse").await;
    }
    write_secret(&w, CREDENTIALS, other.secret()).await;
    for (kind, name) in children {
        w.wait_reason(kind, name, "WrongBackend").await;
    }
    drop(nothing);
    write_secret(&w, CREDENTIALS, w.sim.secret_of("stranger")).await;
    for (kind, name) in children {
        w.wait_shown(kind, name, &["WrongBackend", "stranger"])
            .await;
    }
    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    w.wait_gone(w.clusters(), MAIN).await;
    assert_eq!(w.sim.cloud().holdings(), before);
}

#[tokio::test]
async fn an_empty_list_does_not_hide_the_vm_of_an_unanswered_deployment() {
    let w = World::start(Flavour::DEFAULT).await;
    let reply = w.sim.inject(Calls::to(DEPLOY), Effect::HoldReply);
    w.add_machine("web", json!({})).await;
    reply.wait_hits(1).await;
    let empty = w.sim.inject(Calls::to(LIST_VMS), Effect::AnswerEmpty);
    w.sim.stop().await;
    w.sim.resume().await.expect("the same port");
    w.delete(w.machines(), "web").await;
    w.wait(CS_MACHINE, "web", |machine| {
        machine.text("/status/reason").contains("list of VMs lacks")
    })
    .await;
    drop((reply, empty));
    w.wait_removed("web").await;
    assert_eq!(w.vm_names(), [""; 0]);
}
