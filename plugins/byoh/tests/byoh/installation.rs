//! A machine and its installer config, of any kind.

use capwasm_sdk::plugin::{Permissions, Rule};

use super::*;

fn answer(site: &mut Site, kind: &str, secret: Value) {
    let status = json!({"ready": true, "installationSecret": secret});
    site.patch(kind, "web", json!({"status": status}));
}

#[test]
fn a_config_of_another_kind_is_cloned_once_granted_and_its_secret_reaches_the_host() {
    let reference = json!({
        "apiVersion": "example.com/v2", "kind": "RecipeTemplate", "namespace": "shared", "name": "base",
    });
    let mut site = Site::with(&["h1"], json!({"installerRef": reference}));
    let template = json!({"metadata": {"labels": {"team": "a"}}, "spec": {"steps": [1]}});
    let template = json!({"spec": {"template": template}});
    site.add("example.com/v2", "RecipeTemplate", "shared/base", template);
    site.patch("RecipeTemplate", "shared/base", shared_with("default"));
    assert_eq!(site.web().reason(), Some("NotGranted"));
    assert_eq!(site.claimed(), NONE);

    let rule = Rule::new("example.com", &["*"], &[Verb::Get, Verb::Create]);
    site.host.grant(Permissions::new().management(rule));
    let waiting = site.web();
    assert_waits_without_timer(&waiting, AWAITING);
    let config = site.get("Recipe", "web");
    assert_eq!(config["spec"], json!({"steps": [1]}));
    let metadata = &config["metadata"];
    assert_eq!(metadata["labels"], json!({"team": "a", CLUSTER: "demo"}));
    let annotations = json!({
        VERSION: "v1.34.3",
        "cluster.x-k8s.io/cloned-from-name": "base",
        "cluster.x-k8s.io/cloned-from-groupkind": "RecipeTemplate.example.com",
    });
    assert_eq!(metadata["annotations"], annotations);
    let owner = &metadata["ownerReferences"][0];
    assert_eq!(
        json!([owner["kind"], owner["controller"]]),
        json!(["ByoMachine", true])
    );

    answer(&mut site, "Recipe", json!({"name": "scripts"}));
    assert!(site.host.wakes(&waiting));
    site.web();
    assert_eq!(
        site.get("ByoHost", "h1")["spec"]["installationSecret"],
        json!({"namespace": "default", "name": "scripts"})
    );
}

#[test]
fn a_missing_template_is_an_error_until_it_arrives() {
    let mut site = Site::with(&["h1"], with_installer());
    site.delete(TEMPLATE, "ubuntu");
    let pass = site.web();
    assert_fails(&pass, "InstallerTemplateNotFound", "ubuntu");
    assert_eq!(site.claimed(), NONE);

    site.add(INFRASTRUCTURE, TEMPLATE, "ubuntu", json!({}));
    assert!(site.host.wakes(&pass));
    assert_fails(&site.web(), "InvalidInstallerTemplate", "spec.template");
}

#[test]
fn a_reference_to_something_that_is_no_template_is_refused() {
    let mut spec = with_installer();
    spec["installerRef"]["kind"] = CONFIG.into();
    assert_fails(
        &Site::with(&["h1"], spec).web(),
        "InvalidSpec",
        "ends in Template",
    );
}

#[test]
fn a_ready_config_that_names_no_secret_is_an_error() {
    for secret in [
        Value::Null,
        json!("scripts"),
        json!({}),
        json!({"name": 7}),
        json!({"kind": "Secret"}),
    ] {
        let mut site = Site::attached(with_installer());
        answer(&mut site, CONFIG, secret);
        assert_fails(&site.web(), "InvalidInstallerConfig", "installationSecret");
        assert!(site.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
    }
}

#[test]
fn a_predecessors_scripts_are_not_used() {
    let mut site = Site::attached(with_installer());
    answer(&mut site, CONFIG, json!({"name": "old"}));
    site.add_machine("web", with_installer());
    assert_waits_without_timer(&site.web(), AWAITING);
    assert!(site.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}

#[test]
fn a_host_lost_after_rendering_is_replaced_only_by_its_like() {
    let mut site = Site::attached(with_installer());
    site.pass(CONFIG, "web");
    site.delete("ByoHost", "h1");
    site.patch("ByoHost", "h2", system("Ubuntu 20.04.6 LTS", "arm64"));
    assert!(site.web().message().contains("amd64"));
    site.add_host("h3");
    site.web();
    assert_eq!(site.claimed(), ["h3"]);
}

#[test]
fn a_host_lost_before_rendering_leaves_no_trace_in_the_scripts() {
    let mut site = Site::attached(with_installer());
    site.delete("ByoHost", "h1");
    site.patch("ByoHost", "h2", system("Ubuntu 22.04", "arm64"));
    let management = site.host.management();
    management.fail_next(Verb::Patch, "ByoHost", Fault::ReplyLost);
    site.web();
    site.web();
    site.pass(CONFIG, "web");
    assert!(rendering::script(&mut site, "install").contains("22.04.1_arm64"));
}
