//! Passes that a host has recorded, run again without it.

use base64::prelude::*;

use super::*;
use crate::languages::drill::{DRILL, DrillBed, drill};

const RECORDING_OF: &str = "capwasm.cluster.x-k8s.io/recording-of";

pub fn recorded(spec: Value) -> Value {
    json!({"metadata": {"annotations": {RECORD: "true"}}, "spec": spec})
}

/// Waits for a recording with a failed pass, and returns its Secret as kubectl prints it.
pub async fn download(bed: &Bed) -> String {
    let has_failure = |secret: &Object| {
        let keys = secret["data"].as_object().into_iter().flatten();
        secret.label(RECORDING_OF).is_some()
            && keys.into_iter().any(|(key, _)| key.ends_with("-failed"))
    };
    let secrets = bed
        .api
        .wait_list(SECRET, |all| all.iter().any(has_failure))
        .await;
    if !bed.is_real() {
        let recordings = secrets.iter().filter(|it| it.label(RECORDING_OF).is_some());
        let items = Vec::from_iter(recordings.map(|secret| &secret.json));
        return json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    }
    let get = [
        "get",
        "secrets",
        "-n",
        PLUGIN_NAMESPACE,
        "-l",
        RECORDING_OF,
        "-o",
        "yaml",
    ];
    bed.kubectl(&get, "").await
}

pub async fn replay(recording: &str, more: &[&str]) -> Ended {
    let mut command = tools::capwasm().unwrap();
    command.args(["replay", "-"]).args(more);
    process::run(command, recording).await.unwrap()
}

/// The first pass puts the clock and a random number in the status, and the second traps.
async fn a_failure_replays_identically(language: &str) -> String {
    let drills = DrillBed::start(language).await;
    let api = &drills.bed.api;
    api.create(
        DRILL,
        "d",
        recorded(json!({"action": "runtime", "text": "hello"})),
    )
    .await;
    api.wait_reason(DRILL, "d", "Ready").await;
    api.patch(DRILL, "d", json!({"spec": {"action": "throw"}}))
        .await;
    let recording = download(&drills.bed).await;
    drop(drills);

    let report = json_of(&replay(&recording, &["-ojson"]).await, 0);
    let passes = report["passes"].as_array().unwrap();
    assert!(passes.iter().all(|pass| pass["verdict"] == "same"));
    assert_eq!(passes[0]["ending"], "done");
    assert_mentions(
        passes.last().unwrap()["ending"].as_str().unwrap(),
        &["hello"],
    );
    let steps = passes[0]["steps"].to_string();
    assert_mentions(
        &steps,
        &[
            "logged hello",
            "send the event Drilled",
            "change the subject",
        ],
    );
    recording
}

#[tokio::test]
async fn a_client_key_is_in_no_recorded_request_and_in_no_commands_output() {
    let drills = DrillBed::start("rust").await;
    let (web, key_line) = drills.serve_mutual_tls().await;
    let (bed, api) = (&drills.bed, &drills.bed.api);
    // The server closes the connection, so that the pass fails with an error about the request.
    let url = web.url("/drop");
    api.create(DRILL, "d", recorded(json!({"action": "tls", "text": url})))
        .await;
    let recording = download(bed).await;

    let list: Value = serde_saphyr::from_str(&recording).unwrap();
    let packed = list["items"][0]["data"]
        .as_object()
        .unwrap()
        .values()
        .next();
    let packed = BASE64_STANDARD
        .decode(packed.unwrap().as_str().unwrap())
        .unwrap();
    let pass: Value = serde_json::from_slice(&zstd::decode_all(&*packed).unwrap()).unwrap();
    let mut exchanges = pass["exchanges"].as_array().unwrap().iter();
    let request = exchanges.find_map(|it| it["call"].get("http")).unwrap();
    assert_eq!(request["clientCertificate"], json!({}));

    let kubeconfig = bed.kubeconfig();
    let explained = capwasm(&kubeconfig, &["explain", "drill/d", "-n", api.namespace()]).await;
    let replayed = replay(&recording, &["-ojson"]).await;
    assert_eq!(json_of(&replayed, 0)["passes"][0]["verdict"], "same");
    for Ended { stdout, stderr, .. } in [explained, replayed] {
        assert_mentions(&stdout, &[&url]);
        assert!(!(stdout + &stderr).contains(&key_line));
    }
}

#[tokio::test]
async fn a_failure_in_python_replays_identically_and_the_rust_build_departs() {
    let recording = a_failure_replays_identically("python").await;
    let other = drill("rust");
    let ended = replay(
        &recording,
        &["--pass=1", "--plugin", other.file().to_str().unwrap()],
    )
    .await;
    assert_eq!(ended.code, Some(3), "{ended:#?}");
    assert_mentions(
        &ended.stdout,
        &[
            "departs from",
            "recorded: change the subject",
            "replayed: draw 8 random bytes",
        ],
    );
}

#[tokio::test]
async fn a_failure_in_rust_replays_identically_from_a_file_as_windows_saves_it() {
    let recording = a_failure_replays_identically("rust").await;
    let saved = format!(
        "\u{feff}# from staging\r\n{}",
        recording.replace('\n', "\r\n")
    );
    assert_eq!(replay(&saved, &[]).await.code, Some(0));

    let empty = process::scratch("cache");
    let cache = format!("--cache-dir={}", empty.path().display());
    for (text, options, words) in [
        (&*recording, &*cache, "pass its file with --plugin"),
        (&recording, "--pass=99", "there are only"),
        ("kind: Secret", "-otext", "no Secret of the type"),
        (&"#".repeat(9 << 20), "-otext", "larger than 8Mi"),
    ] {
        let ended = replay(text, &[options]).await;
        assert_eq!(ended.code, Some(1));
        assert_mentions(&ended.stderr, &[words]);
    }
}

#[tokio::test]
async fn a_failure_in_go_or_typescript_replays_identically() {
    for language in ["go", "typescript"] {
        a_failure_replays_identically(language).await;
    }
}

#[tokio::test]
async fn secrets_stay_in_the_secret_and_a_pass_that_ran_out_of_time_replays() {
    let optional = json!({"management": [rule("", &["secrets"], &["get"])]});
    let plugin = probe(json!({"controllers": [{"kind": "Probe"}], "optional": optional}));
    let w = World::start_real(plugin.allow_http("http://127.0.0.1:*")).await;
    w.configure(json!({"limits": {"wallTime": "3s"}})).await;
    w.add_secret("keys", "hunter2").await;
    w.ask(json!([])).await;
    let steps =
        json!([get(SECRET, "keys"), {"log": "it is hunter2"}, w.web.post_results("/hold/")]);
    w.create(PROBE, "p", recorded(json!({"steps": steps})))
        .await;
    // Only this Probe is recorded, since `replay` refuses a list of several Secrets.
    let recording = download(&w.bed).await;
    let explained = capwasm(&w.bed.kubeconfig(), &["explain", "probe/p", "-n", "tenant"]).await;
    w.bed.api.delete(PROBE, "p").await;
    assert_mentions(
        &explained.stdout,
        &["Secret capwasm-system/recording.probe."],
    );

    let ended = replay(&recording, &["--pass=1"]).await;
    assert_eq!(ended.code, Some(0), "{ended:#?}");
    assert_mentions(
        &ended.stdout,
        &["it is [secret]", "no answer in time", "limits.wallTime"],
    );
}
