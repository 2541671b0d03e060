//! Tests of machines that get their addresses by DHCP.

use crate::world::*;

const LEASED: &str = "203.0.113.10";

fn add_dhcp_cluster(w: &World) {
    let config = json!({"dhcp": true, "addresses": null, "prefix": null, "gateway": null});
    let endpoint = json!({"host": "203.0.113.5"});
    w.add_cluster(
        "dynamic",
        json!({"ipv4Config": config, "controlPlaneEndpoint": endpoint}),
    );
}

#[test]
fn a_cluster_needs_no_pool_and_its_machines_report_the_leased_address_alone() {
    for w in &World::new_installations() {
        add_dhcp_cluster(w);
        w.sim.edit(|dc| {
            let others = [
                ("eth0", "203.0.113.5/24"),
                ("eth0", "203.0.113.6/32"),
                ("cilium_host", "10.244.0.1/24"),
            ];
            let others = others.map(|(link, address)| (link.into(), address.into()));
            dc.guest_mut(TEMPLATE).other_addresses = others.into();
        });
        w.add_machine_to("dynamic", "web", json!({}), json!({}));
        assert_eq!(internal_ips(&w.wait_ready("web")), [LEASED]);
        assert_eq!(w.names(POOL_KIND), ["main-v4-icip"]);
        assert_eq!(w.names(CLAIM), [""; 0]);

        w.while_paused("web", || {
            w.patch_status(w.px_machines(), "web", Value::Null);
        });
        assert_eq!(internal_ips(&w.wait_ready("web")), [LEASED]);
    }
}

#[test]
fn a_machine_waits_for_its_lease_and_keeps_it_while_the_agent_is_silent() {
    for w in &World::new_installations() {
        w.sim.edit(|dc| dc.dhcp.bridges.clear());
        let network = w.one_nic(json!({"bridge": BRIDGE, "dhcp4": true}));
        w.add_machine("web", json!({"network": network}));
        assert!(!w.is_ready(&w.wait_shown("web", "WaitingForDHCP", &["net0", "IPv4"])));
        w.sim.edit(|dc| dc.dhcp.bridges.insert(BRIDGE.into()));
        w.wait_ready("web");
        assert_eq!(w.names(CLAIM), [""; 0]);

        w.sim.edit(|dc| dc.vm_mut("web").agent = Agent::NotRunning);
        let machine = w.after_pass("web");
        assert!(machine.holds("Ready"));
        assert_eq!(internal_ips(&machine), [LEASED]);
    }
}

#[test]
fn a_further_nic_may_use_dhcp_beside_a_static_one() {
    for w in &World::new_installations() {
        let first = json!({"name": "net0", "bridge": BRIDGE});
        let second = json!({"name": "net1", "bridge": BRIDGE, "dhcp4": true});
        let network = w.pick(
            json!({"additionalDevices": [second]}),
            json!({"networkDevices": [first, second]}),
        );
        w.add_machine("web", json!({"network": network}));
        let machine = w.wait_ready("web");
        assert_eq!(internal_ips(&machine), ["10.0.0.10"]);
        let path = w.pick(
            "/status/ipAddresses/net1/ipv4",
            "/status/ipAddresses/1/ipv4/0",
        );
        assert_eq!(machine.text(path), LEASED);
        let iso = w.vm("web").boots[0].iso.clone().expect("an ISO");
        let words = [r#""dhcp-identifier": "mac""#, r#""route-metric": 2001"#];
        assert_mentions(&String::from_utf8_lossy(&iso.bytes), &words);
    }
}

#[test]
fn an_ignition_guest_uses_dhcp_too() {
    let w = World::new_installation(Version::V1Alpha2, Release::New);
    add_dhcp_cluster(&w);
    w.sim
        .edit(|dc| dc.guest_mut(TEMPLATE).system = System::Flatcar);
    w.add_machine_to("dynamic", "web", json!({}), w.with_ignition());
    assert_eq!(internal_ips(&w.wait_ready("web")), [LEASED]);
}
