//! What the status says while a component is being compiled.

use crate::host::{guest, world::*};

fn tiny(version: &str) -> Plugin {
    Plugin::from_bytes("tiny", &guest::tiny(version, ""))
}

#[tokio::test]
async fn a_compilation_shows_in_the_status_while_the_running_revision_serves() {
    let (bed, cache) = (lease(Shape::V1Beta2).await, process::scratch("cache"));
    let proxy = bed.proxy();
    let command = bed.host().via(&proxy).arg("--cache-dir").arg(cache.path());
    let _host = command.start().await;
    // These compile too quickly to be seen at it, unless the host is kept waiting.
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
    bed.api.create(SECOND_PROBE, "p", json!({})).await;
    bed.api
        .wait(SECOND_PROBE, "p", |probe| probe.holds("Ready"))
        .await;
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
