//! Tests of deleting a cluster's objects all at once, or in the wrong order.

use super::copying::*;

#[tokio::test]
async fn credentials_and_networks_that_are_deleted_first_outlast_the_machines() {
    let w = World::empty(Flavour::DEFAULT).await;
    let before = w.sim.cloud().holdings();
    w.add_full_cluster(&w).await;
    let running = w.sim.cloud().holdings();

    w.delete(SECRET, CREDENTIALS).await;
    for (kind, name) in [(ISOLATED_NETWORK, MAIN_NETWORK), (AFFINITY_GROUP, GROUP)] {
        w.delete(kind, name).await;
        w.wait_reason(kind, name, "WaitingForMachines").await;
    }
    assert_eq!(w.sim.cloud().holdings(), running);
    w.assert_leaves_nothing(MAIN, &before).await;
    w.wait_gone(SECRET, CREDENTIALS).await;
}

#[tokio::test]
async fn a_deleted_namespace_leaves_nothing_in_the_cloud() {
    let mut w = World::empty(Flavour::DEFAULT).await;
    let before = w.sim.cloud().holdings();
    let doomed = w.add_namespace("cloudstack-doomed").await;
    write_secret(&doomed, CREDENTIALS, w.sim.secret()).await;
    w.add_full_cluster(&doomed).await;

    // The host comes back to find every object terminating.
    w.host.kill();
    w.delete(NAMESPACE, doomed.namespace()).await;
    for kind in OWN_KINDS {
        w.wait_list(kind, |all| all.iter().all(Object::is_terminating))
            .await;
    }
    doomed
        .wait(SECRET, CREDENTIALS, Object::is_terminating)
        .await;
    w.host.restart();
    for kind in OWN_KINDS {
        w.wait_list(kind, <[_]>::is_empty).await;
    }
    doomed.wait_gone(SECRET, CREDENTIALS).await;
    assert_eq!(w.sim.cloud().holdings(), before);
    w.wait_gone(NAMESPACE, doomed.namespace()).await;
}
