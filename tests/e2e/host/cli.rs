//! `pack`, `inspect` and `crds`, which need no cluster.

use std::process::Output;

use capwasm_testbed::tools;

use super::{guest, world::*};

fn capwasm(command: &str, plugin: &Plugin, options: &[&str]) -> Output {
    let mut capwasm = tools::capwasm().unwrap();
    capwasm
        .arg(command)
        .arg(plugin.file())
        .args(options)
        .output()
        .unwrap()
}

#[track_caller]
fn stdout_of(output: &Output) -> &str {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    str::from_utf8(&output.stdout).unwrap()
}

fn secret_creator_option() -> String {
    let needs = json!({"management": [rule("", &["secrets"], &["create"])]});
    let controller = json!({"kind": "Probe", "finalizer": FINALIZER});
    format!(
        "--set=description={}",
        json!({"controllers": [controller], "needs": needs})
    )
}

#[tokio::test]
async fn pack_shows_a_reviewer_what_is_granted_and_warns_of_dangerous_grants() {
    let plugin = Plugin::built("probe");
    let options = [
        "--name=mine",
        "--plugin-namespace=ops",
        "--allow-http=https://cloud.example.com",
        &secret_creator_option(),
    ];
    let output = capwasm("pack", &plugin, &options);
    let objects: Vec<Value> = serde_saphyr::from_multiple(stdout_of(&output)).unwrap();
    assert_mentions(
        &String::from_utf8_lossy(&output.stderr),
        &["warning", "secrets"],
    );
    assert_eq!(output.stdout, capwasm("pack", &plugin, &options).stdout);

    let main = objects
        .iter()
        .find(|object| object["metadata"]["name"] == "mine")
        .unwrap();
    assert_eq!(main["metadata"]["namespace"], "ops");
    let manifest: Value =
        serde_saphyr::from_str(main["data"]["plugin.yaml"].as_str().unwrap()).unwrap();
    assert_eq!(
        manifest["digest"],
        digest_of(&plugin.component().await.unwrap())
    );
    assert_eq!(
        manifest["grants"]["http"],
        json!(["https://cloud.example.com"])
    );
    let rules = manifest["grants"]["management"].as_array().unwrap();
    assert!(
        rules.contains(&rule("", &["secrets"], &["create"])),
        "{manifest}"
    );

    let role = objects
        .iter()
        .find(|object| object["kind"] == "ClusterRole")
        .unwrap();
    assert_eq!(
        role["metadata"]["labels"]["capwasm.cluster.x-k8s.io/aggregate-to-host"],
        "true"
    );
    assert_mentions(
        &role["rules"].to_string(),
        &["secrets", "probes/status", "watch"],
    );
}

#[test]
fn pack_lets_cluster_api_manage_infrastructure_kinds_of_the_plugins_own_group() {
    let rules_for_cluster_api = |plugin: &str| {
        let output = capwasm("pack", &Plugin::built(plugin), &[]);
        let mut roles: Vec<Value> = serde_saphyr::from_multiple(stdout_of(&output)).unwrap();
        let label = "cluster.x-k8s.io/aggregate-to-manager";
        roles.retain(|role| role["metadata"]["labels"][label] == "true");
        Vec::from_iter(roles.iter().map(|role| role["rules"].clone()))
    };
    let verbs = [
        "create", "delete", "get", "list", "patch", "update", "watch",
    ];
    let expected = ["probemachines", "probeclusters"]
        .map(|resource| json!([rule("probe.capwasm.test", &[resource], &verbs)]));
    assert_eq!(rules_for_cluster_api("probe"), expected);
    assert_eq!(rules_for_cluster_api("example-rust"), [Value::Null; 0]);
}

#[test]
fn inspect_shows_a_plugins_controllers_and_permissions() {
    let plugin = Plugin::built("probe");
    let text = capwasm("inspect", &plugin, &[&secret_creator_option()]);
    assert_mentions(
        stdout_of(&text),
        &[
            "probe 1",
            "sha256:",
            "Probe.probe.capwasm.test",
            FINALIZER,
            "create on secrets",
        ],
    );
    let json = capwasm("inspect", &plugin, &["-o", "json", "--set=version=9"]);
    let description: Value = serde_json::from_str(stdout_of(&json)).unwrap();
    assert_eq!(
        (
            &description["version"],
            &description["controllers"][0]["kind"]
        ),
        (&json!("9"), &json!("Probe"))
    );
}

#[test]
fn crds_have_the_labels_and_annotations_that_cluster_api_and_gitops_tools_need() {
    let output = capwasm("crds", &Plugin::built("probe"), &[]);
    let crds: Vec<Value> = serde_saphyr::from_multiple(stdout_of(&output)).unwrap();
    assert_eq!(crds.len(), 5);
    for crd in crds {
        let labels = &crd["metadata"]["labels"];
        let names = &crd["spec"]["names"];
        let kind = names["kind"].as_str().unwrap();
        assert_eq!(
            crd["metadata"]["name"],
            format!("{}s.{GROUP}", kind.to_lowercase())
        );
        assert_eq!(names["listKind"], format!("{kind}List"));
        assert_eq!(labels["clusterctl.cluster.x-k8s.io"], "");
        let version = ["ProbeMachine", "ProbeCluster"]
            .contains(&kind)
            .then_some("v1");
        assert_eq!(labels["cluster.x-k8s.io/v1beta1"], json!(version));
        assert_eq!(labels["cluster.x-k8s.io/v1beta2"], json!(version));
        assert_mentions(
            &crd["metadata"]["annotations"].to_string(),
            &["fluxcd", "argocd"],
        );
    }
}

#[test]
fn bad_input_is_named_in_the_error_and_prints_no_yaml() {
    let refuses = |command, plugin: &Plugin, options: &[&str], words: &[&str]| {
        let output = capwasm(command, plugin, options);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && output.stdout.is_empty(),
            "{command} {options:?}: {stderr}"
        );
        assert!(!stderr.contains("panicked"), "{stderr}");
        assert_mentions(&stderr, words);
    };
    let tiny = guest::tiny("1", "");
    let files = [
        (Vec::new(), "WebAssembly"),
        (b"kind: ConfigMap".to_vec(), "WebAssembly"),
        (tiny[..tiny.len() / 2].to_vec(), ""),
        (guest::bare_module(), ""),
        (guest::empty_component(), "describe"),
        (guest::demanding_component(), "acme:cloud/magic"),
        (
            guest::describing(r#"{"format": 1, "nmae": "x"}"#, ""),
            "nmae",
        ),
    ];
    for (bytes, word) in files {
        let plugin = Plugin::from_bytes("bad", &bytes);
        for command in ["pack", "inspect", "crds"] {
            refuses(command, &plugin, &[], &["bad.wasm", word]);
        }
    }

    let tiny = Plugin::from_bytes("tiny", &tiny);
    for (option, word) in [
        ("--name=Not_A_Name", "--name"),
        ("--namespace=a.b", "--namespace"),
        ("--set=nothing", "KEY=VALUE"),
        ("--allow-http=cloud.example.com", "--allow-http"),
        (
            "--allow-http=https://cloud.example.com:port",
            "--allow-http",
        ),
        ("--allow-http=ftp://cloud.example.com", "--allow-http"),
    ] {
        refuses("pack", &tiny, &[option], &[word]);
    }
    refuses("crds", &tiny, &[], &["no kinds"]);
    refuses(
        "pack",
        &Plugin::built("probe"),
        &[r#"--set=description={"typo": 1}"#],
        &["typo"],
    );
}
