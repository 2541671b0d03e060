//! Names that merely look like those of a Cluster's own Secrets.

use super::world::{Provider, World};

#[tokio::test]
async fn machines_may_be_named_like_the_end_of_a_clusters_secret() {
    let w = World::start(&Provider::ALL).await;
    let names = [
        "ext-etcd",
        "toronto-ca",
        "edge-proxy",
        "jeddah-sa",
        "old-ca",
    ];
    for (provider, name) in Provider::ALL.into_iter().zip(names) {
        w.add_cluster(&w.a, provider).await;
        w.add_machine(&w.a, provider, name).await;
    }
    for (provider, name) in Provider::ALL.into_iter().zip(names) {
        w.wait_ready(&w.a, provider, name).await;
    }
}
