//! A machine reports the addresses of its host.

use super::*;

fn interface(name: &str, addresses: &[&str]) -> Value {
    json!({"networkInterfaceName": name, "ipAddrs": addresses, "connected": true})
}

fn report_network(fixture: &mut Fixture, network: Value) {
    fixture.patch("ByoHost", "h1", json!({"status": {"network": network}}));
}

/// Returns `TYPE ADDRESS` for each address of `web`, after a pass.
fn addresses(fixture: &mut Fixture) -> Vec<String> {
    fixture.reconcile_web();
    let machine = fixture.get("ByoMachine", "web");
    let addresses = machine["status"]["addresses"]
        .as_array()
        .into_iter()
        .flatten();
    let line = |it: &Value| format!("{} {}", it["type"], it["address"]).replace('"', "");
    addresses.map(line).collect()
}

#[test]
fn a_machine_reports_only_the_addresses_that_lead_to_its_host_and_the_default_interface_first() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    let endpoint = "192.0.2.10/32";
    let mut default = interface(
        "br-ex",
        &["192.0.2.7/24", endpoint, "2001:db8::7/64", "fe80::7/64"],
    );
    default["isDefault"] = true.into();
    let mut down = interface("eth2", &["203.0.113.7/24"]);
    down["connected"] = false.into();
    let network = json!([
        interface("lo", &["127.0.0.1/8", "::1/128"]),
        interface(
            "eth1",
            &[
                "198.51.100.7/24",
                "169.254.1.1/16",
                "192.0.2.7/32",
                "no address"
            ]
        ),
        default,
        down,
        interface("docker0", &["172.17.0.1/16"]),
        interface("kube-ipvs0", &["10.96.0.1/32"]),
    ]);
    report_network(&mut fixture, network);
    assert_eq!(
        addresses(&mut fixture),
        [
            "InternalIP 192.0.2.7",
            "InternalIP 2001:db8::7",
            "InternalIP 198.51.100.7",
            "Hostname h1"
        ]
    );
}

#[test]
fn a_provisioned_machine_follows_its_hosts_report_and_outlasts_its_loss() {
    let mut fixture = Fixture::provisioned();
    let settled = fixture.reconcile_web();
    report_network(&mut fixture, json!([interface("eth0", &["192.0.2.8/24"])]));
    assert!(fixture.host.wakes(&settled));
    let expected = ["InternalIP 192.0.2.8", "Hostname h1"];
    assert_eq!(addresses(&mut fixture), expected);
    report_network(&mut fixture, Value::Null);
    assert_eq!(addresses(&mut fixture), expected);
}

#[test]
fn a_machine_that_loses_its_host_before_it_is_provisioned_has_no_addresses() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    report_network(&mut fixture, json!([interface("eth0", &["192.0.2.8/24"])]));
    assert_eq!(addresses(&mut fixture).len(), 2);
    fixture.delete("ByoHost", "h1");
    assert_eq!(addresses(&mut fixture), NONE);
}

#[test]
fn a_host_whose_own_address_is_the_endpoint_reports_it() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    report_network(&mut fixture, json!([interface("eth0", &["192.0.2.10/24"])]));
    assert_eq!(
        addresses(&mut fixture),
        ["InternalIP 192.0.2.10", "Hostname h1"]
    );
}
