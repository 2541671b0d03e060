//! The whole life of a host: from a new agent to a Node, and back to a free host.

use base64::prelude::*;
use capwasm_testbed::Origin;
use futures::future::join_all;

use super::world::*;

scenarios!(both_shapes: a_machine_takes_a_host_step_by_step_and_gives_it_back);
scenarios!(
    an_agent_that_enrolled_with_a_token_serves_one_machine_after_another,
    a_settled_system_makes_no_writes_even_after_a_restart,
);

async fn assert_events_name_each_other(w: &World, reason: &str, machine: &str, host: &str) {
    for (kind, name, other) in [(BYO_MACHINE, machine, host), (BYO_HOST, host, machine)] {
        let event = w.wait_event(kind, name, reason).await;
        assert_eq!(event["type"], "Normal");
        assert_mentions(event.text("/message"), &[other]);
    }
}

async fn a_machine_takes_a_host_step_by_step_and_gives_it_back(flavour: Flavour) {
    let w = World::start(flavour.on_real_server()).await;
    let agent = w.agent("box").await;
    let [report, join, reset] =
        [Step::Report, Step::Join, Step::Reset].map(|step| agent.pace().hold(step));
    let _agent = agent.start().await;
    w.add_machine("web", with_installer(on_any_host())).await;

    let host = w.wait_host_of("web").await;
    let machine = w
        .wait_unready("web", "InstallationSecretNotAvailable")
        .await;
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
    assert_eq!(
        host["metadata"]["labels"],
        json!({"name": "box", CLUSTER_NAME: MAIN, MACHINE_NAME: "tenant.web"})
    );
    assert_eq!(
        [ENDPOINT_IP, K8S_VERSION, BUNDLE_REGISTRY].map(|key| host.annotation(key)),
        [ENDPOINT, VERSION, REGISTRY].map(Some)
    );
    assert_eq!(
        host["spec"]["bootstrapSecret"],
        json!({"kind": "Secret", "namespace": "tenant", "name": "web-bootstrap"})
    );
    assert_eq!(
        host["status"]["machineRef"],
        json!({
            "apiVersion": BYO_MACHINE.api_version, "kind": "ByoMachine",
            "namespace": "tenant", "name": "web", "uid": machine.uid(),
        })
    );
    assert_events_name_each_other(&w, "ByoHostAttachSucceeded", "web", "box").await;

    // Scripts depend on the system, which the agent has not reported yet.
    let config = w
        .wait(INSTALLER_CONFIG, "web", |config| {
            config.finalizers() == [INSTALLER_FINALIZER]
        })
        .await;
    assert_controlled_by(&config, &machine);
    assert!(!config.is("/status/ready"), "{config:?}");
    drop(report);

    let host = w
        .wait(BYO_HOST, "box", |host| {
            host["spec"]["installationSecret"].is_object()
        })
        .await;
    let config = w.get(INSTALLER_CONFIG, "web").await;
    assert!(config.is("/status/ready"), "{config:?}");
    assert_eq!(
        host["spec"]["installationSecret"],
        config["status"]["installationSecret"]
    );
    let secret = w.get(SECRET, "web").await;
    assert_controlled_by(&secret, &config);
    assert_eq!(
        (secret.text("/type"), secret.label(CLUSTER_NAME)),
        ("cluster.x-k8s.io/secret", Some(MAIN))
    );
    w.host.assert_waits_without_timer(BYO_MACHINE, "web").await;
    let machine = w.get(BYO_MACHINE, "web").await;
    assert_eq!(machine["status"]["hostinfo"], host["status"]["hostinfo"]);
    assert_unprovisioned(&machine);
    drop(join);
    w.wait(BYO_HOST, "box", |host| {
        host.text("/spec/uninstallationScript") == secret.decoded("uninstall")
    })
    .await;

    let machine = w.wait_running("web").await;
    assert!(machine.is("/status/ready"), "{machine:?}");
    // VMware's CRD has no field for addresses.
    let addresses = json!([
        {"type": "InternalIP", "address": "192.0.2.10"},
        {"type": "Hostname", "address": "box"},
    ]);
    let expected = (flavour.origin == Origin::Ours).then_some(&addresses);
    assert_eq!(machine.pointer("/status/addresses"), expected);
    let id = machine.text("/spec/providerID");
    let suffix = id.strip_prefix("byoh://box/").unwrap_or_default();
    assert!(
        suffix.len() == 6
            && suffix
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9')),
        "{id}"
    );
    assert_eq!(
        w.workload()
            .await
            .get(NODE, "box")
            .await
            .text("/spec/providerID"),
        id
    );
    w.wait_event(BYO_MACHINE, "web", "NodeProvisionedSucceeded")
        .await;

    // The machine goes without waiting for the agent.
    w.delete(w.machines(), "web").await;
    w.wait_gone(w.machines(), "web").await;
    assert_eq!(
        w.get(BYO_HOST, "box").await.annotation(UNREGISTERING),
        Some("")
    );
    assert_events_name_each_other(&w, "ByoHostReleaseSucceeded", "web", "box").await;
    drop(reset);
    assert_eq!(w.wait_free("box").await["spec"], json!({}));
    w.wait_gone(INSTALLER_CONFIG, "web").await;
    w.wait_gone(SECRET, "web").await;
}

