//! The host in its Pods.

use capwasm_real::Management;

#[tokio::test]
async fn both_pods_are_ready() {
    let management = Management::shared().await;
    assert_eq!(management.host_pods().await.len(), 2);
}
