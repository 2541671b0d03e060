//! A machine and its installer config, of any kind.

use capwasm_sdk::plugin::{Permissions, Rule};

use super::*;

fn mark_config_ready(fixture: &mut Fixture, kind: &str, secret: Value) {
    let status = json!({"ready": true, "installationSecret": secret});
    fixture.patch(kind, "web", json!({"status": status}));
}

#[test]
fn a_config_of_another_kind_is_cloned_once_granted_and_its_secret_reaches_the_host() {
    let reference = json!({
        "apiVersion": "example.com/v2", "kind": "RecipeTemplate", "namespace": "shared", "name": "base",
    });
    let mut fixture = Fixture::with(&["h1"], json!({"installerRef": reference}));
    let template = json!({"metadata": {"labels": {"team": "a"}}, "spec": {"steps": [1]}});
    let template = json!({"spec": {"template": template}});
    fixture.add("example.com/v2", "RecipeTemplate", "shared/base", template);
    fixture.patch("RecipeTemplate", "shared/base", shared_with("default"));
    assert_eq!(fixture.reconcile_web().reason(), Some("NotGranted"));
    assert_eq!(fixture.claimed(), NONE);

    let rule = Rule::new("example.com", &["*"], &[Verb::Get, Verb::Create]);
    fixture.host.grant(Permissions::new().management(rule));
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, AWAITING_SCRIPTS);
    let config = fixture.get("Recipe", "web");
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

    mark_config_ready(&mut fixture, "Recipe", json!({"name": "scripts"}));
    assert!(fixture.host.wakes(&waiting));
    fixture.reconcile_web();
    assert_eq!(
        fixture.get("ByoHost", "h1")["spec"]["installationSecret"],
        json!({"namespace": "default", "name": "scripts"})
    );
}

#[test]
fn a_missing_template_is_an_error_until_it_arrives() {
    let mut fixture = Fixture::with(&["h1"], with_installer());
    fixture.delete(TEMPLATE, "ubuntu");
    let pass = fixture.reconcile_web();
    assert_fails(&pass, "InstallerTemplateNotFound", "ubuntu");
    assert_eq!(fixture.claimed(), NONE);

    fixture.add(INFRASTRUCTURE, TEMPLATE, "ubuntu", json!({}));
    assert!(fixture.host.wakes(&pass));
    assert_fails(
        &fixture.reconcile_web(),
        "InvalidInstallerTemplate",
        "spec.template",
    );
}

#[test]
fn a_reference_to_something_that_is_no_template_is_refused() {
    let mut spec = with_installer();
    spec["installerRef"]["kind"] = CONFIG.into();
    assert_fails(
        &Fixture::with(&["h1"], spec).reconcile_web(),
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
        let mut fixture = Fixture::attached(with_installer());
        mark_config_ready(&mut fixture, CONFIG, secret);
        assert_fails(
            &fixture.reconcile_web(),
            "InvalidInstallerConfig",
            "installationSecret",
        );
        assert!(fixture.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
    }
}

#[test]
fn the_scripts_of_an_earlier_machine_are_not_used() {
    let mut fixture = Fixture::attached(with_installer());
    mark_config_ready(&mut fixture, CONFIG, json!({"name": "old"}));
    fixture.add_machine("web", with_installer());
    assert_waits_without_timer(&fixture.reconcile_web(), AWAITING_SCRIPTS);
    assert!(fixture.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}

#[test]
fn a_host_lost_after_rendering_is_replaced_only_by_one_with_the_same_system() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.pass(CONFIG, "web");
    fixture.delete("ByoHost", "h1");
    fixture.patch("ByoHost", "h2", system("Ubuntu 20.04.6 LTS", "arm64"));
    assert!(fixture.reconcile_web().message().contains("amd64"));
    fixture.add_host("h3");
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h3"]);
}

#[test]
fn a_host_lost_before_rendering_leaves_no_trace_in_the_scripts() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.delete("ByoHost", "h1");
    fixture.patch("ByoHost", "h2", system("Ubuntu 22.04", "arm64"));
    let management = fixture.host.management();
    management.fail_next(Verb::Patch, "ByoHost", Fault::ReplyLost);
    fixture.reconcile_web();
    fixture.reconcile_web();
    fixture.pass(CONFIG, "web");
    assert!(rendering::script(&mut fixture, "install").contains("22.04_arm64"));
}
