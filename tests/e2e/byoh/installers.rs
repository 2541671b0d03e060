//! Installer configs: ours, with the scripts that they render, and other projects'.

use super::world::*;

scenarios!(
    each_system_gets_its_bundle_and_an_unknown_one_an_event,
    a_config_renders_once_when_unpaused_and_beside_a_strangers_secret,
    an_installer_of_another_kind_is_cloned_and_followed,
);

const FOREIGN: &str = "installers.example.com/v1";
const SCRIPT: Kind = Kind::namespaced(FOREIGN, "Script", "scripts");
const SCRIPT_TEMPLATE: Kind = Kind::namespaced(FOREIGN, "ScriptTemplate", "scripttemplates");

async fn each_system_gets_its_bundle_and_an_unknown_one_an_event(flavour: Flavour) {
    let bundles = json!({"Debian GNU/Linux 12/amd64": "byoh-bundle-debian_12_x86-64_k8s"});
    let plugin = Plugin::built("byoh").set("bundles", &bundles.to_string());
    let w = World::start_with(flavour, plugin).await;
    let systems = [
        (
            "focal",
            "Ubuntu 20.04.6 LTS",
            "amd64",
            "ubuntu_20.04.1_x86-64",
        ),
        (
            "jammy",
            "Ubuntu 22.04.5 LTS",
            "amd64",
            "ubuntu_22.04.1_x86-64",
        ),
        ("noble", "Ubuntu 24.04 LTS", "arm64", "ubuntu_24.04.1_arm64"),
        (
            "mapped",
            "Debian GNU/Linux 12 (bookworm)",
            "amd64",
            "debian_12_x86-64",
        ),
    ];
    let mut agents = Vec::new();
    let unknown = ("unknown", "Plan 9", "amd64", "");
    for (name, image, architecture, _) in systems.into_iter().chain([unknown]) {
        agents.push(
            w.agent(name)
                .await
                .system(image, architecture)
                .start()
                .await,
        );
        w.add_machine(name, installed(on_host(name))).await;
    }

    for (name, _, _, bundle) in systems {
        w.wait_running(name).await;
        let secret = w.get(SECRET, name).await;
        let [install, uninstall] = ["install", "uninstall"].map(|key| secret.decoded(key));
        assert_mentions(
            &install,
            &[
                &format!("{BUNDLE_REPO}/byoh-bundle-{bundle}_k8s:{VERSION}"),
                "imgpkg",
                "conf.tar",
                "containerd.tar",
                "cri-tools kubernetes-cni kubectl kubelet kubeadm",
                "{{.BundleDownloadPath}}",
            ],
        );
        for script in [install, uninstall] {
            assert_mentions(
                &script,
                &["containerd", "swap", "ufw", "overlay", "br_netfilter"],
            );
            // The agent would refuse any other template action.
            assert!(
                !script.replace("{{.BundleDownloadPath}}", "").contains("{{"),
                "{script}"
            );
        }
    }

    w.wait_list(EVENT, |events| {
        events.iter().any(|event| {
            event["type"] == "Warning"
                && event.text("/involvedObject/name") == "unknown"
                && event.text("/message").contains("Plan 9")
        })
    })
    .await;
    assert_eq!(w.find(SECRET, "unknown").await, None);
    assert!(!w.get(INSTALLER_CONFIG, "unknown").await.is("/status/ready"));
}

async fn a_config_renders_once_when_unpaused_and_beside_a_strangers_secret(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("web", installed(on_any_host())).await;
    w.wait_unready("web", "BYOHostsUnavailable").await;
    w.host.run_pass(INSTALLER_CONFIG, "web").await;
    assert_eq!(w.find(SECRET, "web").await, None);

    let stale = json!({
        "metadata": {"labels": {CLUSTER_NAME: MAIN}},
        "type": "cluster.x-k8s.io/secret",
        "stringData": {"install": "stale", "uninstall": "stale"},
    });
    let stale = w.create(SECRET, "web", stale).await;
    w.annotate(INSTALLER_CONFIG, "web", PAUSED, Some("")).await;
    // The host has seen that change once it has acted on a later one of the same kind.
    let spec = json!({"bundleRepo": BUNDLE_REPO, "bundleType": "k8s"});
    w.create(INSTALLER_CONFIG, "unowned", json!({"spec": spec}))
        .await;
    w.wait_event(INSTALLER_CONFIG, "unowned", "WaitingForOwner")
        .await;
    let _agent = w.agent("box").await.start().await;
    w.wait(BYO_MACHINE, "web", |machine| {
        machine["status"]["hostinfo"].is_object()
    })
    .await;
    w.host.assert_waits_without_timer(BYO_MACHINE, "web").await;
    assert_eq!(w.find(SECRET, "web-installer").await, None);

    w.annotate(INSTALLER_CONFIG, "web", PAUSED, None).await;
    w.wait_running("web").await;
    assert_eq!(w.get(SECRET, "web").await, stale);
    let rendered = w.get(SECRET, "web-installer").await;
    assert_mentions(&rendered.decoded("install"), &[BUNDLE_REPO]);
    assert_controlled_by(&rendered, &w.get(INSTALLER_CONFIG, "web").await);

    w.patch(
        INSTALLER_CONFIG,
        "web",
        json!({"spec": {"bundleRepo": "registry.example/other"}}),
    )
    .await;
    w.host.run_pass(INSTALLER_CONFIG, "web").await;
    assert_eq!(w.get(SECRET, "web-installer").await, rendered);
}

