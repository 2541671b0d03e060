//! ConfigMaps and Secrets, as people and their tools really make them.

use std::{fs, path::Path, time::Duration};

use capwasm_testbed::{Backend, Fleet, Role, tools};
use tempfile::TempDir;

use crate::host::{guest, world::*};

const LABEL: &str = "capwasm.cluster.x-k8s.io/plugin";

/// Returns the text as Notepad would save it.
fn untidy(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "  \r\n"))
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = process::scratch("by hand");
    for (name, content) in files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }
    folder
}

/// A host that has the RBAC for a tiny plugin, and that plugin's two files.
async fn start() -> (World, Vec<u8>, String) {
    let w = World::start_real(widget_probe()).await;
    let component = guest::tiny("1", "");
    let packed = Plugin::from_bytes("acme", &component).pack().await.unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&packed).unwrap();
    w.apply(objects[0].clone()).await;
    let manifest = format!(
        "# Ours.
format: \"1\"
digest: {}
source: {{chunks: '1'}}
grants:
  bootstrapData: \"false\"  # as Helm quotes it
  http: [https://cloud.example.com/]
  management:
    - apiGroups: [{GROUP}]
      resources: [secondprobes, secondprobes/status]
      verbs: [get, list, patch]
limits:
  slots: \"3\"
",
        digest_of(&component)
    );
    (w, component, untidy(&manifest))
}

/// The host's copy of what it has understood, which goes with the plugin.
async fn take_understood(w: &World, component: &[u8]) -> String {
    w.bed.wait_running("acme", &digest_of(component)).await;
    let system = w.system();
    let copy = system.wait(CONFIG_MAP, "acme.last-good", |_| true).await;
    system.delete(CONFIG_MAP, "acme").await;
    system.wait_gone(WASM_PLUGIN, "acme").await;
    system.wait_gone(CONFIG_MAP, "acme.last-good").await;
    copy.text("/data/plugin.yaml").into()
}

async fn kustomize(w: &World, folder: &Path, generator: Value) {
    let file = json!({"namespace": PLUGIN_NAMESPACE, "configMapGenerator": [generator]});
    fs::write(folder.join("kustomization.yaml"), file.to_string()).unwrap();
    let apply = ["apply", "--kustomize", folder.to_str().unwrap()];
    w.bed.kubectl(&apply, "").await;
}