async fn an_agent_that_enrolled_with_a_token_serves_one_machine_after_another(flavour: Flavour) {
    let w = World::start(flavour.on_real_server()).await;
    let digest = w.bed.install(&Plugin::built("byoh-enrolment")).await;
    w.bed.wait_running("byoh-enrolment", &digest).await;
    let authority = BASE64_STANDARD.encode(w.bed.authority());
    let spec = json!({"apiserver": w.bed.url(), "certificate-authority-data": authority});
    w.create(BOOTSTRAP_KUBECONFIG, "hosts", json!({"spec": spec}))
        .await;
    let data = "/status/bootstrapKubeconfigData";
    let bootstrap = w
        .wait(BOOTSTRAP_KUBECONFIG, "hosts", |it| {
            !it.text(data).is_empty()
        })
        .await;

    let audit = w.bed.audit();
    let _agent = w.agent("box").await.enrol(bootstrap.text(data)).await;
    let request = w.get(SIGNING_REQUEST, "byoh-csr-box").await;
    assert!(
        request
            .text("/spec/username")
            .starts_with("system:bootstrap:"),
        "{request:?}"
    );
    assert_eq!(audit.matching("create", BYO_HOST)[0].user, user_of("box"));

    w.add_machine("first", with_installer(on_any_host())).await;
    let first = w.wait_running("first").await;
    w.add_machine("second", with_installer(on_any_host())).await;
    w.assert_finds_no_host("second").await;
    w.delete(w.machines(), "first").await;
    let second = w.wait_running("second").await;
    assert_ne!(second["spec"]["providerID"], first["spec"]["providerID"]);
    assert_eq!(
        w.get(BYO_HOST, "box")
            .await
            .text("/spec/installationSecret/name"),
        "second"
    );

    w.delete(w.clusters(), MAIN).await;
    w.wait_gone(w.clusters(), MAIN).await;
    w.wait_free("box").await;
    w.delete(BYO_HOST, "box").await;
    for kind in [BYO_CLUSTER, BYO_MACHINE, BYO_HOST, INSTALLER_CONFIG] {
        w.wait_list(kind, <[_]>::is_empty).await;
    }
}

async fn a_settled_system_makes_no_writes_even_after_a_restart(flavour: Flavour) {
    const SUBJECTS: [(Kind, &str); 4] = [
        (BYO_CLUSTER, MAIN),
        (BYO_MACHINE, "running"),
        (BYO_MACHINE, "waiting"),
        (INSTALLER_CONFIG, "running"),
    ];
    let run_every_pass = async |host: &Host| {
        join_all(SUBJECTS.map(|(kind, name)| host.run_pass(kind, name))).await;
    };
    let mut w = World::start(flavour).await;
    let _agents = (
        w.agent("bound").await.start().await,
        w.add_host("free").await,
    );
    w.add_machine("running", with_installer(on_host("bound")))
        .await;
    w.add_machine("waiting", on_host("absent")).await;
    w.wait_running("running").await;
    w.wait_event(BYO_MACHINE, "running", "NodeProvisionedSucceeded")
        .await;
    w.wait_event(BYO_MACHINE, "waiting", "ByoHostSelectionFailed")
        .await;
    w.wait(BYO_HOST, "bound", |host| host.holds(BOOTSTRAPPED))
        .await;
    run_every_pass(&w.host).await;
    let audits = [w.bed.audit(), w.bed.workload().await.audit()];

    run_every_pass(&w.host).await;
    assert!(w.host.stop().await.success());
    w.host.restart();
    run_every_pass(&w.host).await;
    let writes: Vec<_> = audits.iter().flat_map(|audit| audit.writes()).collect();
    assert!(writes.is_empty(), "{writes:#?}");
}
