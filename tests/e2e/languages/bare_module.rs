//! Runs the manual's hand-written Wasm module, which uses no SDK and no bindings.

use std::fs;

use super::support::*;

#[tokio::test]
async fn the_documented_bare_module_runs() {
    let page =
        fs::read_to_string(tools::source("docs/writing-plugins/other-languages.md")).unwrap();
    let text = page
        .split("```")
        .find_map(|block| block.strip_prefix("wat\n"));
    let plugin = Plugin::from_bytes("hello", &wat::parse_str(text.unwrap()).unwrap());
    let bed = lease().await;
    bed.install(&plugin).await;
    let host = bed.host().start().await;

    bed.api
        .create(kinds::SERVICE_ACCOUNT, "robot", json!({}))
        .await;
    host.run_pass(kinds::SERVICE_ACCOUNT, "robot").await;
    let pass = host.passes_of(kinds::SERVICE_ACCOUNT, "robot").remove(0);
    assert_eq!(pass.field("outcome"), Some("done"));
    assert_mentions(&host.log(), &["hello from a bare module"]);
}
