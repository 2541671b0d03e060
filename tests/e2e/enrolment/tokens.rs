//! Issuing a token that the API server accepts, and validating a BootstrapKubeconfig.

use base64::prelude::*;
use jiff::Timestamp;

use super::world::*;

scenarios!(
    one_token_is_issued_and_allows_nothing_but_signing_requests,
    crashes_and_lost_replies_leave_one_working_token_each,
    admission_demands_an_https_address_and_a_certificate,
);

async fn one_token_is_issued_and_allows_nothing_but_signing_requests(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = Timestamp::now().as_second();
    let holder = w.new_holder("rack").await;

    let [token] = &w.tokens().await[..] else {
        panic!("there is not exactly one token");
    };
    let expiration: Timestamp = token.decoded("expiration").parse().unwrap();
    let issued = expiration.as_second() - 30 * 60;
    assert!((before..=Timestamp::now().as_second()).contains(&issued));

    let review = holder.kubectl(&["auth", "whoami", "-o=json"], "").await;
    let review: Value = serde_json::from_str(&review.unwrap()).unwrap();
    assert_eq!(
        review["status"]["userInfo"],
        json!({
            "username": format!("system:bootstrap:{}", token.decoded("token-id")),
            "groups": ["system:bootstrappers", "system:bootstrappers:byoh", format!("system:bootstrappers:byoh:{}", w.namespace()), "system:authenticated"],
        })
    );
    for resource in ["secrets", "byohosts", "bootstrapkubeconfigs", "csr"] {
        let refusal = holder.kubectl(&["get", resource], "").await.unwrap_err();
        assert!(refusal.contains("Forbidden"), "{refusal}");
    }
    let log_and_events = format!("{}{:?}", w.host.log(), w.list(kinds::EVENT).await);
    assert!(!log_and_events.contains(&token.decoded("token-secret")));

    // Deleting the Secret revokes the token permanently.
    let audit = w.bed.audit();
    w.try_delete(token).await.unwrap();
    w.host.run_pass(BOOTSTRAP_KUBECONFIG, "rack").await;
    assert_eq!(audit.count("create", SECRET), 0);
    assert_eq!(w.wait_kubeconfig("rack").await, holder.kubeconfig);
}

async fn crashes_and_lost_replies_leave_one_working_token_each(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let patches = || Calls::to(BOOTSTRAP_KUBECONFIG).verb("patch");
    let creates = || Calls::to(SECRET).verb("create");
    let cases = [
        ("crash-after-the-annotation", patches(), Effect::HoldReply),
        ("crash-before-the-secret", creates(), Effect::HoldRequest),
        ("crash-after-the-secret", creates(), Effect::HoldReply),
        ("secret-unanswered", creates().times(1), Effect::LoseReply),
        ("saves-unanswered", patches().times(3), Effect::LoseReply),
    ];
    for (earlier, (name, calls, effect)) in cases.into_iter().enumerate() {
        let fault = w.proxy.inject(calls, effect);
        w.create(BOOTSTRAP_KUBECONFIG, name, w.bootstrap_kubeconfig())
            .await;
        fault.wait_hits(1).await;
        if effect != Effect::LoseReply {
            w.host.kill();
            w.proxy.reopen().await;
            drop(fault);
            w.host.restart();
        }
        w.holder_of(name).await;
        assert_eq!(w.tokens().await.len(), earlier + 1, "{name}");
    }
}

async fn admission_demands_an_https_address_and_a_certificate(flavour: Flavour) {
    let bed = Bed::lease(flavour.on_real_server(), &[BYOH]).await;
    let pem = bed.authority();
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let with_spec = |server: &str, authority: &str| json!({"spec": {"apiserver": server, "certificate-authority-data": authority}});
    let url = bed.url();
    let authority = encoded(&pem);
    let attempt = async |body: Value| {
        let created = bed.api.try_create(BOOTSTRAP_KUBECONFIG, "try", body).await;
        bed.api.delete(BOOTSTRAP_KUBECONFIG, "try").await;
        created.map(drop).map_err(|error| error.message)
    };

    // An earlier test's policy takes a moment to go, as this one's does to come.
    let old = eventually("an object from before the policy", async || {
        let old = with_spec("localhost", &authority);
        let created = bed.api.try_create(BOOTSTRAP_KUBECONFIG, "old", old).await;
        created.map_err(|error| error.message)
    })
    .await;
    let digest = bed.install(&plugin()).await;
    eventually("the policy to be in force", async || {
        let refusal = attempt(json!({})).await.err();
        refusal.ok_or_else(|| "an object without a spec is admitted".into())
    })
    .await;

    for (server, is_valid) in [
        ("https://localhost:6443", true),
        ("https://[::1]:6443/clusters/a", true),
        ("", false),
        ("http://localhost:6443", false),
        ("https://localhost", false),
        ("https://:6443", false),
        ("https://localhost:65536", false),
        ("https://user@localhost:6443", false),
        ("https://localhost:6443\n    proxy-url: x", false),
    ] {
        let refusal = attempt(with_spec(server, &authority)).await.err();
        assert_eq!(refusal.is_none(), is_valid, "{server}: {refusal:?}");
        assert!(refusal.is_none_or(|text| text.contains("must be https://host:port")));
    }
    for (data, is_valid) in [
        (
            format!("{}\n{}\n", &authority[..20], &authority[20..]),
            true,
        ),
        (encoded(&format!("\n{pem}")), true),
        (encoded(&format!("#\n{pem}")), true),
        (String::new(), false),
        (pem.clone(), false),
        (encoded("no certificate"), false),
        (format!("{authority}A"), false),
    ] {
        let refusal = attempt(with_spec(&url, &data)).await.err();
        assert_eq!(refusal.is_none(), is_valid, "{data}: {refusal:?}");
        assert!(refusal.is_none_or(|text| text.contains("must be PEM certificates")));
    }

    // The old object can be labelled but gets no token, and an edit must make it valid.
    let edit = async |patch| bed.api.try_patch(old.kind, "old", patch).await;
    edit(json!({"metadata": {"labels": {"a": "b"}}}))
        .await
        .unwrap();
    edit(with_spec("elsewhere", &authority)).await.unwrap_err();
    let _host = bed.host().start().await;
    bed.wait_running("byoh-enrolment", &digest).await;
    bed.api.wait_event(old.kind, "old", "InvalidSpec").await;
    assert_eq!(bed.api.names(SECRET).await, [""; 0]);
    edit(with_spec(&url, &authority)).await.unwrap();
    let is_issued = |object: &Object| !object.text(KUBECONFIG_DATA).is_empty();
    bed.api.wait(old.kind, "old", is_issued).await;
}
