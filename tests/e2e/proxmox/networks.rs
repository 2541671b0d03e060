//! Tests of the identity and network configuration that a VM gets through cloud-init and Ignition.

use super::network_helpers::*;

scenarios!(both_shapes: each_network_shape_reaches_cloud_init_and_ignition);

const FLATCAR: u32 = 9001;

/// Returns a config that spans more than two sectors of the image, and is not only ASCII.
fn cloud_config() -> String {
    let filler = "# \u{17e}lu\u{165}ou\u{10d}k\u{fd} {{ ds.meta_data.hostname }}\r\n".repeat(120);
    format!("## template: jinja\n#cloud-config\n{filler}runcmd: [kubeadm join]")
}

fn ignition() -> Value {
    let motd =
        json!({"filesystem": "root", "path": "/etc/motd", "contents": {"source": "data:,hi"}});
    json!({
        "ignition": {"version": "2.3.0"},
        "passwd": {"users": [{"name": "core"}]},
        "storage": {"files": [motd]},
        "systemd": {"units": [{"name": "kubeadm.service", "enabled": true}]},
    })
}

/// Writes bootstrap data, and returns the part of a Machine that names it.
async fn booting(w: &World, format: &str, value: &str) -> Value {
    let secret = json!({"stringData": {"format": format, "value": value}});
    w.create(SECRET, format, secret).await;
    json!({"spec": {"version": "v1.34.3", "bootstrap": {"dataSecretName": format}}})
}

fn ethernet(w: &World, machine: &str, device: &str, rest: Value) -> Value {
    let mac = w.vm(machine).mac(device).unwrap().to_lowercase();
    let common = json!({
        "match": {"macaddress": mac}, "dhcp4": false, "dhcp6": false,
        "nameservers": {"addresses": ["10.0.0.2"]},
    });
    merged(common, rest)
}

fn netplan(devices: Value) -> Value {
    json!({"network": merged(json!({"version": 2, "renderer": "networkd"}), devices)})
}

fn route(to: &str, via: &str, metric: u32) -> Value {
    json!({"to": to, "via": via, "metric": metric})
}

/// Three NICs with routes and policies, the last of them in a VRF.
async fn router_spec(w: &World) -> Value {
    let uplink = subnet("10.1.0.0/24", 24, Some("10.1.0.1"));
    let metrics = w.pick(
        json!({"metric": "200"}),
        json!({"metric": "9", GATEWAY_METRIC: "200"}),
    );
    let uplink = w.add_pool(POOL, "uplink", uplink, metrics).await;
    let inner = subnet("10.2.0.0/24", 24, None);
    let inner = w.add_pool(GLOBAL_POOL, "inner", inner, json!({})).await;
    let devices = [
        json!({"mtu": 1400, "vlan": 5}),
        json!({
            "ipv4PoolRef": uplink, "linkMtu": 9000, "dnsServers": ["10.1.0.53"],
            "routes": [{"to": "172.16.0.0/12", "via": "10.1.0.2", "metric": 50, "table": 7}],
            "routingPolicy": [{"from": "10.1.0.0/24", "table": 7, "priority": 100}],
        }),
        json!({"ipv4PoolRef": inner}),
    ];
    let vrf = json!({
        "name": "blue", "table": 500, "interfaces": ["net2"],
        "routes": [{"to": "192.168.0.0/16", "via": "10.2.0.254", "metric": 10}],
        "routingPolicy": [{"to": "192.168.0.0/16"}],
    });
    merged(
        w.with_devices(&devices),
        json!({"network": {"vrfs": [vrf]}}),
    )
}

