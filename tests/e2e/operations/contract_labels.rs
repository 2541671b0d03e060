//! CRDs of Cluster API's older contract, applied over those of the plugins.

use std::fs;

use capwasm_testbed::{
    ApiError, Origin,
    cloudstack::CLOUDSTACK,
    manual::Shell,
    proxmox::PROXMOX,
    scenarios,
    standin::{byoh::BYOH, metal::METAL},
    tools, upstream,
};

use crate::host::world::*;

const CONTRACT: &str = "cluster.x-k8s.io/v1beta2";
const STATUS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
const USERS_OWN: Provider = Provider {
    plugin: "example-rust",
    upstream: "",
    upstream_labels: &[],
};

scenarios!(v1beta1: no_crd_keeps_the_label_of_a_contract_that_its_new_schema_breaks);

/// The bed always has our CRDs. The flavour says whose are applied over them.
async fn no_crd_keeps_the_label_of_a_contract_that_its_new_schema_breaks(flavour: Flavour) {
    let ours = Flavour::new(Origin::Ours, flavour.shape).on_real_server();
    let bed = Bed::lease(ours, &[METAL, BYOH, CLOUDSTACK, PROXMOX, USERS_OWN]).await;
    bed.discard_after_test();
    let policy = fs::read_to_string(tools::source("deploy/contract-policy.yaml")).unwrap();
    bed.apply_yaml(&policy).await;

    let users_own = installed(&bed, "exampleclusters").await;
    eventually("the policy to be in force", async || {
        let applied = dry_run(&bed, &without_initialization(&users_own)).await;
        applied.err().ok_or_else(|| "it is admitted".into())
    })
    .await;

    for (prefix, upstream_folder) in [
        ("metal", "metal"),
        ("byo", "byoh"),
        ("cloudstack", "cloudstack"),
        ("proxmox", "proxmox-v1alpha1"),
    ] {
        for plural in ["clusters", "machines"].map(|kind| format!("{prefix}{kind}")) {
            let crd = installed(&bed, &plural).await;
            // A cluster's CRD with a map of failure domains has no label that could stay.
            let domains = crd.pointer(&format!("{STATUS}/properties/failureDomains/type"));
            if domains.is_some_and(|type_| type_ == "object") {
                assert_eq!(crd.label(CONTRACT), None);
                continue;
            }
            let older = match flavour.origin {
                Origin::Ours => without_initialization(&crd),
                Origin::Upstream => {
                    let file = format!("{}_{plural}.yaml", crd.text("/spec/group"));
                    let file = upstream("crds").unwrap().join(upstream_folder).join(file);
                    serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()
                }
            };
            assert_refused_until_unlabelled(&bed, older, "status.initialization").await;
        }
    }

    let domains = |schema| json!({"properties": {"failureDomains": schema}});
    let template = installed(&bed, "examplemachinetemplates").await;
    for harmless in [
        with_status(
            &users_own,
            domains(json!({"type": "array", "items": {"type": "object"}})),
        ),
        with_status(
            &users_own,
            json!({"properties": null, "x-kubernetes-preserve-unknown-fields": true}),
        ),
        manifest(&template),
    ] {
        dry_run(&bed, &harmless).await.unwrap();
    }
    let with_map = with_status(&users_own, domains(json!({"type": "object"})));
    assert_refused_until_unlabelled(&bed, with_map, "status.failureDomains").await;
}

async fn installed(bed: &Bed, plural: &str) -> Object {
    let name = format!("{plural}.infrastructure.cluster.x-k8s.io");
    bed.api.get(CRD, &name).await
}

/// The manifest of a CRD, without its labels.
fn manifest(crd: &Object) -> Value {
    json!({
        "apiVersion": CRD.api_version, "kind": CRD.kind,
        "metadata": {"name": crd.name()}, "spec": crd["spec"],
    })
}

/// That manifest, with a merge patch applied to the schema of its status.
fn with_status(crd: &Object, patch: Value) -> Value {
    let mut manifest = manifest(crd);
    json_patch::merge(manifest.pointer_mut(STATUS).unwrap(), &patch);
    manifest
}

fn without_initialization(crd: &Object) -> Value {
    with_status(crd, json!({"properties": {"initialization": null}}))
}

/// Applies a CRD as a GitOps tool does, and stores nothing.
async fn dry_run(bed: &Bed, crd: &Value) -> anyhow::Result<String> {
    let apply = "apply --server-side --field-manager=other --force-conflicts --dry-run=server -f -";
    let arguments = Vec::from_iter(apply.split(' '));
    bed.try_kubectl(&arguments, &crd.to_string()).await
}

/// Checks the refusal, and that the command in it lets the CRD in without the label.
async fn assert_refused_until_unlabelled(bed: &Bed, crd: Value, field: &str) {
    let name = crd["metadata"]["name"].as_str().unwrap();
    let refusal = dry_run(bed, &crd).await.unwrap_err();
    assert_mentions(&refusal.to_string(), &[field]);

    // clusterctl sends a merge patch.
    let patch = async || bed.api.try_patch(CRD, name, crd.clone()).await;
    let ApiError { message, .. } = patch().await.unwrap_err();
    assert_mentions(&message, &[field]);
    let (_, command) = message.split_once("first run: ").unwrap();
    Shell::on(bed).run(command).await;
    assert_eq!(patch().await.unwrap().label(CONTRACT), None);
}
