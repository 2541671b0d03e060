//! The `http` import: which origins it reaches, and what goes over the wire.

use tokio::net::TcpSocket;

use super::world::*;

const REFUSED: &str = "NotGranted";

fn fetch(url: &str) -> Value {
    json!({"http": {"url": url}})
}

fn send(url: &str, options: Value) -> Value {
    json!({"http": merged(options, json!({"url": url}))})
}

#[tokio::test]
async fn loopback_is_reached_only_through_a_grant_that_names_the_address() {
    let w = World::start(Plugin::built("probe")).await;
    let port = w.web.port;
    let other = Web::start().await;
    let urls = [
        w.web.url("/"),
        format!("http://localhost:{port}/"),
        other.url("/"),
        // The same address as the first, as a number.
        format!("http://2130706433:{port}/"),
    ];
    let mut reached = 0;
    for (origin, allowed) in [
        (None, [false; 3]),
        (Some("*".to_owned()), [false; 3]),
        (Some(format!("http://127.0.0.2:{port}")), [false; 3]),
        (Some(w.web.origin()), [true, false, false]),
        (Some("http://127.0.0.1:*".to_owned()), [true, false, true]),
        (
            Some(format!("http://localhost:{port}")),
            [false, true, false],
        ),
    ] {
        w.configure(json!({"grants": {"http": Vec::from_iter(origin.clone())}}))
            .await;
        let cases: Vec<_> = urls
            .iter()
            .zip(allowed)
            .map(|(url, allowed)| (fetch(url), if allowed { "ok" } else { REFUSED }))
            .collect();
        let results = w.expect(&cases).await;
        if !allowed[0] {
            assert_mentions(message(&results[0]), &["grants.http", &w.web.origin()]);
            let disguised = w.ask(json!([fetch(&urls[3])])).await;
            assert!(
                disguised[0]["error"].is_string(),
                "{origin:?}: {disguised:?}"
            );
        }
        reached += allowed.iter().filter(|allowed| **allowed).count();
        assert_eq!(
            w.web.visits("/").len() + other.visits("/").len(),
            reached,
            "{origin:?}"
        );
    }
}

#[tokio::test]
async fn tls_needs_the_servers_ca_or_a_grant_to_skip_verification() {
    let w = World::start(Plugin::built("probe")).await;
    let ((server, ca), (other, other_ca)) = (Web::start_tls().await, Web::start_tls().await);
    let grants = json!({"http": ["https://127.0.0.1:*", "https://localhost:*"], "insecureTls": [other.origin()]});
    w.configure(json!({"grants": grants})).await;
    let url = server.url("/");
    let insecure = json!({"insecure": true});
    // A refusal after each success shows that a pooled connection does not bypass verification.
    let results = w
        .expect(&[
            (send(&url, insecure.clone()), REFUSED),
            (send(&url, json!({"ca": ca})), "ok"),
            (fetch(&url), "NotSent"),
            (send(&url, json!({"ca": other_ca})), "NotSent"),
            (
                send(
                    &format!("https://localhost:{}/", server.port),
                    json!({"ca": ca}),
                ),
                "NotSent",
            ),
            (send(&url, json!({"ca": "no PEM"})), "Invalid"),
            (send(&other.url("/"), insecure.clone()), "ok"),
            (fetch(&other.url("/")), "NotSent"),
        ])
        .await;
    assert_mentions(message(&results[0]), &["insecureTls"]);
    assert_mentions(message(&results[2]), &["certificate"]);

    w.configure(json!({"grants": {"insecureTls": [other.origin()]}}))
        .await;
    w.expect(&[(send(&other.url("/"), insecure), REFUSED)])
        .await;
    assert_eq!([server.visits("/").len(), other.visits("/").len()], [1, 1]);
}

#[tokio::test]
async fn a_request_is_sent_once_and_unchanged() {
    let w = World::start(widget_probe()).await;
    // Bound and not listening, so that the port refuses connections and stays ours.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let to = |path: &str, options| send(&w.web.url(path), options);
    let with_header = |name: &str, value: &str| to("/never", json!({"headers": {name: value}}));
    let results = w
        .expect(&[
            (to("/busy", json!({})), "ok"),
            (to("/redirect", json!({})), "ok"),
            (
                to(
                    "/put?a=%2F+b",
                    json!({"method": "PUT", "body": "héllo", "headers": {"X-Token": "t"}}),
                ),
                "ok",
            ),
            (to("/empty", json!({"method": "POST"})), "ok"),
            (to("/drop", json!({})), "UnknownOutcome"),
            (to("/hold", json!({"timeoutMs": 1000})), "UnknownOutcome"),
            (
                fetch(&format!("http://{}/", closed.local_addr().unwrap())),
                "NotSent",
            ),
            (with_header("Host", "other"), "Invalid"),
            (with_header("Content-Length", "1"), "Invalid"),
            (with_header("Transfer-Encoding", "chunked"), "Invalid"),
            (with_header("X-Split", "a\r\nX-More: b"), "Invalid"),
            (fetch("no URL"), "Invalid"),
        ])
        .await;
    assert_eq!(
        (&results[0]["ok"]["status"], &results[0]["ok"]["phrase"]),
        (&json!(503), &json!("no free disk on node 7"))
    );
    assert_eq!(
        (
            &results[1]["ok"]["status"],
            &results[1]["ok"]["headers"]["location"]
        ),
        (&json!(302), &json!("/elsewhere"))
    );

    let visits = w.web.wait_visits("/", 6).await;
    let lines: Vec<_> = visits
        .iter()
        .map(|visit| format!("{} {}", visit.method, visit.path))
        .collect();
    assert_eq!(
        lines,
        [
            "GET /busy",
            "GET /redirect",
            "PUT /put?a=%2F+b",
            "POST /empty",
            "GET /drop",
            "GET /hold"
        ]
    );
    assert_eq!(visits[2].body, "héllo".as_bytes());
    let host = format!("host: 127.0.0.1:{}", w.web.port);
    assert_mentions(
        &visits[2].headers.join("\n"),
        &["content-length: 6", "x-token: t", &host],
    );
    assert_mentions(&visits[3].headers.join("\n"), &["content-length: 0"]);
}
