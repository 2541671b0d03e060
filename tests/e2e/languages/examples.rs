//! Runs the same scenarios with the example provider of each language.

use std::time::Duration;

use base64::prelude::*;
use capwasm_sim::vms::{Server, Vms};

use super::support::*;

in_every_language!(
    it_describes_the_same_kinds_and_wants_the_same_grants,
    a_cluster_and_its_machines_are_provisioned_and_deleted,
    interruptions_duplicate_and_leak_nothing,
    errors_are_reported_and_destroy_nothing,
);

async fn it_describes_the_same_kinds_and_wants_the_same_grants(language: &str) {
    let described = async |language: &str| {
        let mut inspect = tools::capwasm().unwrap();
        inspect
            .args(["inspect", "-o", "json"])
            .arg(example(language).file());
        let description = process::output(inspect, "").await.unwrap();
        serde_json::from_str::<Value>(&description).unwrap()
    };
    let crds = example(language).crds().await.unwrap();
    let expected = example("rust").crds().await.unwrap();
    assert_eq!(without_descriptions(&crds), without_descriptions(&expected));
    assert_mentions(&crds, &["The disk image to boot."]);

    let description = described(language).await;
    let expected = described("rust").await;
    assert_eq!(description["name"], format!("example-{language}"));
    for key in ["controllers", "permissions"] {
        assert_eq!(description[key], expected[key]);
    }
}

async fn a_cluster_and_its_machines_are_provisioned_and_deleted(language: &str) {
    let w = World::start(language).await;
    let balancer = w.vms.holdings("balancers").remove(0);
    let cluster = w.get(CLUSTER, MAIN).await;
    assert_eq!(
        cluster["spec"]["controlPlaneEndpoint"],
        json!({"host": balancer.ip, "port": 6443})
    );
    let assert_marked = |server: &Server, owner: &Object| {
        assert_eq!(
            server.label.as_deref(),
            Some(owner.annotation(MARK).unwrap())
        );
        assert_eq!(owner.annotation(BACKEND), Some(w.vms.installation()));
    };
    assert_marked(&balancer, &cluster);

    // The same name in another namespace is another machine. Bootstrap data need not be text.
    let elsewhere = w.add_namespace("elsewhere").await;
    let data = [0x1f, 0x8b, 0, 0xff, b'\r', b'\n'];
    let secret = json!({"data": {"value": BASE64_STANDARD.encode(data)}});
    elsewhere.create(kinds::SECRET, "zipped", secret).await;
    w.add_machine("web.1").await;
    w.add_cluster(&elsewhere).await;
    let spec = json!({"image": "ubuntu-24.04", "cpus": 8});
    let bootstrap = json!({"spec": {"bootstrap": {"dataSecretName": "zipped"}}});
    w.add_machine_with(&elsewhere, "web.1", spec, bootstrap)
        .await;

    let text = b"#cloud-config\nhostname: web.1\n";
    for (api, image, cpus, data) in [
        (&w.bed.api, "debian-13", 2, &text[..]),
        (&elsewhere, "ubuntu-24.04", 8, &data),
    ] {
        let is_provisioned = |machine: &Object| machine["status"]["phase"] == "Provisioned";
        let machine = api
            .wait(w.bed.flavour.shape.machine(), "web.1", is_provisioned)
            .await;
        let name = format!("{}/web.1", api.namespace());
        let vm = w
            .vms
            .holdings("vms")
            .into_iter()
            .find(|vm| vm.name == name)
            .unwrap();
        assert_eq!((&*vm.image, vm.cpus, &*vm.user_data), (image, cpus, data));
        assert_marked(&vm, &api.get(MACHINE, "web.1").await);
        assert_eq!(
            machine["spec"]["providerID"],
            format!("example://{}", vm.id)
        );
        assert_eq!(
            machine["status"]["addresses"],
            json!([{"type": "InternalIP", "address": vm.ip}])
        );
    }

    let audit = w.bed.audit();
    let changes = w.vms.changes().len();
    w.host.run_pass(MACHINE, "web.1").await;
    assert_eq!(
        audit.count("patch", MACHINE),
        0,
        "a settled machine costs no write"
    );

    // An unmarked resource is adopted if the object already has its endpoint or provider ID.
    let older = w.add_namespace("older").await;
    let balancer = w.vms.add("balancers", "older/main");
    let vm = w.vms.add("vms", "older/db");
    let spec = json!({"controlPlaneEndpoint": {"host": balancer.ip, "port": 6443}});
    w.add_cluster_with(&older, spec).await;
    let spec = json!({"providerID": format!("example://{}", vm.id)});
    w.add_machine_with(&older, "db", spec, json!({})).await;
    let machine = older.wait(MACHINE, "db", |db| db.holds("Ready")).await;
    assert_eq!(machine.annotation(BACKEND), Some(w.vms.installation()));

    // After a handover, the new owner finds the VM under its original name, and later destroys it.
    let handover = json!({"data": {"tenant.new-owner": "tenant/web.1"}});
    let system = w.within(PLUGIN_NAMESPACE);
    system
        .create(kinds::CONFIG_MAP, "capwasm-handovers", handover)
        .await;
    let spec = json!({"providerID": w.get(MACHINE, "web.1").await["spec"]["providerID"]});
    w.add_machine_with(&w, "new-owner", spec, json!({})).await;
    w.wait_ready("new-owner").await;
    w.wait_reason(MACHINE, "web.1", "NotOwner").await;
    assert_eq!(w.vms.changes().len(), changes);

    assert_eq!(
        w.vms_made(),
        ["elsewhere/web.1", "older/db", "tenant/web.1"]
    );
    w.assert_leaves_nothing().await;
}

