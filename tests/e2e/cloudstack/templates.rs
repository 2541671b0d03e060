//! Tests of the original provider's cluster templates, and of the example in our manual.

use std::fs;

use capwasm_testbed::{Shape, template, tools, upstream};

use super::topology::*;

scenarios!(the_example_in_the_manual_works);

async fn the_example_in_the_manual_works(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let page = fs::read_to_string(tools::source("docs/operating/providers/cloudstack.md")).unwrap();
    let blocks = page
        .split("```")
        .filter_map(|text| text.strip_prefix("yaml"));
    let keys = w.sim.keys(ADMIN);
    let example = only(blocks.filter(|block| block.contains("kind: CloudStackCluster")))
        .replace("https://cloud.example.com/client/api", &w.sim.url())
        .replace("YOUR-API-KEY", &keys.api)
        .replace("YOUR-SECRET-KEY", &keys.secret);
    assert!(example.contains(&w.sim.url()), "{example}");
    w.bed.apply_yaml(&example).await;

    let api = w.within("default");
    w.capi.add_cluster(&api, "demo", CS_CLUSTER).await;
    let cluster = api.wait(CS_CLUSTER, "demo", is_ready).await;
    let set = w
        .capi
        .add_machine_set(&api, "demo", "demo-workers", CS_TEMPLATE, 1)
        .await;
    let template = api.get(CS_TEMPLATE, "demo-workers").await;
    api.create(CS_MACHINE, "web", template["spec"]["template"].clone())
        .await;
    w.capi
        .add_machine_with(&api, "demo", "web", CS_MACHINE, controlled_by(&set))
        .await;
    api.wait(CS_MACHINE, "web", is_ready).await;

    let cloud = w.sim.cloud();
    let network = &cloud.network("demo").unwrap().id;
    let address = endpoint_address(&cloud, &cluster);
    assert!(w.vm("web").is_on(network) && address.network.as_ref() == Some(network));
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_our_crds() {
    published_objects_work(Flavour::DEFAULT).await;
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_their_own_crds() {
    published_objects_work(Flavour::new(Origin::Upstream, Shape::V1Beta1)).await;
}

async fn published_objects_work(flavour: Flavour) {
    let w = World::empty(flavour).await;
    // Where the templates look by default.
    let owner = w.within("default");
    let name = "cloudstack-credentials";
    write_secret(&owner, name, w.sim.secret()).await;
    let allowed = "capwasm.cluster.x-k8s.io/allowed-namespaces";
    let secret = capwasm_testbed::kinds::SECRET;
    owner
        .annotate(secret, name, allowed, Some(w.namespace()))
        .await;
    let cases = [
        ("plain", "", NETWORK, "198.51.100.15", 1),
        ("disks", "-with-disk-offering", "tier", "198.51.100.16", 2),
        (
            "vip",
            "-with-kube-vip",
            SHARED_NETWORKS[0],
            "10.10.1.200",
            1,
        ),
    ];
    for (cluster, variant, network, endpoint, volumes) in cases {
        let variables = [
            ("CLUSTER_NAME", cluster),
            ("CLUSTER_ENDPOINT_IP", endpoint),
            ("CLOUDSTACK_ZONE_NAME", ZONES[0]),
            ("CLOUDSTACK_NETWORK_NAME", network),
            ("CLOUDSTACK_TEMPLATE_NAME", TEMPLATE),
            ("CLOUDSTACK_CONTROL_PLANE_MACHINE_OFFERING", MEDIUM),
            ("CLOUDSTACK_WORKER_MACHINE_OFFERING", SMALL),
            ("CLOUDSTACK_DISK_OFFERING_NAME", FIXED_DISK),
            ("CLOUDSTACK_DISK_OFFERING_MOUNT_PATH", "/data"),
            ("CLOUDSTACK_DISK_OFFERING_DEVICE", "/dev/vdb"),
            ("CLOUDSTACK_DISK_OFFERING_FILESYSTEM", "ext4"),
            ("CLOUDSTACK_DISK_OFFERING_LABEL", "data_disk"),
            ("CONTROL_PLANE_MACHINE_COUNT", "1"),
            ("WORKER_MACHINE_COUNT", "1"),
            ("KUBERNETES_VERSION", "v1.34.3"),
        ];
        let file = format!("templates/cloudstack/cluster-template{variant}.yaml");
        let text = fs::read_to_string(upstream(&file).unwrap()).unwrap();
        let mut objects = template::render(&text, &variables).unwrap();
        objects.retain(|object| object["apiVersion"] == CS_CLUSTER.api_version);
        assert_eq!(objects.len(), 3);
        for object in objects {
            assert_eq!(w.apply(object.clone()).await["spec"], object["spec"]);
        }

        w.capi.add_cluster(&w, cluster, CS_CLUSTER).await;
        assert_eq!(endpoint_host(&w.wait_provisioned(cluster).await), endpoint);
        for (role, owner) in [("control-plane", control_plane()), ("md-0", json!({}))] {
            let name = format!("{cluster}-{role}");
            let template = w.get(CS_TEMPLATE, &name).await;
            let spec = template["spec"]["template"]["spec"].clone();
            w.add_machine_to(cluster, &name, spec, owner).await;
            w.join(&name).await;
            assert_eq!(w.sim.cloud().volumes_of(&name).len(), volumes);
        }
    }
}