const CHART: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {capwasm.cluster.x-k8s.io/plugin: ''}
data:
  plugin.yaml: {{ .Files.Get \"plugin.yaml\" | toYaml | indent 2 }}
binaryData:
  plugin.wasm: {{ .Files.Get \"plugin.wasm\" | b64enc }}
";

#[tokio::test]
async fn kubectl_kustomize_and_helm_make_the_same_plugin_of_untidy_files() {
    let (w, component, manifest) = start().await;
    let folder = folder_with(&[
        ("plugin.wasm", &component),
        ("plugin.yaml", manifest.as_bytes()),
        (
            "Chart.yaml",
            b"{apiVersion: v2, name: acme, version: 1.0.0}",
        ),
        ("templates/plugin.yaml", CHART.as_bytes()),
    ]);
    let folder = folder.path();
    let namespace = format!("--namespace={PLUGIN_NAMESPACE}");

    let [wasm, yaml] = ["plugin.wasm", "plugin.yaml"]
        .map(|name| format!("--from-file={}", folder.join(name).display()));
    let create = ["create", "configmap", "acme", &namespace, &wasm, &yaml];
    w.bed.kubectl(&create, "").await;
    let label = [
        "label",
        "configmap",
        "acme",
        &namespace,
        &format!("{LABEL}="),
    ];
    w.bed.kubectl(&label, "").await;
    let understood = take_understood(&w, &component).await;
    let values: Value = serde_saphyr::from_str(&understood).unwrap();
    assert_eq!(values["limits"]["slots"], 3);
    assert_eq!(
        values["grants"]["http"],
        json!(["https://cloud.example.com"])
    );
    assert_eq!(values["grants"]["bootstrapData"], Value::Null);

    let options = json!({"labels": {LABEL: ""}, "disableNameSuffixHash": true});
    let files = ["plugin.wasm", "plugin.yaml"];
    let generator = json!({"name": "acme", "files": files, "options": options});
    kustomize(&w, folder, generator).await;
    assert_eq!(take_understood(&w, &component).await, understood);

    let mut helm = tools::kubernetes("helm").unwrap();
    helm.args(["install", "acme", &namespace]).arg(folder);
    let home = process::scratch("helm");
    helm.env("KUBECONFIG", w.bed.admin_kubeconfig());
    helm.env("HOME", home.path());
    process::output(helm, "").await.unwrap();
    assert_eq!(take_understood(&w, &component).await, understood);
}

#[tokio::test]
async fn a_name_that_kustomize_has_added_its_hash_to_is_refused_with_the_remedy() {
    let (w, component, manifest) = start().await;
    let folder = folder_with(&[
        ("plugin.wasm", &component),
        ("plugin.yaml", manifest.as_bytes()),
        ("site.yaml", b"settings: {version: mended}"),
    ]);
    let remedy = ["disableNameSuffixHash"];

    let files = ["plugin.wasm", "plugin.yaml"];
    let options = json!({"labels": {LABEL: ""}});
    let generator = json!({"name": "acme", "files": files, "options": options});
    kustomize(&w, folder.path(), generator).await;
    let names = w.names(CONFIG_MAP).await;
    let hashed = names.iter().find(|name| name.starts_with("acme-")).unwrap();
    w.wait_unready(hashed, "InvalidManifest", &remedy).await;

    let mut generator = json!({"name": "probe-site", "files": ["site.yaml"]});
    kustomize(&w, folder.path(), generator.clone()).await;
    let refused = w.wait_unready("probe", "InvalidManifest", &remedy).await;
    assert!(refused.holds("Serving"), "{refused:?}");
    generator["options"] = json!({"disableNameSuffixHash": true});
    kustomize(&w, folder.path(), generator).await;
    w.wait_version("mended").await;
}

#[tokio::test]
async fn machines_run_with_untidy_credentials_and_settings() {
    let fleet = Fleet::start(Fleet::lease().await.unwrap(), Duration::from_millis(200));
    let fleet = fleet.await.unwrap();
    let bed = &fleet.bed;
    let clouds = &fleet.clouds;
    let providers = [
        (
            Backend::CloudStack,
            "cloudstack-credentials",
            clouds.cloud.secret(),
        ),
        (Backend::Proxmox, "proxmox-credentials", clouds.pve.secret()),
    ];
    for (backend, secret, values) in &providers {
        let name = backend.plugin();
        fleet.add_cluster(*backend, name).await;
        fleet.add_machine(*backend, name, name, Role::Worker).await;

        let files = Vec::from_iter(values.iter().map(|(key, value)| {
            let slash = if key.ends_with("url") { "/" } else { "" };
            (key.as_str(), untidy(&format!("{value}{slash}\n")))
        }));
        let files = Vec::from_iter(files.iter().map(|(key, text)| (*key, text.as_bytes())));
        let folder = folder_with(&files);
        let from = format!("--from-file={}", folder.path().display());
        bed.api.delete(SECRET, secret).await;
        bed.kubectl(&["create", "secret", "generic", secret, &from], "")
            .await;

        let origin = clouds.origin(*backend).unwrap();
        let site =
            format!("grants:\n  http:\n  - {origin}/ # ours\nsettings:\n  pollPeriod: '1s'\n");
        bed.write_site(name, &untidy(&site)).await;
        bed.install(&Plugin::built(name)).await;
    }

    let _host = bed.host().start().await;
    for (backend, ..) in providers {
        let is_ready = |machine: &Object| machine.holds("Ready");
        bed.api
            .wait(backend.machine(), backend.plugin(), is_ready)
            .await;
    }
}
