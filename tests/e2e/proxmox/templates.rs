//! Tests of the original provider's cluster templates, and of the example in our manual.

use std::fs;

use capwasm_testbed::{template, tools, upstream};

use super::network_helpers::*;

scenarios!(v1beta2: the_example_in_the_manual_works);

fn machine_templates(flavour: Flavour) -> Kind {
    flavour
        .shape
        .proxmox("ProxmoxMachineTemplate", "proxmoxmachinetemplates")
}

async fn the_example_in_the_manual_works(flavour: Flavour) {
    let ungranted = Plugin::built("proxmox").set("pollPeriod", "200ms");
    let w = World::empty_with(flavour, Options::default(), ungranted).await;
    let page = fs::read_to_string(tools::source("docs/operating/providers/proxmox.md")).unwrap();
    let blocks = page
        .split("```")
        .filter_map(|text| text.strip_prefix("yaml"));
    let example = Vec::from_iter(blocks)
        .join("---")
        .replace("https://pve.example.com:8006", &w.sim.url())
        .replace("YOUR-TOKEN-SECRET", &w.sim.secret()["secret"]);
    assert!(!example.contains("example.com"), "{example}");
    w.bed.apply_yaml(&example).await;

    let api = w.within("default");
    let authority = json!({"stringData": {"root_ca": w.sim.ca_pem()}});
    api.patch(SECRET, "proxmox", authority).await;
    w.capi.add_cluster(&api, "demo", w.px_clusters()).await;
    let template = api.get(machine_templates(flavour), "demo-workers").await;
    let kind = w.px_machines();
    api.create(kind, "web", template["spec"]["template"].clone())
        .await;
    w.capi
        .add_machine(&api, "demo", "web", kind, json!({}))
        .await;
    let machine = api.wait(kind, "web", |web| web.holds("Ready")).await;
    assert_eq!(internal_ips(&machine), ["192.0.2.10"]);
    assert_eq!(w.vm("web").property("scsi0", "size"), Some("40G"));
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_our_v1alpha1_crds() {
    published_objects_work(Origin::Ours, Shape::V1Beta1).await;
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_our_v1alpha2_crds() {
    published_objects_work(Origin::Ours, Shape::V1Beta2).await;
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_their_own_v1alpha1_crds() {
    published_objects_work(Origin::Upstream, Shape::V1Beta1).await;
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_their_own_v1alpha2_crds() {
    published_objects_work(Origin::Upstream, Shape::V1Beta2).await;
}

/// The Secret and the infrastructure objects of a template.
fn published_objects(w: &World, cluster: &str, variant: &str) -> Vec<Value> {
    let secret = w.sim.secret();
    let template_id = TEMPLATE.to_string();
    let variables = [
        ("CLUSTER_NAME", cluster),
        ("CONTROL_PLANE_ENDPOINT_IP", "10.0.0.5"),
        ("NODE_IP_RANGES", "[10.0.0.10-10.0.0.99]"),
        ("IP_PREFIX", "24"),
        ("GATEWAY", "10.0.0.1"),
        ("NODE_IPV6_RANGES", "[2001:db8::10-2001:db8::99]"),
        ("IPV6_PREFIX", "64"),
        ("IPV6_GATEWAY", "2001:db8::1"),
        ("DNS_SERVERS", "[10.0.0.2]"),
        ("PROXMOX_URL", &secret["url"]),
        ("PROXMOX_TOKEN", &secret["token"]),
        ("PROXMOX_SECRET", &secret["secret"]),
        ("PROXMOX_SOURCENODE", NODES[0]),
        ("TEMPLATE_VMID", &template_id),
        ("BOOT_VOLUME_DEVICE", "scsi0"),
        // The clusters have the same ranges.
        ("BRIDGE", cluster),
    ];
    let version = w.pick("v1alpha1", "v1alpha2");
    let file = format!("templates/proxmox-{version}/cluster-template{variant}.yaml");
    let text = fs::read_to_string(upstream(&file).unwrap()).unwrap();
    let is_wanted = |line: &str| line.starts_with("kind: Proxmox") || line == "kind: Secret";
    let documents = text.split("\n---");
    documents
        .filter(|document| document.lines().any(is_wanted))
        .flat_map(|document| template::render(document, &variables).unwrap())
        .collect()
}

async fn published_objects_work(origin: Origin, shape: Shape) {
    let flavour = Flavour::new(origin, shape);
    let w = World::empty(flavour).await;
    w.share_credentials(&w.sim).await;
    // A cluster, its template, and how many addresses each of its machines gets.
    let cases = [
        ("plain", "", 1),
        ("dual", "-dual-stack", 2),
        ("external", "-external-creds", 1),
        ("flatcar", "-flatcar", 1),
    ];
    let mut machines = Vec::new();
    for &(cluster, variant, addresses) in &cases[..w.pick(4, 2)] {
        for object in published_objects(&w, cluster, variant) {
            let stored = w.apply(object.clone()).await;
            assert_kept(&stored["spec"], &object["spec"]);
        }
        w.capi.add_cluster(&w, cluster, w.px_clusters()).await;
        for (role, owner) in [("control-plane", control_plane()), ("worker", json!({}))] {
            let name = format!("{cluster}-{role}");
            let kind = w.px_machines();
            let template = w.get(machine_templates(flavour), &name).await;
            let spec = &template["spec"]["template"]["spec"];
            w.create(kind, &name, json!({"spec": spec})).await;
            w.capi
                .add_machine_with(&w, cluster, &name, kind, owner)
                .await;
            machines.push((name, addresses));
        }
    }
    for (name, addresses) in machines {
        let machine = w.wait_machine(&name, |it| it.holds("Ready")).await;
        assert_eq!(internal_ips(&machine).len(), addresses);
        let vm = w.vm(&name);
        assert_eq!(
            (vm.memory_mib(), vm.property("scsi0", "size")),
            (16384, Some("100G"))
        );
    }
}

/// Checks that the stored object has every given value. Defaults may have been added.
fn assert_kept(stored: &Value, given: &Value) {
    match given {
        Value::Object(fields) => {
            for (key, field) in fields {
                assert_kept(&stored[key], field);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_kept(&stored[index], item);
            }
        }
        _ => assert_eq!(stored, given),
    }
}