fn schemaless_crd(kind: Kind) -> String {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": CRD.api_version, "kind": CRD.kind,
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group())},
        "spec": {
            "group": kind.group(), "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}},
            }],
        },
    })
    .to_string()
}

/// What a site adds for them: a grant to the plugin, and RBAC for the host.
async fn allow_foreign_installers(bed: &Bed) {
    let rule = |verbs: &[&str]| json!({"apiGroups": [SCRIPT.group()], "resources": [SCRIPT.plural, SCRIPT_TEMPLATE.plural], "verbs": verbs});
    let site = json!({"grants": {"management": [rule(&["get", "create"])]}});
    bed.write_site("byoh", &site.to_string()).await;
    let role = json!({
        "metadata": {"labels": {"capwasm.cluster.x-k8s.io/aggregate-to-host": "true"}},
        "rules": [rule(&["get", "list", "watch", "create"])],
    });
    bed.api
        .create(CLUSTER_ROLE, "foreign-installers", role)
        .await;
}

async fn an_installer_of_another_kind_is_cloned_and_followed(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[BYOH]).await;
    bed.add_crds(&[SCRIPT, SCRIPT_TEMPLATE].map(schemaless_crd).join("\n"))
        .await;
    allow_foreign_installers(&bed).await;
    let w = World::on(bed, Plugin::built("byoh")).await;
    w.add_cluster(MAIN).await;
    let library = w.add_namespace("pool").await;
    let _agent = w.agent("box").await.start().await;
    let mut installer = reference(SCRIPT_TEMPLATE, "shared");
    installer["namespace"] = library.namespace().into();
    w.add_machine("web", json!({"installerRef": installer}))
        .await;
    w.wait_problem("web", &["shared"]).await;
    assert_eq!(w.claimed().await, [""; 0]);

    let template =
        json!({"metadata": {"labels": {"team": "a"}}, "spec": {"steps": ["one", {"two": 2}]}});
    let sharing = json!({"capwasm.cluster.x-k8s.io/allowed-namespaces": w.namespace()});
    library
        .create(
            SCRIPT_TEMPLATE,
            "shared",
            json!({"metadata": {"annotations": sharing}, "spec": {"template": template}}),
        )
        .await;
    let machine = w
        .wait_unready("web", "InstallationSecretNotAvailable")
        .await;
    let config = w.get(SCRIPT, "web").await;
    assert_eq!(config["spec"], template["spec"]);
    assert_controlled_by(&config, &machine);
    assert_eq!(
        config["metadata"]["labels"],
        json!({"team": "a", CLUSTER_NAME: MAIN})
    );
    assert_eq!(
        config["metadata"]["annotations"],
        json!({
            K8S_VERSION: VERSION,
            "cluster.x-k8s.io/cloned-from-name": "shared",
            "cluster.x-k8s.io/cloned-from-groupkind": "ScriptTemplate.installers.example.com",
        })
    );

    for secret in [
        json!(null),
        json!("scripts"),
        json!({"name": 7}),
        json!({"kind": "Secret"}),
    ] {
        w.patch_status(
            SCRIPT,
            "web",
            json!({"ready": false, "installationSecret": null}),
        )
        .await;
        w.wait_reason(BYO_MACHINE, "web", "InstallationSecretNotAvailable")
            .await;
        w.patch_status(
            SCRIPT,
            "web",
            json!({"ready": true, "installationSecret": secret}),
        )
        .await;
        w.wait_problem("web", &["installationSecret"]).await;
        assert!(w.get(BYO_HOST, "box").await["spec"]["installationSecret"].is_null());
    }

    w.create(
        SECRET,
        "scripts",
        json!({"stringData": {"install": "true", "uninstall": "false"}}),
    )
    .await;
    let secret = json!({"kind": "Secret", "namespace": "tenant", "name": "scripts"});
    w.patch_status(SCRIPT, "web", json!({"installationSecret": secret}))
        .await;
    w.wait_running("web").await;
    let host = w
        .wait(BYO_HOST, "box", |host| {
            host["spec"]["uninstallationScript"].is_string()
        })
        .await;
    assert_eq!(
        (
            &host["spec"]["installationSecret"],
            host.text("/spec/uninstallationScript")
        ),
        (&secret, "false")
    );
}
