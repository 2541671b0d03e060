//! The Proxmox plugin and its cluster template, with real guests behind the simulator.

use std::{fs, net::IpAddr};

use capwasm_real::{Guest, Management, Member, Workload, proxmox, site, wait_for};
use capwasm_sim::proxmox::{Proxmox, world};
use capwasm_testbed::{
    Api, Plugin, Shape, kinds,
    standin::ipam::{GLOBAL_POOL, Ipam, POOL},
    template, tools,
};
use serde_json::json;

const ENDPOINT: &str = "192.0.2.9";

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_boots_from_isos_survives_a_reboot_without_them_and_leaves_no_trace() {
    let management = Management::shared().await;
    let api = management.api.add_namespace("proxmox").await;
    let _ipam = start_ipam(&api).await;
    let sim = proxmox::start().await;
    let plugin = Plugin::built("proxmox").allow_http(&sim.url());
    management.install(&plugin).await;
    let credentials = json!({"stringData": sim.secret()});
    api.create(kinds::SECRET, "proxmox", credentials).await;
    let before = sim.datacenter().holdings();

    let cluster = create_cluster(&api).await;
    let members = cluster.wait_ready(1, 1).await;
    let mut guests = Vec::new();
    for member in &members {
        guests.push(assert_is_its_vm(&sim, member).await);
    }

    wait_for("the ISOs to be deleted", async || {
        let isos = sim.datacenter().isos;
        isos.is_empty().then_some(()).ok_or(format!("{isos:?}"))
    })
    .await;
    for (guest, member) in guests.iter().zip(&members) {
        assert_eq!(guest.exec(&format!("ls {}", proxmox::DRIVE)).await, "");
        guest.reboot().await;
        assert_eq!(guest.addresses().await[0], address_of(member));
    }
    let have_rebooted = |now: &[Member]| {
        let mut pairs = now.iter().zip(&members);
        pairs.all(|(now, earlier)| boot_id(now) != boot_id(earlier))
    };
    for member in &cluster.follow(1, 1, have_rebooted).await {
        assert_is_its_vm(&sim, member).await;
    }
    let (node, _) = cluster.run_pod("after-reboot", "true").await;
    assert_eq!(node, members[1].node_name());

    cluster.delete().await;
    assert_eq!(sim.datacenter().holdings(), before);
    let remaining = Guest::all().await;
    assert!(guests.iter().all(|guest| !remaining.contains(guest)));
    for kind in [Shape::V1Beta2.claim(), Shape::V1Beta2.address(), POOL] {
        assert_eq!(api.list(kind).await, []);
    }
    api.delete(kinds::SECRET, "proxmox").await;
    api.wait_gone(kinds::SECRET, "proxmox").await;
}

/// Cluster API defines claims and addresses. The pools come with the IPAM provider.
async fn start_ipam(api: &Api) -> Ipam {
    let crds = fs::read_to_string(tools::source("tests/crds/ipam-v1beta2.yaml")).unwrap();
    for crd in template::render(&crds, &[]).unwrap() {
        let kind = &crd["spec"]["names"]["kind"];
        if kind == POOL.kind || kind == GLOBAL_POOL.kind {
            let crd = api.apply(crd).await;
            api.wait(kinds::CRD, crd.name(), |it| it.holds("Established"))
                .await;
        }
    }
    Ipam::start(api, Shape::V1Beta2).await
}

async fn create_cluster(api: &Api) -> Workload {
    let gateway = site::ADDRESS.to_string();
    let variables = [
        ("CONTROL_PLANE_HOST", ENDPOINT),
        // On another port than its default, the API server must follow the endpoint.
        ("CONTROL_PLANE_PORT", "7443"),
        ("PROXMOX_NODES", &world::NODES.join(",")),
        ("PROXMOX_TEMPLATE_NODE", world::NODES[0]),
        ("PROXMOX_TEMPLATE_ID", &world::TEMPLATE.to_string()),
        ("PROXMOX_ADDRESSES", "192.0.2.10-192.0.2.39"),
        ("PROXMOX_GATEWAY", &gateway),
        ("PROXMOX_DNS_SERVER", &gateway),
    ];
    let path = "plugins/proxmox/cluster-template.yaml";
    Workload::create(api, path, "pve", &variables).await
}

/// The address that the machine got from its pool, which its Node must report too.
fn address_of(member: &Member) -> IpAddr {
    let [machine, node] = member.internal_addresses();
    assert_eq!(node, machine);
    machine[0].parse().unwrap()
}

/// Checks the Node's provider ID and the guest's addresses against the VM, and returns the guest.
async fn assert_is_its_vm(sim: &Proxmox, member: &Member) -> Guest {
    let vm = sim.datacenter().vm(member.node_name()).unwrap().clone();
    let provider_id = format!("proxmox://{}", vm.uuid().unwrap());
    assert_eq!(member.provider_id(), provider_id);
    let mut addresses = vec![address_of(member)];
    if member.is_control_plane() {
        addresses.push(ENDPOINT.parse().unwrap());
    }
    let guest = proxmox::guest(vm.id);
    assert_eq!(guest.addresses().await, addresses);
    guest
}

fn boot_id(member: &Member) -> Option<&str> {
    Some(member.node.as_ref()?.text("/status/nodeInfo/bootID"))
}
