//! Runs the manual's hand-written Wasm module, which uses no SDK and no bindings.

use std::fs;

use super::support::*;

fn bare_module() -> String {
    let page =
        fs::read_to_string(tools::source("docs/writing-plugins/other-languages.md")).unwrap();
    let text = page
        .split("```")
        .find_map(|block| block.strip_prefix("wat\n"));
    text.unwrap().into()
}

#[tokio::test]
async fn the_optimizing_compiler_takes_only_what_the_baseline_compiler_cannot() {
    let plain = bare_module();
    let with_tail_call = plain.replacen("(memory", "(func $f (return_call $f)) (memory", 1);
    let bed = lease().await;
    let cache = process::scratch("cache");
    let host = bed.host().arg("--baseline-compiler").arg("--cache-dir");
    let _host = host.arg(cache.path()).start().await;
    for (text, optimized) in [(&plain, 0), (&with_tail_call, 1)] {
        let plugin = Plugin::from_bytes("hello", &wat::parse_str(text).unwrap());
        bed.wait_running("hello", &bed.install(&plugin).await).await;
        assert_eq!(tools::count_compiled(cache.path()), optimized);
    }
}

#[tokio::test]
async fn the_documented_bare_module_runs() {
    let plugin = Plugin::from_bytes("hello", &wat::parse_str(bare_module()).unwrap());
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
