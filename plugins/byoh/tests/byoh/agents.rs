//! What an agent may read, and where its name may register.

use capwasm_sdk::Reader;

use super::*;

const BINDING: &str = "ValidatingAdmissionPolicyBinding";

fn reader(site: &Site) -> Option<Reader> {
    site.host.reader("ByoMachine", "default/web").cloned()
}

fn agent() -> Reader {
    Reader::new("byoh:host:h1")
}

#[test]
fn an_agent_gets_the_secrets_of_its_machine_whatever_its_host_names() {
    let mut site = Site::attached(with_installer());
    assert_eq!(reader(&site), Some(agent().secret("boot")));
    site.pass(CONFIG, "web");
    site.web();
    let both = Some(agent().secret("boot").secret("web"));
    assert_eq!(reader(&site), both);

    site.report("h1", BOOTSTRAPPED, TRUE);
    site.add_node("h1", None);
    let other = json!({"namespace": "default", "name": "cloud-keys"});
    let spec = json!({"spec": {"bootstrapSecret": other, "installationSecret": other}});
    for _ in ["while it is provisioned", "and afterwards"] {
        site.patch("ByoHost", "h1", spec.clone());
        assert_eq!(site.web().outcome, Outcome::Done);
        assert_eq!(reader(&site), both);
    }
}

#[test]
fn an_agent_loses_the_secrets_when_its_host_is_released_or_lost() {
    let mut site = Site::provisioned();
    site.patch(
        "ByoMachine",
        "web",
        json!({"metadata": {"finalizers": [
            "byomachine.infrastructure.cluster.x-k8s.io", "example.com/slow",
        ]}}),
    );
    assert_eq!(reader(&site), Some(agent().secret("boot")));
    site.delete("ByoMachine", "web");
    site.web();
    assert!(site.get("ByoMachine", "web").is_object());
    assert_eq!(reader(&site), None);

    let mut site = Site::provisioned();
    site.patch("ByoHost", "h1", annotated(UNREGISTERING));
    site.web();
    assert_eq!(reader(&site), None);
}

#[test]
fn an_agent_may_watch_its_host_and_its_report_reserves_the_name() {
    let network = json!({"status": {"network": [{"macAddr": "02:00:00:00:00:01"}]}});
    for (settings, reservations) in [(json!({}), 1), (json!({"crossNamespace": true}), 0)] {
        let mut site = Site::new(settings);
        site.add_host("h1");
        site.pass("ByoHost", "h1");
        assert_eq!(
            site.host.reader("ByoHost", "default/h1"),
            Some(&agent().subject())
        );
        assert_eq!(site.host.management().keys(BINDING), NONE);

        site.patch("ByoHost", "h1", network.clone());
        site.pass("ByoHost", "h1");
        assert_eq!(site.host.management().keys(BINDING).len(), reservations);
        assert_eq!(site.pass("ByoHost", "h1").writes, []);
    }
}