async fn each_network_shape_reaches_cloud_init_and_ignition(flavour: Flavour) {
    let w = World::start(flavour).await;
    // The routers' network is another, since its range is that of the main cluster.
    w.add_cluster("dual", dual_stack()).await;
    w.sim.edit(|dc| {
        dc.add_template(FLATCAR, NODES[0], "image", &[]).system = System::Flatcar;
    });
    let six = subnet("2001:db8:0:1::", 48, Some("2001:db8::1"));
    w.add_cluster("six", json!({"ipv4Config": null, "ipv6Config": six}))
        .await;
    let cloud_init = booting(&w, "cloud-config", &cloud_config()).await;
    let flatcar = booting(&w, "ignition", &ignition().to_string()).await;
    let router = router_spec(&w).await;
    let simple = merged(
        w.with_devices(&[json!({"dnsServers": ["10.0.0.53"], "mtu": 1})]),
        json!({"metadataSettings": {"providerIDInjection": true}}),
    );
    w.add_machine_to(MAIN, "simple", simple, cloud_init).await;
    w.add_machine_to("six", "six", json!({}), json!({})).await;
    w.add_machine_to("dual", "router", router.clone(), json!({}))
        .await;
    let router = merged(router, json!({"templateID": FLATCAR}));
    w.add_machine_to("dual", "flatcar", router, flatcar).await;
    if flavour.shape == Shape::V1Beta2 {
        shorthands_are_spelt_out(&w).await;
    }

    let machine = w.wait_ready("simple").await;
    let seed = w.seed("simple").await;
    assert_eq!(seed.text("user-data"), cloud_config());
    let identity = |name: &str| json!({"instance-id": w.vm(name).uuid(), "local-hostname": name, "hostname": name});
    let extras =
        json!({"kubernetes-version": "v1.34.3", "provider-id": machine["spec"]["providerID"]});
    assert_eq!(seed.yaml("meta-data"), merged(identity("simple"), extras));
    assert_mentions(seed.text("vendor-data"), &["manual_cache_clean: true"]);
    let eth0 = json!({
        "addresses": [format!("{}/24", internal_ips(&machine)[0])],
        "routes": [route("0.0.0.0/0", "10.0.0.1", 100)],
        "nameservers": {"addresses": ["10.0.0.53"]},
    });
    let ethernets = json!({"eth0": ethernet(&w, "simple", "net0", eth0)});
    assert_eq!(
        seed.netplan().await,
        netplan(json!({"ethernets": ethernets}))
    );

    assert_eq!(internal_ips(&w.wait_ready("six").await), ["2001:db8:0:1::"]);
    let seed = w.seed("six").await;
    assert_eq!(seed.yaml("meta-data"), identity("six"));
    let eth0 = json!({
        "addresses": ["2001:db8:0:1::/48"],
        "routes": [route("::/0", "2001:db8::1", 100)],
    });
    let ethernets = json!({"eth0": ethernet(&w, "six", "net0", eth0)});
    assert_eq!(
        seed.netplan().await,
        netplan(json!({"ethernets": ethernets}))
    );
    assert_eq!(w.ip_tags("six"), [""; 0]);

    the_router_gets_netplan(&w).await;
    the_router_gets_units(&w).await;
}

/// Returns the addresses of a machine with [`router_spec`], with their prefixes.
async fn router_addresses(w: &World, name: &str) -> [String; 4] {
    w.wait_ready(name).await;
    let mut addresses = Vec::new();
    for (claim, prefix) in w.claims_of(name).await.iter().zip([24, 64, 24, 24]) {
        addresses.push(format!("{}/{prefix}", w.address_of(claim.name()).await));
    }
    addresses.try_into().unwrap()
}

async fn the_router_gets_netplan(w: &World) {
    let [v4, v6, uplink, inner] = router_addresses(w, "router").await;
    let eth0 = json!({
        "addresses": [v4, v6],
        "routes": [route("0.0.0.0/0", "10.0.0.1", 100), route("::/0", "2001:db8::1", 100)],
        "mtu": w.pick(Some(1400), None),
    });
    let private = merged(route("172.16.0.0/12", "10.1.0.2", 50), json!({"table": 7}));
    let eth1 = json!({
        "addresses": [uplink],
        "routes": [route("0.0.0.0/0", "10.1.0.1", 200), private],
        "routing-policy": [{"from": "10.1.0.0/24", "table": 7, "priority": 100}],
        "nameservers": {"addresses": ["10.1.0.53"]},
        "mtu": 9000,
    });
    let expected = netplan(json!({
        "ethernets": {
            "eth0": ethernet(w, "router", "net0", eth0),
            "eth1": ethernet(w, "router", "net1", eth1),
            "eth2": ethernet(w, "router", "net2", json!({"addresses": [inner]})),
        },
        "vrfs": {"blue": {
            "table": 500, "interfaces": ["eth2"],
            "routes": [route("192.168.0.0/16", "10.2.0.254", 10)],
            "routing-policy": [{"to": "192.168.0.0/16", "table": 500}],
        }},
    }));
    assert_eq!(w.seed("router").await.netplan().await, expected);
}

