//! The CloudStack plugin's templates, on the simulator with real guests.

use std::net::IpAddr;

use capwasm_real::{Guest, Management, Member, Workload, cloudstack, site::lxc};
use capwasm_sim::cloudstack::{CloudStack, Holdings, Vm, world::*};
use capwasm_testbed::{Api, Plugin, kinds};
use serde_json::json;

#[tokio::test]
async fn a_cluster_on_an_isolated_network_comes_up_behind_its_balancer_and_survives_a_reboot() {
    let world = World::start("cloudstack-isolated").await;
    let variables = [("CLOUDSTACK_NETWORK", "private")];
    let cluster = world.create("cluster-template.yaml", &variables).await;
    let members = cluster.wait_ready(1, 1).await;
    world.assert_match_their_vms(&members).await;

    let [control_plane, worker] = [0, 1].map(|index| world.vm_of(&members[index]));
    let rules = world.sim.cloud().balancer_rules;
    assert_eq!(rules[0].members, [&*control_plane.id]);
    // Only the plugin's egress rules let a guest out, and only the balancer lets anybody in.
    let connect = |url: &str| format!("curl --silent --show-error --insecure {url}");
    let way_out = connect(&world.sim.url());
    Guest::named(&worker.name).exec(&way_out).await;
    let way_in = connect(&format!("https://{}:6443", control_plane.nics[0].ip));
    let refusal = Management::guest().try_exec(&way_in).await.unwrap_err();
    assert!(
        refusal.to_string().contains("Failed to connect"),
        "{refusal}"
    );

    let boot_id =
        |member: &Member| Some(member.node.as_ref()?["status"]["nodeInfo"]["bootID"].clone());
    Guest::named(&control_plane.name).reboot().await;
    let has_rebooted = |now: &[Member]| {
        now.iter()
            .any(|member| member.is_control_plane() && boot_id(member) != boot_id(&members[0]))
    };
    let rebooted = cluster.follow(1, 1, has_rebooted).await;
    assert_eq!(world.vm_of(&rebooted[0]), control_plane);
    world.assert_match_their_vms(&rebooted).await;
    assert_eq!(cluster.run_pod("hello", "echo hello").await.1, "hello\n");

    world.delete(cluster).await;
}

#[tokio::test]
async fn a_cluster_on_a_shared_network_comes_up_with_kube_vip() {
    let world = World::start("cloudstack-shared").await;
    let variables = [
        ("CLOUDSTACK_NETWORK", SHARED_NETWORKS[0]),
        ("CONTROL_PLANE_HOST", "10.10.1.200"),
    ];
    let template = "cluster-template-kube-vip.yaml";
    let cluster = world.create(template, &variables).await;
    world
        .assert_match_their_vms(&cluster.wait_ready(1, 1).await)
        .await;
    world.delete(cluster).await;
}

struct World {
    sim: CloudStack,
    /// The management cluster's client, in a namespace with the name of the workload cluster.
    api: Api,
    holdings: Holdings,
}

impl World {
    async fn start(name: &str) -> Self {
        let management = Management::shared().await;
        let sim = cloudstack::start().await;
        let origin = format!("http://{}", sim.address());
        let plugin = Plugin::built("cloudstack").allow_http(&origin);
        management.install(&plugin).await;
        let api = management.api.add_namespace(name).await;
        let secret = json!({"stringData": sim.secret()});
        api.create(kinds::SECRET, "cloudstack", secret).await;
        let holdings = sim.cloud().holdings();
        Self { sim, api, holdings }
    }

    async fn create(&self, template: &str, variables: &[(&str, &str)]) -> Workload {
        let usual = [
            ("CLOUDSTACK_ZONE", ZONES[0]),
            ("CLOUDSTACK_TEMPLATE", TEMPLATE),
            ("CLOUDSTACK_CONTROL_PLANE_OFFERING", MEDIUM),
            ("CLOUDSTACK_WORKER_OFFERING", MEDIUM),
        ];
        let path = format!("plugins/cloudstack/{template}");
        let variables = [variables, &usual].concat();
        Workload::create(&self.api, &path, self.api.namespace(), &variables).await
    }

    fn vm_of(&self, member: &Member) -> Vm {
        let name = member.machine.text("/spec/infrastructureRef/name");
        self.sim.cloud().vm(name).expect("a VM").clone()
    }

    /// Asserts that each guest and its Node have the ID and the address that CloudStack reports.
    async fn assert_match_their_vms(&self, members: &[Member]) {
        for member in members {
            let vm = self.vm_of(member);
            assert_eq!(member.provider_id(), format!("cloudstack:///{}", vm.id));
            assert_eq!(member.node_name(), member.machine.name());
            let address = json!({"type": "InternalIP", "address": vm.nics[0].ip});
            for object in [&member.machine, member.node.as_ref().unwrap()] {
                let addresses = object.items("/status/addresses");
                assert!(addresses.contains(&address), "{addresses:?}");
            }
            let guest = Guest::named(&vm.name);
            let leased = IpAddr::from(vm.nics[0].ip);
            assert!(guest.addresses().await.contains(&leased));
            // The first command fails if cloud-init has met an error.
            let script = "cloud-init status --wait >/dev/null; cloud-init query platform";
            assert_eq!(guest.exec(script).await, "cloudstack\n");
        }
    }

    /// Deletes the cluster, and asserts that nothing is left in CloudStack or in the site.
    async fn delete(self, cluster: Workload) {
        let cloud = self.sim.cloud();
        cluster.delete().await;
        assert_eq!(self.sim.cloud().holdings(), self.holdings);
        let guests = Guest::all().await;
        for vm in &cloud.vms {
            assert!(!guests.contains(&Guest::named(&vm.name)), "{guests:?}");
        }
        let bridge = cloudstack::bridge(&cloud.vms[0].nics[0].network);
        for list in [&["network", "list"][..], &["network", "acl", "list"]] {
            let listed = lxc(list).await;
            assert!(!listed.contains(&bridge), "{listed}");
        }
    }
}