async fn interruptions_duplicate_and_leak_nothing(language: &str) {
    let mut w = World::start(language).await;
    let creation = || Calls::changing().once();

    let loss = w.vms.inject(creation(), Effect::LoseReply);
    w.add_machine("lost").await;
    w.wait_ready("lost").await;
    assert_eq!(loss.hits(), 1);
    w.wait_event(MACHINE, "lost", "UnknownOutcome").await;

    // The machine is deleted while no host runs, before any host has learnt of its VM.
    let hold = w.vms.inject(creation(), Effect::HoldReply);
    w.add_machine("orphan").await;
    hold.wait_hits(1).await;
    w.host.kill();
    w.delete_machine("orphan").await;
    w.wait(MACHINE, "orphan", Object::is_terminating).await;
    drop(hold);
    w.host.restart();
    w.wait_gone(MACHINE, "orphan").await;
    assert_eq!(w.vms.holdings("vms").len(), 1);

    w.vms.stop().await;
    w.delete_machine("lost").await;
    let waits =
        |machine: &Object| machine.is_terminating() && machine.reason("Ready") == "Unreachable";
    w.wait(MACHINE, "lost", waits).await;
    w.vms.resume().await.unwrap();

    assert_eq!(w.vms_made(), ["tenant/lost", "tenant/orphan"]);
    w.assert_leaves_nothing().await;
}

async fn errors_are_reported_and_destroy_nothing(language: &str) {
    let w = World::start(language).await;
    let expect_failure = async |reason: &str, words: &[&str], requeue: &str| {
        let machine = w.wait_reason(MACHINE, "web", reason).await;
        assert_mentions(machine.message("Ready"), words);
        w.host.run_pass(MACHINE, "web").await;
        let pass = w.host.passes_of(MACHINE, "web").pop().unwrap();
        assert_eq!(pass.field("requeue"), Some(requeue), "{pass:?}");
    };
    let store = async |key: &str, value: &str| {
        w.patch(kinds::SECRET, "own", json!({"stringData": {key: value}}))
            .await;
    };
    let image = "é & #1=100% +x";
    let spec = json!({"image": image, "credentials": {"name": "own"}});
    w.add_machine_with(&w, "web", spec, json!({})).await;
    expect_failure("SecretNotFound", &["own"], "none").await;

    let url = format!("\u{feff}{}/\r\n", w.vms.url());
    w.create(kinds::SECRET, "own", json!({"stringData": {"url": url}}))
        .await;
    expect_failure("InvalidSecret", &["token", "own"], "none").await;

    store("token", "not-the-token").await;
    expect_failure("HTTPError", &["401"], "backoff").await;

    store("token", &format!(" {}\n", w.vms.secret()["token"])).await;
    expect_failure("Refused", &[image], "none").await;

    w.patch(MACHINE, "web", json!({"spec": {"image": "debian-13"}}))
        .await;
    w.wait_ready("web").await;

    // A provisioned machine stays ready while its backend is unavailable.
    let other = Vms::start(([127, 0, 0, 1], 0).into(), Duration::ZERO);
    let other = other.await.unwrap();
    for (patch, reason) in [
        (json!({"data": {"url": null}}), "InvalidSecret"),
        (json!({"stringData": {"url": other.url()}}), "WrongBackend"),
    ] {
        w.patch(kinds::SECRET, "own", patch).await;
        w.wait_reason(CLUSTER, MAIN, reason).await;
        assert!(w.get(MACHINE, "web").await.holds("Ready"));
    }
    store("url", &w.vms.url()).await;
    w.wait_reason(CLUSTER, MAIN, "Ready").await;

    w.vms.lose(&w.vms.holdings("vms")[0].id);
    w.host.run_pass(MACHINE, "web").await;
    expect_failure("VMGone", &["example://vm-"], "backoff").await;

    // An answer from another installation does not prove that the VM is gone.
    store("url", &other.url()).await;
    w.wait_reason(CLUSTER, MAIN, "WrongBackend").await;
    w.delete_machine("web").await;
    w.wait_reason(MACHINE, "web", "WrongBackend").await;
    store("url", &w.vms.url()).await;
    w.wait_gone(MACHINE, "web").await;
    assert!(other.changes().is_empty(), "{:?}", other.changes());

    let foreign_vm = w.vms.add("vms", "tenant/db");
    let changes = w.vms.changes().len();
    w.add_machine("db").await;
    let refused = w.wait_reason(MACHINE, "db", "NotOwner").await;
    assert_mentions(refused.message("Ready"), &[&foreign_vm.id]);
    w.delete_machine("db").await;
    w.wait_gone(MACHINE, "db").await;
    assert_eq!(w.vms.changes().len(), changes);
    w.vms.lose(&foreign_vm.id);

    w.vms.lose(&w.vms.holdings("balancers")[0].id);
    w.host.run_pass(CLUSTER, MAIN).await;
    w.wait_reason(CLUSTER, MAIN, "BalancerGone").await;

    assert_eq!(w.vms_made(), ["tenant/db", "tenant/web"]);
    w.assert_leaves_nothing().await;
}
