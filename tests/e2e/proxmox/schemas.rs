//! Compares our CRDs with the original provider's.

use std::{collections::BTreeMap, fs};

use capwasm_testbed::upstream;

use super::network_helpers::*;

async fn our_crds(version: &str) -> Vec<Value> {
    let plugin = Plugin::built("proxmox").set("crds", version);
    serde_saphyr::from_multiple(&plugin.crds().await.unwrap()).unwrap()
}

/// The schema of every field, by its path.
fn fields<'a>(schema: &'a Value, path: &str, found: &mut BTreeMap<String, &'a Value>) {
    found.insert(path.into(), schema);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        fields(field, &format!("{path}.{name}"), found);
    }
    for key in ["items", "additionalProperties"] {
        if schema[key].is_object() {
            fields(&schema[key], &format!("{path}[]"), found);
        }
    }
}

fn stored_fields(crd: &Value) -> BTreeMap<String, &Value> {
    let mut versions = crd["spec"]["versions"].as_array().unwrap().iter();
    let stored = versions.find(|version| version["storage"] == true).unwrap();
    let mut found = BTreeMap::new();
    for part in ["spec", "status"] {
        let schema = &stored["schema"]["openAPIV3Schema"]["properties"][part];
        if schema.is_object() {
            fields(schema, part, &mut found);
        }
    }
    found
}

#[tokio::test]
async fn upstream_fields_and_their_defaults_all_have_a_place_in_our_crds() {
    let mut lost = Vec::new();
    for version in ["v1alpha1", "v1alpha2"] {
        let crds = our_crds(version).await;
        assert_eq!(crds.len(), 4);
        for crd in &crds {
            let plural = crd["spec"]["names"]["plural"].as_str().unwrap();
            let file =
                format!("crds/proxmox-{version}/infrastructure.cluster.x-k8s.io_{plural}.yaml");
            let text = fs::read_to_string(upstream(&file).unwrap()).unwrap();
            let original: Value = serde_saphyr::from_str(&text).unwrap();
            let ours = stored_fields(crd);
            for (path, theirs) in stored_fields(&original) {
                let is_kept_whole = ours.iter().any(|(parent, schema)| {
                    let rest = path.strip_prefix(parent);
                    schema["x-kubernetes-preserve-unknown-fields"] == true
                        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
                });
                let typed = ours.get(&path).filter(|ours| ours["type"].is_string());
                if !typed.map_or(is_kept_whole, |ours| ours["type"] == theirs["type"]) {
                    lost.push(format!("{version} {plural} {path}"));
                }
                // A reference's empty name, and the host's own `ready`, need no default.
                let default = &theirs["default"];
                let is_needed = !default.is_null() && *default != "" && path != "status.ready";
                if is_needed && typed.is_some_and(|ours| ours["default"] != *default) {
                    lost.push(format!("{version} {plural} the default of {path}"));
                }
            }
        }
    }
    assert_eq!(lost, [""; 0]);
}

#[tokio::test]
async fn each_flavour_serves_one_version_and_names_it_to_cluster_api() {
    for (version, contracts) in [
        ("v1alpha1", &["v1beta1"][..]),
        ("v1alpha2", &["v1beta1", "v1beta2"]),
    ] {
        for crd in our_crds(version).await {
            let versions = crd["spec"]["versions"].as_array().unwrap();
            assert_eq!(
                Vec::from_iter(versions.iter().map(|v| &v["name"])),
                [version]
            );
            let labels = &crd["metadata"]["labels"];
            assert_eq!(
                labels["cluster.x-k8s.io/provider"],
                "infrastructure-proxmox"
            );
            for contract in contracts {
                assert_eq!(labels[format!("cluster.x-k8s.io/{contract}")], version);
            }
        }
    }
}

#[tokio::test]
async fn a_crd_that_may_still_store_both_versions_is_not_replaced() {
    const NAME: &str = "proxmoxmachines.infrastructure.cluster.x-k8s.io";
    let bed = Bed::lease(Flavour::DEFAULT.on_real_server(), &[]).await;
    let [old, new] = [our_crds("v1alpha1").await, our_crds("v1alpha2").await].map(|crds| {
        let mut crds = crds.into_iter();
        crds.find(|crd| crd["metadata"]["name"] == NAME).unwrap()
    });
    let superseded = merged(
        old["spec"]["versions"][0].clone(),
        json!({"storage": false}),
    );
    let versions = json!({"spec": {"versions": [superseded, new["spec"]["versions"][0]]}});
    bed.api.apply(old).await;
    bed.api.apply(merged(new.clone(), versions)).await;

    let refusal = bed.api.try_apply(&new).await.unwrap_err();
    assert_mentions(&refusal.message, &["storedVersions", "v1alpha1"]);
    let trimmed = json!({"storedVersions": ["v1alpha2"]});
    bed.api.patch_status(CRD, NAME, trimmed).await;
    assert_eq!(bed.api.apply(new).await.items("/spec/versions").len(), 1);
}
