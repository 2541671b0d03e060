//! What a release holds, and what earlier releases have left with users.

use std::fs;

use capwasm_testbed::{Backend, release, template, tools};

use crate::host::world::*;

#[tokio::test]
async fn the_first_format_of_a_plugin_runs_and_its_recording_replays() {
    const FROZEN: Kind = Kind::namespaced("drill.capwasm.test/v1", "Drill", "drills");
    const CRATE: Kind = Kind::namespaced(FROZEN.api_version, "Crate", "crates");
    let file = |name| tools::source(format!("tests/fixtures/format-1/{name}"));
    let bed = lease(Shape::V1Beta2).await;
    bed.add_crds(&fs::read_to_string(file("crds.yaml")).unwrap())
        .await;
    let plugin = fs::read_to_string(file("plugin.yaml")).unwrap();
    bed.apply_yaml(&plugin).await;
    let cache = process::scratch("cache");
    let host = bed.host().arg("--cache-dir").arg(cache.path());
    let _host = host.start().await;

    let web = Web::start().await;
    bed.api.create(CRATE, "old", json!({"spec": {}})).await;
    for (action, text, first) in [
        ("runtime", "hello", "hello"),
        ("write", "hello", "taken true"),
        ("http", &web.url("/"), "200"),
    ] {
        let spec = json!({"spec": {"action": action, "text": text}});
        bed.api.create(FROZEN, action, spec).await;
        let done = bed.api.wait_reason(FROZEN, action, "Ready").await;
        assert_eq!(done.text("/status/results/0"), first);
    }
    assert_eq!(bed.api.get(CRATE, "old").await["spec"]["owner"], "hello");

    let mut replay = tools::capwasm().unwrap();
    replay
        .args(["replay", "-ojson"])
        .arg(file("recording.yaml"));
    replay.arg("--cache-dir").arg(cache.path());
    let report = process::output(replay, "").await.unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    let passes = report["passes"].as_array().unwrap();
    assert!(passes.iter().all(|pass| pass["verdict"] == "same"));
    let endings = String::from_iter(passes.iter().map(|pass| pass["ending"].to_string()));
    assert_mentions(&endings, &["done", "waits", "failed", "trapped"]);
}

