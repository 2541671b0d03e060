//! Who may read the metrics.

use capwasm_testbed::tools;

use super::*;

const TOKEN_REVIEW: Kind = Kind::global("authentication.k8s.io/v1", "TokenReview", "tokenreviews");

async fn token(bed: &Bed, account: &str) -> String {
    bed.api.create(SERVICE_ACCOUNT, account, json!({})).await;
    bed.token_of(bed.api.namespace(), account).await.unwrap()
}

#[tokio::test]
async fn metrics_are_for_tokens_that_rbac_allows() {
    let bed = lease_real().await;
    let role = std::fs::read_to_string(tools::source("deploy/monitoring/rbac.yaml")).unwrap();
    bed.apply_yaml(&role).await;
    let scraper = token(&bed, "scraper").await;
    let other = token(&bed, "other").await;
    let account =
        json!({"kind": "ServiceAccount", "name": "scraper", "namespace": bed.api.namespace()});
    let role = json!({"apiGroup": CLUSTER_ROLE.group(), "kind": "ClusterRole", "name": "capwasm-metrics-reader"});
    let binding = json!({"roleRef": role, "subjects": [account]});
    bed.api
        .create(CLUSTER_ROLE_BINDING, "scraper", binding)
        .await;
    let proxy = bed.proxy();
    let command = bed.host().via(&proxy).arg(DIAGNOSTICS);
    let host = command.arg("--insecure-diagnostics=false").start().await;
    let diagnostics = host.endpoint("diagnostics").await;
    assert!(diagnostics.url.starts_with("https://"));

    for (token, wanted) in [(None, 401), (Some("made-up"), 401), (Some(&*other), 403)] {
        let (status, body) = diagnostics.get("/metrics", token).await;
        assert_eq!(status, wanted, "{body}");
    }
    let body = diagnostics
        .wait_status("/metrics", Some(&scraper), 200)
        .await;
    assert_mentions(&body, &["# TYPE process_cpu_seconds_total counter"]);
    assert_eq!(diagnostics.get("/other", Some(&scraper)).await.0, 403);

    // While reviews fail, a verdict that is remembered holds, and nobody new gets in.
    let outage = proxy.inject(Calls::to(TOKEN_REVIEW), Effect::Fail(503));
    assert_eq!(diagnostics.get("/metrics", Some(&scraper)).await.0, 200);
    assert_eq!(diagnostics.get("/metrics", Some("new")).await.0, 503);
    assert_eq!(outage.hits(), 1);
    assert!(!host.log().contains(&scraper));
}
