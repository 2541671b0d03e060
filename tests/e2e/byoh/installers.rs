//! An installer config of another project's kind, which needs a grant and RBAC.

use super::world::*;

scenarios!(an_installer_of_another_kind_is_cloned_and_followed,);

const FOREIGN: &str = "installers.example.com/v1";
const SCRIPT: Kind = Kind::namespaced(FOREIGN, "Script", "scripts");
const SCRIPT_TEMPLATE: Kind = Kind::namespaced(FOREIGN, "ScriptTemplate", "scripttemplates");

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

/// Adds what an administrator must for those kinds: a grant to the plugin, and RBAC for the host.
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

    w.create(
        SECRET,
        "scripts",
        json!({"stringData": {"install": "true", "uninstall": "false"}}),
    )
    .await;
    let secret = json!({"kind": "Secret", "namespace": "tenant", "name": "scripts"});
    w.patch_status(
        SCRIPT,
        "web",
        json!({"ready": true, "installationSecret": secret}),
    )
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
