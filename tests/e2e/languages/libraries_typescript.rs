//! Checks what only the real JavaScript engine can show of `fetch` and of an uncaught error.

use super::drill::{DRILL, DrillBed};
use super::support::*;
use crate::host::web::Web;

#[tokio::test]
async fn fetch_unpacks_bodies_and_follows_redirects_within_the_grants() {
    let drills = DrillBed::start("typescript").await;
    packed_bodies_are_unpacked(&drills).await;
    redirects_are_followed_without_credentials(&drills).await;
    a_redirect_is_refused_by_the_grants_or_by_its_mode(&drills).await;
    an_error_inside_the_sdk_shows_the_authors_line(&drills).await;
}

/// Posts `sent` to a URL, and returns the status, the last URL, `redirected` and the body.
async fn post(drills: &DrillBed, name: &str, mode: &str, url: &str) -> Value {
    let text = format!("{mode} {url}");
    drills.run_until(name, "post", &text, "Ready").await["status"]["results"].clone()
}

async fn packed_bodies_are_unpacked(drills: &DrillBed) {
    let web = Web::start().await;
    for coding in ["gzip", "deflate"] {
        let url = web.url(&format!("/packed/{coding}"));
        let results = post(drills, coding, "follow", &url).await;
        assert_eq!(results, json!(["200", url, "false", "sent"]));

        let (name, text) = (format!("cut-{coding}"), format!("follow {url}?cut"));
        let cut = drills.run_until(&name, "post", &text, "InvalidResponse");
        assert_mentions(cut.await.message("Ready"), &["not valid", coding]);
    }
}

async fn redirects_are_followed_without_credentials(drills: &DrillBed) {
    let (home, other) = (Web::start().await, Web::start().await);
    let results = post(drills, "found", "follow", &home.url("/redirect")).await;
    assert_eq!(results, json!(["200", home.url("/elsewhere"), "true", ""]));
    let visit = home.visits("/elsewhere").remove(0);
    assert_eq!((&*visit.method, &*visit.body), ("GET", &b""[..]));
    assert_mentions(&visit.headers.join("\n"), &["open-sesame"]);

    let target = other.url("/echo");
    let url = home.url(&format!("/moved?{target}"));
    let results = post(drills, "moved", "follow", &url).await;
    assert_eq!(results, json!(["201", target, "true", "sent"]));
    let headers = other.visits("/echo")[0].headers.join("\n");
    assert_mentions(&headers, &["x-drill: sent"]);
    assert!(!headers.contains("open-sesame"), "{headers}");
}

async fn a_redirect_is_refused_by_the_grants_or_by_its_mode(drills: &DrillBed) {
    let web = Web::start().await;
    let origin = format!("http://localhost:{}", web.port);
    let text = format!("follow {}", web.url(&format!("/moved?{origin}/elsewhere")));
    let refused = drills.run_until("far", "post", &text, "NotGranted").await;
    assert_mentions(refused.message("Ready"), &[&origin, "grants.http"]);

    let url = web.url("/redirect");
    let results = post(drills, "manual", "manual", &url).await;
    assert_eq!(results, json!(["302", url, "false", ""]));
    drills
        .run_until("error", "post", &format!("error {url}"), "InvalidRedirect")
        .await;
    assert!(web.visits("/elsewhere").is_empty());
}

async fn an_error_inside_the_sdk_shows_the_authors_line(drills: &DrillBed) {
    let source = tools::source("tests/plugins/drill/typescript/libraries.ts");
    let source = std::fs::read_to_string(source).unwrap();
    let line = source.lines().position(|it| it.contains("(NaN)")).unwrap() + 1;
    let api = &drills.bed.api;
    api.create(DRILL, "misuse", json!({"spec": {"action": "misuse"}}))
        .await;
    let trapped = api.wait_reason(DRILL, "misuse", "PluginTrapped").await;
    let place = format!("libraries.ts:{line}");
    assert_mentions(trapped.message("Ready"), &["RangeError", &place]);
}
