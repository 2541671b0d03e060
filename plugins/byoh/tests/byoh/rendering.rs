//! When a K8sInstallerConfig renders, for which bundle, and into which Secret.

use capwasm_sdk::kube::Secret;

use super::*;

const TYPE: &str = "cluster.x-k8s.io/secret";

pub fn script(fixture: &mut Fixture, key: &str) -> String {
    let secret: Secret = serde_json::from_value(fixture.get("Secret", "web")).unwrap();
    String::from_utf8(secret.data[key].clone()).unwrap()
}

fn render_for(settings: Value, image: &str, architecture: &str) -> (Fixture, Report) {
    let mut fixture = Fixture::new(settings);
    fixture.add(INFRASTRUCTURE, "ByoHost", "h1", system(image, architecture));
    fixture.add_machine("web", with_installer());
    fixture.reconcile_web();
    let pass = fixture.pass(CONFIG, "web");
    (fixture, pass)
}

#[test]
fn scripts_are_rendered_once_the_machine_has_a_host_that_has_reported_and_only_once() {
    let mut fixture = Fixture::with(&[], with_installer());
    fixture.reconcile_web();
    let hostless = fixture.pass(CONFIG, "web");
    assert!(fixture.get("Secret", "web").is_null());
    fixture.add(INFRASTRUCTURE, "ByoHost", "h1", json!({}));
    fixture.reconcile_web();
    assert!(fixture.host.wakes(&hostless));
    assert_waits_without_timer(&fixture.pass(CONFIG, "web"), "WaitingForHostInfo");
    assert!(fixture.get("Secret", "web").is_null());

    fixture.patch("ByoHost", "h1", system("Ubuntu 24.04 LTS", "amd64"));
    fixture.reconcile_web();
    fixture.pass(CONFIG, "web");
    let secret = fixture.get("Secret", "web");
    let config = fixture.get(CONFIG, "web");
    assert_eq!(secret["type"], TYPE);
    assert_eq!(secret["metadata"]["labels"], json!({CLUSTER: "demo"}));
    assert_eq!(
        secret["metadata"]["ownerReferences"][0]["uid"],
        config["metadata"]["uid"]
    );
    assert_eq!(config["status"]["ready"], true);
    assert_eq!(config["status"]["installationSecret"]["name"], "web");

    fixture.patch(
        CONFIG,
        "web",
        json!({"spec": {"bundleRepo": "example.org"}}),
    );
    assert_eq!(fixture.pass(CONFIG, "web").writes, []);
}

#[test]
fn each_system_gets_its_bundle_and_the_closest_entry_of_the_setting_wins() {
    let bundles = json!({
        "Debian GNU/Linux/amd64": "debian",
        "Debian GNU/Linux 1/amd64": "buzz",
        "Debian GNU/Linux 12/amd64": "bookworm",
        "Ubuntu 24.04.3/arm64": "ours",
    });
    for (image, architecture, name) in [
        (
            "Ubuntu 20.04.6 LTS",
            "amd64",
            "byoh-bundle-ubuntu_20.04.1_x86-64_k8s",
        ),
        (
            "Ubuntu 22.04 LTS",
            "arm64",
            "byoh-bundle-ubuntu_22.04_arm64_k8s",
        ),
        (
            "Ubuntu 24.04.3 LTS",
            "amd64",
            "byoh-bundle-ubuntu_24.04_x86-64_k8s",
        ),
        (
            "Ubuntu 22.04.5 LTS",
            "amd64",
            "byoh-bundle-ubuntu_22.04_x86-64_k8s",
        ),
        (
            "Ubuntu 24.04 LTS",
            "arm64",
            "byoh-bundle-ubuntu_24.04_arm64_k8s",
        ),
        ("Ubuntu 24.04.3 LTS", "arm64", "ours"),
        ("Debian GNU/Linux 12 (bookworm)", "amd64", "bookworm"),
        ("Debian GNU/Linux 13 (trixie)", "amd64", "debian"),
    ] {
        // `pack --set` gives the setting as a string.
        for setting in [bundles.clone(), bundles.to_string().into()] {
            let (mut fixture, _) = render_for(json!({"bundles": setting}), image, architecture);
            let line = format!("\nbundle='example.com/bundles/{name}:v1.34.3'\n");
            assert!(script(&mut fixture, "install").contains(&line), "{image}");
        }
    }
}

#[test]
fn an_unsupported_system_is_named_and_gets_no_secret() {
    for (image, architecture) in [("Ubuntu 18.04.6 LTS", "amd64"), ("Ubuntu 22.04", "s390x")] {
        let (mut fixture, pass) = render_for(json!({}), image, architecture);
        assert_fails(
            &pass,
            "UnsupportedOS",
            &format!("{image} on {architecture}"),
        );
        assert_ne!(fixture.get(CONFIG, "web")["status"]["ready"], true);
        assert!(fixture.get("Secret", "web").is_null());
    }
}

