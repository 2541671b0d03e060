//! The Secret with the uninstall script, which Platform9's agent reads after its machine has gone.

use capwasm_sdk::Reader;
use capwasm_sdk::kube::Secret;

use super::rendering::script;
use super::*;

/// How the API server refuses a field that the CRD lacks.
const UNKNOWN_FIELD: Fault = Fault::Refused(422, "Invalid");

/// Starts with `web` on `h1`, whose scripts are rendered and not yet delivered.
fn rendered() -> Fixture {
    let mut fixture = Fixture::attached(with_installer());
    let network = json!({"status": {"network": [{"macAddr": "02:00:00:00:00:01"}]}});
    fixture.patch("ByoHost", "h1", network);
    fixture.pass(CONFIG, "web");
    fixture
}

/// Starts with `h1` as it is once its agent has installed and joined.
fn installed() -> Fixture {
    let mut fixture = rendered();
    fixture.assert_provisions_on("h1");
    fixture.report("h1", INSTALLED, TRUE);
    fixture.pass("ByoHost", "h1");
    fixture
}

fn release(fixture: &mut Fixture) {
    fixture.delete("ByoMachine", "web");
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
    fixture.pass("ByoHost", "h1");
}

/// Frees the host as Platform9's agent does, which leaves the script and the reference.
fn clean_up(fixture: &mut Fixture) {
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.report("h1", BOOTSTRAPPED, NODE_ABSENT);
    let mut patch = cleaned_up();
    patch["spec"] = json!({"bootstrapSecret": null, "installationSecret": null});
    patch["status"] = json!({"machineRef": null});
    fixture.patch("ByoHost", "h1", patch);
}

fn secret_name(fixture: &mut Fixture) -> String {
    let reference = &fixture.get("ByoHost", "h1")["spec"]["uninstallationSecret"];
    assert_eq!(reference["namespace"], "default");
    reference["name"].as_str().unwrap().to_owned()
}

fn agent() -> Reader {
    Reader::new("byoh:host:h1").subject()
}

/// Returns the script that the agent would run, and checks that it may read it.
#[track_caller]
fn readable_script(fixture: &mut Fixture) -> String {
    let name = secret_name(fixture);
    let reader = fixture.host.reader("ByoHost", "default/h1");
    assert_eq!(reader, Some(&agent().secret(&name)));
    let secret: Secret = serde_json::from_value(fixture.get("Secret", &name)).unwrap();
    String::from_utf8(secret.data["uninstall"].clone()).unwrap()
}

fn set_spec(fixture: &mut Fixture, spec: Value) {
    fixture.patch("ByoHost", "h1", json!({"spec": spec}));
}

#[test]
fn the_secret_belongs_to_the_host_and_lasts_until_the_agent_has_cleaned_up() {
    let mut fixture = installed();
    let uninstall = script(&mut fixture, "uninstall");
    let name = secret_name(&mut fixture);
    let owners = &fixture.get("Secret", &name)["metadata"]["ownerReferences"];
    assert_eq!(
        owners[0]["uid"],
        fixture.get("ByoHost", "h1")["metadata"]["uid"]
    );
    assert_eq!(fixture.pass("ByoHost", "h1").writes, []);

    fixture.delete("Secret", "web");
    fixture.delete("Secret", &name);
    release(&mut fixture);
    assert_eq!(readable_script(&mut fixture), uninstall);

    clean_up(&mut fixture);
    fixture.pass("ByoHost", "h1");
    assert_eq!(fixture.get("ByoHost", "h1")["spec"], json!({}));
    assert!(fixture.get("Secret", &name).is_null());
    assert_eq!(fixture.host.reader("ByoHost", "default/h1"), Some(&agent()));
}

#[test]
fn a_host_that_an_earlier_version_has_attached_or_released_gets_the_secret() {
    let nothing = json!({"uninstallationScript": null, "uninstallationSecret": null});
    let only_script = json!({"uninstallationSecret": null});
    for (spec, is_released) in [
        (nothing, false),
        (only_script.clone(), false),
        (only_script, true),
    ] {
        let mut fixture = installed();
        let name = secret_name(&mut fixture);
        fixture.delete("Secret", &name);
        set_spec(&mut fixture, spec);
        assert_eq!(fixture.reconcile_web().writes, []);
        assert_eq!(fixture.pass("ByoHost", "h1").writes, []);
        if is_released {
            fixture.patch("ByoHost", "h1", annotated(UNREGISTERING));
        }
        release(&mut fixture);
        assert_eq!(
            readable_script(&mut fixture),
            script(&mut fixture, "uninstall")
        );
    }
}

