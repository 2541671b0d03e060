use capwasm_testbed::{Bed, Flavour, Provider, kinds::*};
use serde_json::json;

#[tokio::test]
async fn a_used_control_plane_is_lent_again_without_what_was_left_in_it() {
    // No other test asks for this provider, so both leases get the same control plane.
    let provider = Provider {
        upstream: "nowhere",
        ..capwasm_testbed::standin::metal::METAL
    };
    let clusters = Flavour::DEFAULT.shape.cluster();
    let first = Bed::lease(Flavour::DEFAULT, &[provider]).await;
    let stubborn = json!({"metadata": {"finalizers": ["example.com/never"]}, "spec": {}});
    first.api.create(clusters, "stubborn", stubborn).await;
    first
        .api
        .add_namespace("elsewhere")
        .await
        .create(SECRET, "hidden", json!({}))
        .await;
    let url = first.url();
    drop(first);

    let second = Bed::lease(Flavour::DEFAULT, &[provider]).await;
    assert_eq!(second.url(), url);
    assert_eq!(second.api.list(clusters).await, []);
    assert_eq!(second.api.list(SECRET).await, []);
}
