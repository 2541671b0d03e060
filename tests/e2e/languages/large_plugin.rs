//! Loads a large plugin from many ConfigMaps, and checks the host's memory after it has compiled
//! it.

use std::{fs, time::Duration};

use capwasm_testbed::eventually_within;

use super::support::*;

/// How much the host's resident memory may grow. Compiling the plugin takes about 430 MiB.
const MAX_GROWTH: usize = 120 << 20;

/// Returns a figure from the host's `/proc/PID/status`, in bytes.
fn memory(host: &Host, key: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", host.id())).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap();
    line.trim_matches([':', '\t', ' ', 'k', 'B'])
        .parse::<usize>()
        .unwrap()
        << 10
}

#[tokio::test]
async fn python_loads_from_shuffled_chunks_and_the_compiler_leaves_no_memory_behind() {
    let plugin = example("python");
    assert!(fs::metadata(plugin.file()).unwrap().len() > 15_000_000);
    let packed = plugin.pack().await.unwrap();
    let mut documents = Vec::from_iter(packed.split("\n---\n"));
    fastrand::Rng::with_seed(18).shuffle(&mut documents);
    let last_chunk_at = documents
        .iter()
        .position(|text| text.contains("name: example-chunk-7\n"));
    let last_chunk = documents.remove(last_chunk_at.unwrap());

    // An empty cache makes this host compile the plugin.
    let bed = lease().await;
    let cache = process::scratch("cache");
    let host = bed
        .host()
        .arg("--cache-dir")
        .arg(cache.path())
        .start()
        .await;
    let w = World::around(bed, host).await;
    let apply = async |yaml: &str| w.bed.apply_yaml(yaml).await;
    apply(&documents.join("\n---\n")).await;
    let lacks_last_chunk = |plugin: &Object| {
        plugin.reason("Ready") == "WaitingForChunks"
            && plugin.message("Ready").contains("example-chunk-7")
    };
    let waiting = w.bed.wait_plugin("example", lacks_last_chunk).await;
    let before = memory(&w.host, "VmRSS");

    apply(last_chunk).await;
    eventually_within(Duration::from_secs(600), "the compiler", async || {
        let is_compiled = tools::count_compiled(cache.path()) > 0;
        is_compiled.then_some(()).ok_or(w.host.log())
    })
    .await;
    w.bed
        .wait_running("example", waiting.text("/status/wantedDigest"))
        .await;
    w.add_cluster(&w).await;
    w.add_machine("web").await;
    w.wait_ready("web").await;

    let after = memory(&w.host, "VmRSS");
    let peak = memory(&w.host, "VmHWM");
    let [before_mib, after_mib, peak_mib] = [before, after, peak].map(|bytes| bytes >> 20);
    let figures = format!("{before_mib} MiB before, {after_mib} after, {peak_mib} at most");
    eprintln!("the host's resident memory: {figures}");
    assert!(after < before + MAX_GROWTH, "{figures}");
}
