//! The manual's steps from an empty cluster to a wiped Server, with a stand-in for clusterctl.
//! `originals::metal_manager` takes the same steps with the real programs.

use std::fs;

use capwasm_testbed::{
    manual::{self, Shell},
    tools,
};

use super::world::*;

const SIDERO: &str = "sidero-system";

/// The blocks of commands in the manual's section on installing.
pub struct Steps {
    pub cluster_api: String,
    pub plugin: String,
    pub metal_manager: String,
    pub accept: String,
}

impl Steps {
    pub fn read() -> Self {
        let blocks = manual::blocks("operating/providers/metal.md", "## Installing", "sh");
        let [cluster_api, plugin, metal_manager, accept] =
            blocks.try_into().expect("the page has four steps");
        Self {
            cluster_api,
            plugin,
            metal_manager,
            accept,
        }
    }
}

/// The kinds whose CRDs the plugin replaces.
const PLUGIN_KINDS: [Kind; 6] = [
    METAL_CLUSTER,
    METAL_MACHINE,
    MACHINE_TEMPLATE,
    BINDING,
    SERVER,
    SERVER_CLASS,
];

/// Runs the step that installs the metal manager, and checks what it takes from Sidero's release.
pub async fn install_metal_manager(bed: &Bed, shell: &Shell, steps: &Steps) {
    let is_of_plugin = |crd: &Object| {
        PLUGIN_KINDS
            .iter()
            .any(|it| crd["spec"]["names"]["kind"] == it.kind)
    };
    let mut ours = bed.api.list(CRD).await;
    ours.retain(is_of_plugin);
    shell.run(&steps.metal_manager).await;

    assert_eq!(ours.len(), 6);
    for crd in ours {
        assert_eq!(bed.api.get(CRD, crd.name()).await["spec"], crd["spec"]);
    }
    bed.api.get(CRD, "environments.metal.sidero.dev").await;
    for kind in [DEPLOYMENT, VALIDATING_WEBHOOKS] {
        let names = bed.api.names(kind).await;
        let has = |prefix| names.iter().any(|name| name.starts_with(prefix));
        assert!(has("sidero-") && !has("caps-"), "{names:?}");
    }
    // The metal manager shares its ServiceAccount, and reads Machines with this role.
    bed.api.get(CLUSTER_ROLE, "caps-manager-role").await;
}

#[tokio::test]
async fn machines_run_after_the_manuals_steps_and_after_sideros_crds_replace_ours() {
    let bed = Bed::bare().await;
    let core = fs::read_to_string(tools::source("tests/crds/v1beta2.yaml")).unwrap();
    bed.add_crds(&core).await;
    let release = json!({"apiVersion": "v1", "kind": "List", "items": outline_of_release()});
    let shell = Shell::on(&bed)
        .with_dist()
        .await
        .with_program("clusterctl", &format!("echo '{release}'"))
        .set("ADDRESS", "192.0.2.2")
        .set("UUID", "s1")
        .set("PLUGIN", "metal");
    let steps = Steps::read();

    shell.run(&steps.plugin).await;
    install_metal_manager(&bed, &shell, &steps).await;
    let w = World::on(bed, Plugin::built("metal")).await;
    w.manager.register("s1", json!({})).await;
    shell.run(&steps.accept).await;
    w.add_cluster(MAIN).await;
    w.add_machine("web", from_class("any")).await;
    w.wait_running("web").await;

    // The host's policy has come with `host.yaml`.
    let sideros = older_crd(METAL_MACHINE);
    let name = sideros["metadata"]["name"].as_str().unwrap();
    let refusal = w.try_patch(CRD, name, sideros.clone()).await.unwrap_err();
    assert_mentions(&refusal.message, &["capwasm-contract-label"]);
    let heading = "## Replacing a plugin's CRDs";
    let unlabel = manual::blocks("operating/installing.md", heading, "sh").concat();
    shell.run(&unlabel).await;
    w.patch(CRD, name, sideros.clone()).await;

    // Without the policy the label would have stayed, and the same command repairs that.
    let stale = json!({"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1alpha3"}}});
    w.patch(CRD, name, stale).await;
    let symptom = "the installed CRD has no field status.initialization";
    w.wait(METAL_MACHINE, "web", |web| {
        web.message("Ready").contains(symptom)
    })
    .await;
    shell.run(&unlabel).await;
    w.wait_running("web").await;
    w.add_running("db", "s2").await;
}

/// One object of each sort in Sidero's release that the manual must keep or leave out.
fn outline_of_release() -> Vec<Value> {
    let object = |kind: Kind, name: &str| json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}});
    let environment = Kind::global(SERVER.api_version, "Environment", "environments");
    let kinds = [environment].into_iter().chain(PLUGIN_KINDS);
    let mut objects = Vec::from_iter(kinds.map(older_crd));
    objects.push(object(NAMESPACE, SIDERO));
    objects.push(object(CLUSTER_ROLE, "caps-manager-role"));
    for prefix in ["caps", "sidero"] {
        let webhooks = format!("{prefix}-validating-webhook-configuration");
        objects.push(object(VALIDATING_WEBHOOKS, &webhooks));
        let labels = json!({"app": prefix});
        let mut deployment = object(DEPLOYMENT, &format!("{prefix}-controller-manager"));
        deployment["metadata"]["namespace"] = SIDERO.into();
        deployment["spec"] = json!({
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "manager", "image": prefix}]},
            },
        });
        objects.push(deployment);
    }
    objects
}

/// A CRD that meets only Cluster API's v1beta1 contract.
fn older_crd(kind: Kind) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let list = json!({"type": "array", "items": anything});
    let status = json!({"ready": {"type": "boolean"}, "addresses": list, "conditions": list});
    let properties = json!({"spec": anything, "status": {"type": "object", "properties": status}});
    json!({
        "apiVersion": CRD.api_version, "kind": CRD.kind,
        "metadata": {
            "name": format!("{}.{group}", kind.plural),
            "labels": {"cluster.x-k8s.io/v1beta1": version},
        },
        "spec": {
            "group": group,
            "names": {"kind": kind.kind, "plural": kind.plural},
            "scope": if kind.kind.starts_with("Metal") { "Namespaced" } else { "Cluster" },
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
            }],
        },
    })
}