async fn the_router_gets_units(w: &World) {
    let [v4, v6, uplink, inner] = router_addresses(w, "flatcar").await;
    let vm = w.vm("flatcar");
    let seed = w.seed("flatcar").await;
    assert_eq!(
        seed.yaml("network-config"),
        json!({"version": 1, "config": []})
    );
    let config: Value = serde_json::from_str(seed.text("user-data")).unwrap();
    let given = ignition();
    for kept in [
        "/ignition",
        "/passwd",
        "/storage/files/0",
        "/systemd/units/0",
    ] {
        assert_eq!(config.pointer(kept), given.pointer(kept));
    }
    let find = |list: &str, key: &str, value: &str| {
        let mut items = config.pointer(list).unwrap().as_array().unwrap().iter();
        let found = items.find(|item| item[key] == value);
        found.unwrap_or_else(|| panic!("{value} is not in {config:#}"))
    };
    let resolver = find("/systemd/units", "name", "systemd-resolved.service");
    assert_eq!(resolver["enabled"], true);

    let file = |path| {
        let file = find("/storage/files", "path", path);
        assert_eq!(file["filesystem"], "root");
        let url = file["contents"]["source"].as_str().unwrap();
        let text = percent_encoding::percent_decode_str(url.strip_prefix("data:,").unwrap());
        text.decode_utf8().unwrap()
    };
    assert_eq!(file("/etc/hostname").trim_end(), "flatcar");
    let uuid = vm.uuid().unwrap();
    let variables = [
        "HOSTNAME=flatcar".into(),
        format!("INSTANCE_ID={uuid}"),
        format!("PROVIDER_ID=proxmox://{uuid}"),
        format!("PRIVATE_IPV4={v4}"),
        format!("PRIVATE_IPV6={v6}"),
    ];
    let lines = variables.map(|variable| format!("COREOS_CUSTOM_{variable}\n"));
    assert_eq!(file("/etc/proxmox-env"), lines.concat());

    let [mac0, mac1, mac2] = ["net0", "net1", "net2"].map(|n| vm.mac(n).unwrap().to_lowercase());
    let mtu = w.pick("[Link] MTUBytes=1400 ", "");
    let units = [
        format!(
            "00-eth0.network [Match] MACAddress={mac0} {mtu}\
             [Network] DHCP=no DNS=10.0.0.2 Address={v4} Address={v6} \
             [Route] Destination=0.0.0.0/0 Gateway=10.0.0.1 Metric=100 \
             [Route] Destination=::/0 Gateway=2001:db8::1 Metric=100"
        ),
        format!(
            "01-eth1.network [Match] MACAddress={mac1} [Link] MTUBytes=9000 \
             [Network] DHCP=no DNS=10.1.0.53 Address={uplink} \
             [Route] Destination=0.0.0.0/0 Gateway=10.1.0.1 Metric=200 \
             [Route] Destination=172.16.0.0/12 Gateway=10.1.0.2 Metric=50 Table=7 \
             [RoutingPolicyRule] From=10.1.0.0/24 Priority=100 Table=7"
        ),
        format!(
            "02-eth2.network [Match] MACAddress={mac2} \
             [Network] DHCP=no VRF=blue DNS=10.0.0.2 Address={inner}"
        ),
        "03-vrf0.netdev [NetDev] Name=blue Kind=vrf [VRF] Table=500".into(),
        "03-vrf0.network [Match] Name=blue [Network] ConfigureWithoutCarrier=yes \
         [Route] Destination=192.168.0.0/16 Gateway=10.2.0.254 Metric=10 Table=500 \
         [RoutingPolicyRule] To=192.168.0.0/16 Table=500"
            .into(),
    ];
    let on_one_line = |unit: &Value| {
        let parts = ["name", "contents"].map(|key| unit[key].as_str().unwrap());
        Vec::from_iter(parts.into_iter().flat_map(str::split_whitespace)).join(" ")
    };
    let written = config["networkd"]["units"].as_array().unwrap();
    assert_eq!(Vec::from_iter(written.iter().map(on_one_line)), units);
}

async fn shorthands_are_spelt_out(w: &World) {
    let unranked = subnet("10.3.0.9", 29, Some("10.3.0.1"));
    let empty = json!({GATEWAY_METRIC: "", "metric": ""});
    let unranked = w.add_pool(POOL, "unranked", unranked, empty).await;
    let ranked = subnet("fd00::9", 64, Some("fd00::1"));
    let fallback = json!({GATEWAY_METRIC: "", "metric": "300"});
    let ranked = w.add_pool(POOL, "ranked", ranked, fallback).await;
    let first = json!({
        "ipPoolRef": [ranked, unranked], "linkMtu": 1300,
        "routes": [
            {"to": "default", "via": "10.0.0.3", "table": 8},
            {"to": "all", "is6": true, "table": 8},
            {"to": "192.0.2.7", "via": "10.0.0.3"},
        ],
        "routingPolicy": [{"from": "fd00::9", "to": "all", "table": 8}],
    });
    w.add_machine("terse", w.with_devices(&[first, json!({})]))
        .await;
    let machine = w.wait_ready("terse").await;
    let [own] = internal_ips(&machine)[..] else {
        panic!("{machine:?}")
    };
    let eth0 = json!({
        "addresses": [format!("{own}/24"), "fd00::9/64", "10.3.0.9/29"],
        "routes": [
            route("0.0.0.0/0", "10.0.0.1", 100),
            route("::/0", "fd00::1", 300),
            {"to": "0.0.0.0/0", "via": "10.3.0.1", "on-link": true},
            {"to": "0.0.0.0/0", "via": "10.0.0.3", "table": 8},
            {"to": "::/0", "table": 8},
            {"to": "192.0.2.7/32", "via": "10.0.0.3"},
        ],
        "routing-policy": [{"from": "fd00::9/128", "to": "::/0", "table": 8}],
        "mtu": 1300,
    });
    let expected = netplan(json!({"ethernets": {
        "eth0": ethernet(w, "terse", "net0", eth0),
        "eth1": ethernet(w, "terse", "net1", json!({})),
    }}));
    assert_eq!(w.seed("terse").await.netplan().await, expected);
}