#[test]
fn a_malformed_entry_of_bundles_keeps_the_plugin_from_loading() {
    for bundles in [
        json!({"Debian": "b"}),
        json!({"/amd64": "b"}),
        json!({"Debian/amd64": ""}),
    ] {
        let refusal = FakeHost::new(capwasm_byoh::plugin, json!({"bundles": bundles})).err();
        assert_eq!(refusal.unwrap().reason(), "InvalidSettings");
    }
}

#[test]
fn a_secret_left_by_an_earlier_attempt_is_brought_up_to_date() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.pass(CONFIG, "web");
    fixture.patch(CONFIG, "web", json!({"status": null}));
    fixture.patch("Secret", "web", json!({"data": {"install": "b2xk"}}));
    fixture.pass(CONFIG, "web");
    assert!(script(&mut fixture, "install").starts_with("#!/bin/bash"));
    assert_eq!(
        fixture.get("Secret", "web")["metadata"]["ownerReferences"][0]["kind"],
        CONFIG
    );
}

#[test]
fn another_secret_of_the_same_name_is_left_alone() {
    let owner = json!({"apiVersion": "v1", "kind": "Other", "name": "web", "controller": true});
    let predecessor = json!({
        "apiVersion": INFRASTRUCTURE, "kind": CONFIG, "name": "web", "uid": "earlier", "controller": true,
    });
    for content in [
        json!({"type": TYPE, "data": {"value": "Ym9vdA=="}}),
        json!({"type": TYPE, "metadata": {"ownerReferences": [owner]}}),
        json!({"type": TYPE, "metadata": {"ownerReferences": [predecessor]}}),
        json!({"type": TYPE, "data": {"install": "b2xk"}}),
        json!({"type": "Opaque"}),
    ] {
        let mut fixture = Fixture::attached(with_installer());
        fixture.add("v1", "Secret", "web", content);
        let before = fixture.get("Secret", "web");
        fixture.pass(CONFIG, "web");
        fixture.reconcile_web();
        assert_eq!(fixture.get("Secret", "web"), before);
        let delivered = &fixture.get("ByoHost", "h1")["spec"]["installationSecret"];
        assert_eq!(delivered["name"], "web-installer");

        let rendered = fixture.get("Secret", "web-installer");
        let owner = &rendered["metadata"]["ownerReferences"][0];
        assert_eq!(owner["uid"], fixture.get(CONFIG, "web")["metadata"]["uid"]);
        assert_eq!(owner["controller"], true);
        let rendered: Secret = serde_json::from_value(rendered).unwrap();
        assert!(String::from_utf8_lossy(&rendered.data["install"]).contains("example.com/bundles"));
    }
}

#[test]
fn a_release_supplies_the_uninstall_script_only_if_the_agent_has_stored_none() {
    for own in [None, Some("undo")] {
        let (mut fixture, _) = render_for(json!({}), "Ubuntu 24.04 LTS", "amd64");
        fixture.reconcile_web();
        let spec = json!({"uninstallationScript": own});
        fixture.patch("ByoHost", "h1", json!({"spec": spec}));
        fixture.delete("ByoMachine", "web");
        assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
        let rendered = script(&mut fixture, "uninstall");
        let host = fixture.get("ByoHost", "h1");
        assert_eq!(
            host["spec"]["uninstallationScript"],
            own.unwrap_or(&rendered)
        );
    }
}

#[test]
fn a_config_without_an_owner_waits_for_one() {
    let mut fixture = Fixture::new(json!({}));
    let spec = json!({"bundleRepo": "example.com/bundles", "bundleType": "k8s"});
    fixture.add(INFRASTRUCTURE, CONFIG, "unowned", json!({"spec": spec}));
    assert_waits_without_timer(&fixture.pass(CONFIG, "unowned"), "WaitingForOwner");
}

#[test]
fn the_plugin_asks_for_no_pass_over_a_paused_config() {
    let description = Fixture::new(json!({})).host.plugin().description();
    let mut controllers = description["controllers"].as_array().unwrap().iter();
    let configs = controllers.find(|controller| controller["kind"] == CONFIG);
    assert_eq!(configs.unwrap()["whilePaused"], false);
}

#[test]
fn a_machine_waits_without_a_timer_until_its_scripts_are_rendered() {
    let mut fixture = Fixture::attached(with_installer());
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, AWAITING_SCRIPTS);
    fixture.pass(CONFIG, "web");
    assert!(fixture.host.wakes(&waiting));
    fixture.assert_provisions_on("h1");
}
