//! The standard `wasi:http`, and the Rust SDK's `http::Request`, through the plugin in
//! `tests/plugins/libraries/rust`.

use capwasm_testbed::tools;

use super::world::*;
use crate::debugging::replay::{download, recorded, replay};
use crate::debugging::{capwasm, json_of};

const BATCH: Kind = Kind::namespaced("libraries.capwasm.test/v1", "Batch", "batches");
const NAME: &str = "libraries-rust";
const ECHOED: &str = "201 heard the same body";
const EMPTY: &str = "200 with 0 bytes";
const MI: usize = 1 << 20;

async fn lease_with_batches() -> Bed {
    let provider = Provider {
        plugin: NAME,
        upstream: "",
        upstream_labels: &[],
    };
    Bed::lease(Flavour::DEFAULT, &[provider]).await
}

/// A host whose plugin may reach `web` and nothing else.
struct Batches {
    web: Web,
    _host: Host,
    bed: Bed,
}

impl Batches {
    async fn start(limits: Value) -> Self {
        let (bed, web) = (lease_with_batches().await, Web::start().await);
        let site = json!({"grants": {"http": [web.origin()]}, "limits": limits});
        bed.write_site(NAME, &site.to_string()).await;
        let digest = bed.install(&Plugin::built(NAME)).await;
        let _host = bed.host().start().await;
        bed.wait_running(NAME, &digest).await;
        Self { web, _host, bed }
    }

    fn request(&self, path: &str, options: Value) -> Value {
        merged(options, json!({"url": self.web.url(path)}))
    }

    /// Creates a Batch, and returns it once a pass over it has ended.
    async fn run(&self, action: &str, requests: Value) -> Object {
        let name = format!("batch-{}", fastrand::u32(..));
        let batch = json!({"spec": {"action": action, "requests": requests}});
        self.bed.api.create(BATCH, &name, batch).await;
        let has_ended = |batch: &Object| !batch.reason("Ready").is_empty();
        self.bed.api.wait(BATCH, &name, has_ended).await
    }

    async fn results(&self, action: &str, requests: Value) -> Vec<String> {
        let batch = self.run(action, requests).await;
        assert!(batch.holds("Ready"), "{batch:?}");
        serde_json::from_value(batch["status"]["results"].clone()).unwrap()
    }

    async fn assert_exceeds(&self, limit: &str, action: &str, requests: Value) {
        let batch = self.run(action, requests).await;
        assert_eq!(batch.reason("Ready"), "PluginLimitExceeded", "{batch:?}");
        assert_mentions(batch.message("Ready"), &[limit]);
    }

    fn paths(&self) -> Vec<String> {
        self.web.visits("/").into_iter().map(|it| it.path).collect()
    }
}

#[tokio::test]
async fn both_kinds_of_client_send_a_large_binary_body_and_read_the_response() {
    let b = Batches::start(json!({})).await;
    let size = 3 * MI;
    let host = format!("127.0.0.1:{}", b.web.port);
    let headers = json!({
        "X-Token": "t", "Host": host, "Content-Length": size.to_string(), "Connection": "close",
    });
    for action in ["send", "sdk"] {
        let path = format!("/echo/{action}?a=%2F+b");
        let chunked = json!({"Transfer-Encoding": "chunked"});
        let requests = json!([
            b.request(&path, json!({"size": size, "headers": headers})),
            b.request(
                "/echo",
                json!({"size": size, "ending": "early", "headers": chunked})
            ),
            b.request("/bytes/70000", json!({})),
            b.request("/busy", json!({})),
            b.request("/redirect", json!({})),
        ]);
        assert_eq!(
            b.results(action, requests).await,
            [
                ECHOED,
                ECHOED,
                "200 with 70000 bytes",
                "503 with 0 bytes",
                "302 with 0 bytes"
            ]
        );

        let [mut visit] = b.web.visits(&path).try_into().unwrap();
        assert_eq!(visit.method, "POST");
        assert!(
            visit
                .body
                .into_iter()
                .eq((0..size).map(|index| (index % 251) as u8))
        );
        visit.headers.sort();
        assert_eq!(
            visit.headers,
            [
                format!("content-length: {size}"),
                format!("host: {host}"),
                "x-token: t".into()
            ]
        );
    }
    assert_eq!(b.paths().len(), 10);
}

#[tokio::test]
async fn a_request_fails_with_its_cause_and_an_incomplete_one_is_not_sent() {
    let b = Batches::start(json!({"bodySize": "1Mi"})).await;
    let other = Web::start().await;
    let grant = format!("`- {}` to grants.http", other.origin());
    let never = |options| b.request("/never", options);
    let cases = [
        (json!({"url": other.url("/")}), grant.as_str()),
        (
            never(json!({"size": 2 * MI})),
            "HttpRequestBodySize(Some(2097152))",
        ),
        (
            never(json!({"size": 3, "headers": {"Content-Length": "4"}})),
            "HttpRequestBodySize(Some(3))",
        ),
        (
            never(json!({"headers": {"Content-Length": "4"}})),
            "HttpRequestBodySize(Some(0))",
        ),
        (
            never(json!({"headers": {"Host": "other.test"}})),
            "invalid: the host sets the header host",
        ),
        (
            never(json!({"size": 3, "ending": "dropped"})),
            "dropped before it was finished",
        ),
        (
            never(json!({"size": 3, "ending": "left-open", "timeoutMs": 50})),
            "must be finished",
        ),
        (
            never(json!({"size": 3, "ending": "cancelled"})),
            "cancelled",
        ),
        (
            never(json!({"size": 3, "ending": "trailers"})),
            "cannot send trailers",
        ),
        (json!({"url": "/never"}), "HttpRequestUriInvalid"),
        (b.request("/echo", json!({"size": MI})), ECHOED),
        (
            b.request("/bytes/1048577", json!({})),
            "HttpResponseBodySize",
        ),
        (b.request("/drop", json!({})), "unknown-outcome: GET "),
        (
            b.request("/hold", json!({"timeoutMs": 1000})),
            "ConnectionReadTimeout",
        ),
    ];
    let requests = cases.iter().map(|(request, _)| request.clone()).collect();
    let results = b.results("send", requests).await;
    assert_eq!(results.len(), cases.len());
    for (result, (_, expected)) in results.iter().zip(cases) {
        assert_mentions(result, &[expected]);
    }
    assert_eq!(b.paths(), ["/echo", "/bytes/1048577", "/drop", "/hold"]);
    assert!(other.visits("/").is_empty());
}