#[test]
fn on_platform9s_crd_the_machine_creates_the_secret_itself() {
    let mut fixture = rendered();
    // The first write is that of the reference, and the second that of the script.
    let management = fixture.host.management();
    management.before_next(Verb::Patch, "ByoHost", |_| {});
    management.fail_next(Verb::Patch, "ByoHost", UNKNOWN_FIELD);
    fixture.reconcile_web();
    assert!(fixture.get("ByoHost", "h1")["spec"]["uninstallationScript"].is_null());
    assert_eq!(fixture.reconcile_web().writes, []);
    fixture.pass("ByoHost", "h1");
    assert_eq!(
        readable_script(&mut fixture),
        script(&mut fixture, "uninstall")
    );
}

#[test]
fn the_install_script_is_not_delivered_until_the_uninstall_script_can_be_read() {
    let mut fixture = rendered();
    let management = fixture.host.management();
    management.fail_next(Verb::Get, "Secret", Fault::Unreachable);
    assert_fails(&fixture.reconcile_web(), "Unreachable", "uninstall script");
    assert!(fixture.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}

#[test]
fn the_secret_of_platform9s_manager_is_readable_and_is_deleted_after_the_cleanup() {
    let mut fixture = Fixture::provisioned();
    let name = "byoh-uninstall-web";
    fixture.add(
        "v1",
        "Secret",
        name,
        json!({"data": {"uninstall": "dHJ1ZQ=="}}),
    );
    let reference = json!({"namespace": "default", "name": name});
    set_spec(&mut fixture, json!({"uninstallationSecret": reference}));
    release(&mut fixture);
    assert_eq!(readable_script(&mut fixture), "true");
    clean_up(&mut fixture);
    fixture.pass("ByoHost", "h1");
    assert!(fixture.get("Secret", name).is_null());
}

#[test]
fn an_installer_may_name_a_second_secret_for_the_uninstall_script() {
    let mut fixture = rendered();
    fixture.add(
        "v1",
        "Secret",
        "second",
        json!({"data": {"uninstall": "dHJ1ZQ=="}}),
    );
    let status = json!({"uninstallationSecret": {"name": "second"}});
    fixture.patch(CONFIG, "web", json!({"status": status}));
    fixture.reconcile_web();
    fixture.pass("ByoHost", "h1");
    assert_eq!(readable_script(&mut fixture), "true");
}

#[test]
fn a_reference_to_any_other_secret_neither_opens_nor_deletes_it() {
    for (namespace, name) in [("default", "cloud-keys"), ("other", "byoh-uninstall-web")] {
        let mut fixture = Fixture::provisioned();
        fixture.add("v1", "Secret", name, json!({}));
        let reference = json!({"namespace": namespace, "name": name});
        set_spec(&mut fixture, json!({"uninstallationSecret": reference}));
        release(&mut fixture);
        assert_eq!(fixture.host.reader("ByoHost", "default/h1"), Some(&agent()));
        clean_up(&mut fixture);
        fixture.pass("ByoHost", "h1");
        assert!(fixture.get("Secret", name).is_object());
    }
}

#[test]
fn an_agent_is_not_left_waiting_for_a_secret_that_its_terminating_namespace_refuses() {
    let mut fixture = installed();
    let metadata = json!({"name": "default", "finalizers": ["kubernetes"]});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    fixture.host.management().insert(namespace);
    fixture.host.management().delete("Namespace", "default");
    let name = secret_name(&mut fixture);
    fixture.delete("Secret", &name);
    release(&mut fixture);
    assert!(fixture.get("ByoHost", "h1")["spec"]["uninstallationSecret"].is_null());
    assert_eq!(fixture.pass("ByoHost", "h1").writes, []);
}

#[test]
fn an_agent_that_has_reset_and_is_still_uninstalling_is_not_asked_for_another_reset() {
    let mut fixture = installed();
    release(&mut fixture);
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    assert_eq!(fixture.pass("ByoHost", "h1").writes, []);
}

#[test]
fn a_secret_without_a_reference_goes_from_a_free_host_whose_agent_never_installed() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    let name = "byoh-uninstall-byohost-h1";
    fixture.add("v1", "Secret", name, json!({}));
    fixture.pass("ByoHost", "h1");
    assert!(fixture.get("Secret", name).is_null());
}
