//! The pool of real control planes.

use capwasm_testbed::{Bed, Flavour, eventually, kinds::*, standin::metal::METAL};
use serde_json::json;

#[tokio::test]
async fn a_used_control_plane_is_reused_with_other_crds_and_without_what_was_left_in_it() {
    let flavour = Flavour::DEFAULT.on_real_server();
    let clusters = flavour.shape.cluster();
    // Another test may take the control plane between the two leases.
    eventually("the same control plane twice", async || {
        let first = Bed::lease(flavour, &[METAL]).await;
        let stubborn = json!({"metadata": {"finalizers": ["example.com/never"]}, "spec": {}});
        first.api.create(clusters, "stubborn", stubborn).await;
        let elsewhere = first.api.add_namespace("elsewhere").await;
        elsewhere.create(SECRET, "hidden", json!({})).await;
        let url = first.url();
        drop(first);

        let second = Bed::lease(flavour, &[]).await;
        assert_eq!(second.api.list(clusters).await, []);
        assert_eq!(second.api.list(SECRET).await, []);
        assert_eq!(second.api.find(CRD, "servers.metal.sidero.dev").await, None);
        if second.url() == url {
            Ok(())
        } else {
            Err(format!("{url}, and then {}", second.url()))
        }
    })
    .await;
}
