//! From `clusterctl init` to a deleted Cluster.

use std::fs;

use capwasm_testbed::{originals::Clusterctl, release};

use super::*;

for_each_provider!(a_cluster_comes_up_scales_rolls_and_is_deleted);

async fn a_cluster_comes_up_scales_rolls_and_is_deleted(backend: Backend) {
    let m = Management::with_capwasm(Bed::bare().await, backend).await;
    let site = Site::start(&m).await;
    let _host = m.start_host(&site).await;
    let at_first = site.inventory();

    m.add_cluster().await;
    m.wait_running(2, &[]).await;
    m.scale(2).await;
    assert_eq!(site.holdings().await.len(), 3);
    m.roll().await;
    assert_eq!(site.holdings().await.len(), 3);
    for machine in m.scale(1).await {
        let name = machine.text("/spec/infrastructureRef/name");
        let ours = m.get(backend.machine(), name).await;
        assert_eq!(machine["spec"]["providerID"], ours["spec"]["providerID"]);
        assert_eq!(machine["status"]["addresses"], ours["status"]["addresses"]);
    }
    assert_eq!(site.holdings().await.len(), 2);

    m.delete_cluster().await;
    assert_eq!(site.holdings().await, [""; 0]);
    assert_eq!(site.inventory(), at_first);
}

#[tokio::test]
#[ignore = "make test-originals runs it"]
async fn clusterctl_changes_nothing_in_the_components_but_the_image_and_labels() {
    let clusterctl = Clusterctl::new(&[]).await.unwrap();
    let generated = clusterctl.run(&["generate", "provider", "--infrastructure=capwasm"], &[]);
    let generated = generated.await.unwrap();
    let file = release::provider_repository().await.unwrap();
    let given = fs::read_to_string(file.join("infrastructure-components.yaml")).unwrap();
    let variable = concat!("${CAPWASM_IMAGE:=capwasm:", env!("CARGO_PKG_VERSION"), "}");
    let given = given.replace(variable, "registry.example/capwasm:test");

    let [generated, given] = [generated, given].map(|yaml| {
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
        objects.sort_by_key(|it| format!("{} {}", it["kind"], it["metadata"]["name"]));
        objects
    });
    assert_eq!(generated.len(), given.len());
    for (generated, mut given) in generated.into_iter().zip(given) {
        given["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = "".into();
        // It writes some kinds from Go's types, which adds empty fields.
        let mut changes = json_patch::diff(&given, &generated).0;
        changes.retain(|change| !matches!(change, json_patch::PatchOperation::Add(_)));
        assert_eq!(changes, [], "{}", given["metadata"]);
    }
}
