//! What the status and `/readyz` say while a component is being compiled.

use super::*;

#[tokio::test]
async fn a_compilation_shows_in_the_status_while_the_running_revision_serves() {
    let bed = lease(Shape::V1Beta2).await;
    let cache = process::scratch("cache");
    let proxy = bed.proxy();
    let command = bed.host().via(&proxy).arg("--cache-dir").arg(cache.path());
    let _host = command.start().await;
    // These components compile in moments. Holding the reply keeps the host from writing the next
    // status.
    let next_status = |effect| proxy.inject(Calls::to(WASM_PLUGIN).verb("patch").times(1), effect);
    let wait_compiling = async |condition: &str| {
        let check = |plugin: &Object| plugin.reason(condition) == "Compiling";
        bed.wait_plugin("tiny", check).await
    };

    let held = next_status(Effect::HoldReply);
    let first = bed.install(&tiny("1")).await;
    let status = wait_compiling("Ready").await;
    assert!(!status.holds("Ready") && status.reason("Serving") == "Stopped");
    drop(held);
    bed.wait_running("tiny", &first).await;

    let held = next_status(Effect::HoldReply);
    let second = bed.install(&tiny("2")).await;
    let status = wait_compiling("Ready").await;
    assert!(status.holds("Serving"), "{status:?}");
    assert_eq!(
        [
            status.text("/status/digest"),
            status.text("/status/wantedDigest")
        ],
        [&first, &second]
    );
    assert_tiny_serves(&bed).await;
    drop(held);
    bed.wait_running("tiny", &second).await;

    let refusal = next_status(Effect::Fail(429));
    let third = bed.install(&tiny("3")).await;
    bed.wait_running("tiny", &third).await;
    assert_eq!(refusal.hits(), 1);

    let _held = next_status(Effect::HoldReply);
    bed.install(&tiny("4").pack_option("--canary=wave=early"))
        .await;
    assert!(wait_compiling("Canary").await.holds("Ready"));
}

#[tokio::test]
async fn a_new_host_is_not_ready_until_its_compilations_have_ended() {
    let bed = lease(Shape::V1Beta2).await;
    let cache = process::scratch("cache");
    bed.install(&tiny("1")).await;
    let command = bed.host().arg("--health-addr=127.0.0.1:0");
    let host = command.arg("--cache-dir").arg(cache.path()).start().await;
    let health = host.endpoint("health").await;
    health.wait_status("/readyz", None, 200).await;
    let plugin = bed
        .api
        .within(PLUGIN_NAMESPACE)
        .get(WASM_PLUGIN, "tiny")
        .await;
    assert_ne!(plugin.reason("Ready"), "Compiling");
}
