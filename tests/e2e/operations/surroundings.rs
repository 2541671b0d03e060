//! A host in a process that has less than usual.

use super::*;

#[tokio::test]
async fn a_host_with_512_gibibytes_of_address_space_runs_with_fewer_slots() {
    let bed = lease(Shape::V1Beta2).await;
    bed.install(&tiny("1")).await;
    let script = format!(r#"ulimit -v {} && exec "$@""#, 512 << 20);
    let host = bed.host().through(&script).start().await;
    assert_tiny_serves(&bed).await;
    wait_logged(&host, "the address space has room for only 4").await;
}

#[tokio::test]
async fn a_host_whose_log_has_lost_its_reader_works_and_stops() {
    let bed = lease(Shape::V1Beta2).await;
    bed.install(&tiny("1")).await;
    let script = r#"exec 2> >(true) && wait $! && exec "$@""#;
    let mut host = bed.host().through(script).start().await;
    assert_tiny_serves(&bed).await;
    assert!(host.stop().await.success());
    assert_eq!(host.log(), "");
}