#[tokio::test]
async fn requests_and_what_the_host_keeps_for_them_count_against_the_limits() {
    let b = Batches::start(json!({"memory": "24Mi", "hostCalls": 50})).await;
    let many = |count, path, options| json!(vec![b.request(path, options); count]);
    let large = format!("/bytes/{MI}");
    // One at a time they fit, since each one's memory comes back.
    let one_by_one = b
        .results("send", many(30, "/echo", json!({"size": MI})))
        .await;
    assert_eq!(one_by_one, [ECHOED; 30]);
    b.assert_exceeds(
        "limits.memory",
        "overlap",
        many(30, "/never", json!({"size": MI})),
    )
    .await;
    b.assert_exceeds("limits.memory", "overlap", many(30, &large, json!({})))
        .await;
    b.assert_exceeds("limits.memory", "hoard-headers", json!([]))
        .await;
    b.assert_exceeds("limits.hostCalls", "send", many(51, "/", json!({})))
        .await;
    assert!(b.web.visits("/never").is_empty());
}

#[tokio::test]
async fn overlapping_requests_go_out_as_their_bodies_are_finished_and_replay_identically() {
    let b = Batches::start(json!({})).await;
    let mut requests = vec![
        b.request("/echo/1", json!({"size": 10})),
        b.request("/slow/2", json!({})),
        b.request("/echo/3", json!({"size": 30})),
    ];
    assert_eq!(
        b.results("overlap", json!(requests)).await,
        [ECHOED, EMPTY, ECHOED]
    );
    assert_eq!(b.paths(), ["/slow/2", "/echo/3", "/echo/1"]);

    // The plugin traps on this timeout, and the trap's message has the error's code.
    requests.push(b.request("/hold", json!({"timeoutMs": 1000})));
    let spec = json!({"action": "overlap", "requests": requests});
    b.bed.api.create(BATCH, "recorded", recorded(spec)).await;
    let recording = download(&b.bed).await;
    drop(b);

    let report = json_of(&replay(&recording, &["-ojson"]).await, 0);
    let passes = report["passes"].as_array().unwrap();
    assert!(passes.iter().all(|pass| pass["verdict"] == "same"));
    assert_mentions(
        &passes[0]["steps"].to_string(),
        &["/slow/2", "/echo/3", "/echo/1"],
    );
    let ending = passes[0]["ending"].to_string();
    assert_mentions(&ending, &["ConnectionReadTimeout"]);
}

#[tokio::test]
async fn diff_stops_at_a_request_and_does_not_send_it() {
    let (bed, web) = (lease_with_batches().await, Web::start().await);
    for (name, request) in [
        ("gets", json!({"url": web.url("/list")})),
        ("posts", json!({"url": web.url("/destroy"), "size": 3})),
    ] {
        let batch = json!({"spec": {"action": "send", "requests": [request]}});
        bed.api.create(BATCH, name, batch).await;
    }
    let plugin = Plugin::built(NAME);
    let grant = format!("--allow-http={}", web.origin());
    let diff = ["diff", plugin.file().to_str().unwrap(), &grant];
    assert_mentions(
        &capwasm(&bed.kubeconfig(), &diff).await.stdout,
        &[
            &format!("would send GET {}", web.url("/list")),
            &format!("would send POST {}", web.url("/destroy")),
            "2 stopped, 0 failed",
        ],
    );
    assert!(web.visits("/").is_empty());
}

#[tokio::test]
async fn a_request_traps_in_describe() {
    let web = Web::start().await;
    let mut inspect = tools::capwasm().unwrap();
    inspect.arg("inspect").arg(Plugin::built(NAME).file());
    inspect.arg(format!("--set=describeGets={}", web.url("/")));
    let ended = process::run(inspect, "").await.unwrap();
    assert_mentions(&ended.stderr, &["describe may make no host call but log"]);
    assert!(web.visits("/").is_empty());
}

#[tokio::test]
async fn headers_requests_and_options_keep_what_they_are_given() {
    let b = Batches::start(json!({})).await;
    assert_eq!(
        b.results("resources", json!([])).await,
        [
            "B=1 b=3 C=4 C=5",
            "(false, Err(HeaderError::InvalidSyntax), Err(HeaderError::InvalidSyntax)) \
             (Err(HeaderError::Immutable), Ok(()))",
            r#"(Method::Put, Some(Scheme::Https), Some("a.test:1"), Some("/b?c"))"#,
            "[Some(1), None, Some(3)]",
            "(204, true, true, false)",
        ]
    );
}
