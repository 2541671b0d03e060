//! What an agent may read, and where its name may register.

use capwasm_sdk::Reader;

use super::*;

const BINDING: &str = "ValidatingAdmissionPolicyBinding";

fn reader(fixture: &Fixture) -> Option<Reader> {
    fixture.host.reader("ByoMachine", "default/web").cloned()
}

fn agent() -> Reader {
    Reader::new("byoh:host:h1")
}

#[test]
fn an_agent_gets_the_secrets_of_its_machine_whatever_its_host_names() {
    let mut fixture = Fixture::attached(with_installer());
    assert_eq!(reader(&fixture), Some(agent().secret("boot")));
    fixture.pass(CONFIG, "web");
    fixture.reconcile_web();
    let both = Some(agent().secret("boot").secret("web"));
    assert_eq!(reader(&fixture), both);

    fixture.report("h1", BOOTSTRAPPED, TRUE);
    fixture.add_node("h1", None);
    let other = json!({"namespace": "default", "name": "cloud-keys"});
    let spec = json!({"spec": {"bootstrapSecret": other, "installationSecret": other}});
    for _ in ["while it is provisioned", "and afterwards"] {
        fixture.patch("ByoHost", "h1", spec.clone());
        assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
        assert_eq!(reader(&fixture), both);
    }
}

#[test]
fn an_agent_loses_the_secrets_when_its_host_is_released_or_lost() {
    let mut fixture = Fixture::provisioned();
    fixture.patch(
        "ByoMachine",
        "web",
        json!({"metadata": {"finalizers": [
            "byomachine.infrastructure.cluster.x-k8s.io", "example.com/slow",
        ]}}),
    );
    assert_eq!(reader(&fixture), Some(agent().secret("boot")));
    fixture.delete("ByoMachine", "web");
    fixture.reconcile_web();
    assert!(fixture.get("ByoMachine", "web").is_object());
    assert_eq!(reader(&fixture), None);

    let mut fixture = Fixture::provisioned();
    fixture.patch("ByoHost", "h1", annotated(UNREGISTERING));
    fixture.reconcile_web();
    assert_eq!(reader(&fixture), None);
}

#[test]
fn an_agent_may_watch_its_host_and_its_report_reserves_the_name() {
    let network = json!({"status": {"network": [{"macAddr": "02:00:00:00:00:01"}]}});
    for (settings, reservations) in [(json!({}), 1), (json!({"crossNamespace": true}), 0)] {
        let mut fixture = Fixture::new(settings);
        fixture.add_host("h1");
        fixture.pass("ByoHost", "h1");
        assert_eq!(
            fixture.host.reader("ByoHost", "default/h1"),
            Some(&agent().subject())
        );
        assert_eq!(fixture.host.management().keys(BINDING), NONE);

        fixture.patch("ByoHost", "h1", network.clone());
        fixture.pass("ByoHost", "h1");
        assert_eq!(fixture.host.management().keys(BINDING).len(), reservations);
        assert_eq!(fixture.pass("ByoHost", "h1").writes, []);
    }
}