#[tokio::test]
async fn the_provider_repository_installs_and_its_templates_fit_the_crds() {
    let (bed, folder) = tokio::join!(Bed::bare(), release::provider_repository());
    let folder = folder.unwrap();
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let metadata: Value = serde_saphyr::from_str(&read("metadata.yaml")).unwrap();
    let mut series = metadata["releaseSeries"].as_array().unwrap().iter();
    let is_this = |it: &Value| {
        env!("CARGO_PKG_VERSION").starts_with(&format!("{}.{}.", it["major"], it["minor"]))
    };
    assert!(
        series.any(is_this),
        "deploy/metadata.yaml lacks this release"
    );

    let image = [("CAPWASM_IMAGE", "registry.example/capwasm:1")];
    let objects = template::render(&read("infrastructure-components.yaml"), &image).unwrap();
    let (crds, others): (Vec<_>, Vec<_>) = objects.iter().partition(|it| it["kind"] == CRD.kind);
    let list = |items| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    bed.add_crds(&list(&crds)).await;
    // Release 0.1.0 installed its RBAC under other names, and an upgrade patches what exists.
    let everything = json!({"rules": [rule("", &["secrets"], &["get"])]});
    bed.api
        .create(CLUSTER_ROLE, "capwasm-byoh-agent-secrets", everything)
        .await;
    bed.kubectl(
        &["apply", "--server-side", "--force-conflicts", "-f", "-"],
        &list(&others),
    )
    .await;
    for kind in [CLUSTER_ROLE, CLUSTER_ROLE_BINDING] {
        // clusterctl deletes only those whose names begin with the provider's namespace.
        let would_stay = |it: &Object| {
            it.name().starts_with("capwasm")
                && !it.name().starts_with("capwasm-system-")
                && it.name() != "capwasm-byoh-manage-hosts"
        };
        bed.api
            .wait_list(kind, |all| !all.iter().any(would_stay))
            .await;
    }
    let host = bed
        .api
        .get(CLUSTER_ROLE_BINDING, "capwasm-system-capwasm")
        .await;
    let has_rules = |role: &Object| !role.items("/rules").is_empty();
    bed.api
        .wait(CLUSTER_ROLE, host.text("/roleRef/name"), has_rules)
        .await;
    for object in &objects {
        let label = &object["metadata"]["labels"]["cluster.x-k8s.io/provider"];
        assert_eq!(label, "infrastructure-capwasm", "{}", object["metadata"]);
    }
    let namespaces = others.iter().filter(|it| it["kind"] == "Namespace");
    assert_eq!(namespaces.count(), 1);
    let system = bed.api.within(PLUGIN_NAMESPACE);
    let deployment = system.get(DEPLOYMENT, "capwasm").await;
    let container = &deployment.items("/spec/template/spec/containers")[0];
    assert_eq!(
        [&container["name"], &container["image"]],
        ["manager", image[0].1]
    );

    let lxd: &[(&str, &str)] = &[("CONTROL_PLANE_HOST", "192.0.2.7"), ("LXD_IMAGE", "node")];
    let simulated = Backend::ALL.map(|it| (it.plugin(), it.template_variables()));
    for (plugin, own_variables) in simulated.into_iter().chain([("lxd", lxd)]) {
        let text = read(&format!("cluster-template-{plugin}.yaml"));
        let given = [
            ("CLUSTER_NAME", plugin),
            ("NAMESPACE", bed.api.namespace()),
            ("KUBERNETES_VERSION", "v1.34.3"),
            ("CONTROL_PLANE_MACHINE_COUNT", "1"),
            ("WORKER_MACHINE_COUNT", "1"),
        ];
        let variables = [&given, own_variables].concat();
        let mut objects = template::render(&text, &variables).unwrap();
        objects.retain(|it| {
            let api_version = it["apiVersion"].as_str().unwrap();
            api_version.starts_with("infrastructure.cluster.x-k8s.io/")
        });
        assert!(objects.len() >= 3, "{objects:?}");
        for object in objects {
            bed.api.apply(object).await;
        }
    }
    // The other flavour has every line of this one, apart from comments and the endpoint's default.
    let kube_vip = read("cluster-template-cloudstack-kube-vip.yaml");
    for line in read("cluster-template-cloudstack.yaml").lines() {
        let may_differ = line.starts_with('#') || line.contains("CONTROL_PLANE_HOST");
        assert!(may_differ || kube_vip.contains(line), "{line}");
    }
}

#[test]
fn api_servers_listen_on_the_endpoints_port_unless_a_load_balancer_forwards_to_another() {
    let text = fs::read_to_string(tools::source("plugins/proxmox/cluster-template.yaml")).unwrap();
    for (target_port, bind_port) in [("", 443), ("6443", 6443)] {
        let given = [
            ("CLUSTER_NAME", "demo"),
            ("KUBERNETES_VERSION", "v1.34.3"),
            ("CONTROL_PLANE_MACHINE_COUNT", "1"),
            ("WORKER_MACHINE_COUNT", "1"),
            ("CONTROL_PLANE_PORT", "443"),
            ("LOAD_BALANCER_TARGET_PORT", target_port),
        ];
        let variables = [&given, Backend::Proxmox.template_variables()].concat();
        let objects = template::render(&text, &variables).unwrap();
        let is_control_plane = |it: &&Value| it["kind"] == "KubeadmControlPlane";
        let config = &objects.iter().find(is_control_plane).unwrap()["spec"]["kubeadmConfigSpec"];
        let first = &config["initConfiguration"];
        let others = &config["joinConfiguration"]["controlPlane"];
        assert_eq!(first["localAPIEndpoint"]["bindPort"], bind_port);
        assert_eq!(others["localAPIEndpoint"]["bindPort"], bind_port);
    }
}

#[tokio::test]
async fn bash_completes_commands_and_their_flags() {
    let mut capwasm = tools::capwasm().unwrap();
    capwasm.args(["completions", "bash"]);
    let mut script = process::output(capwasm, "").await.unwrap();
    script += r#"
        complete() {
            COMP_WORDS=(capwasm "$@") COMP_CWORD=$#
            _capwasm capwasm "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}"
        }
        complete rep; complete pack --allow; complete --vers; complete compile"#;
    let completed = process::output(process::command("bash"), &script).await;
    assert_eq!(completed.unwrap(), "replay\n--allow-http\n--version\n\n");
}
