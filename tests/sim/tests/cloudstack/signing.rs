//! Signatures, expiry and transport.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp, tz::Offset};

use crate::client::*;

const UNVERIFIED: &str = "unable to verify user credentials";

fn expiring_in(minutes: i64) -> Value {
    let time = Timestamp::now() + SignedDuration::from_mins(minutes);
    json!({"signatureVersion": 3, "expires": time.strftime("%FT%TZ").to_string()})
}

#[tokio::test]
async fn a_signature_covers_every_parameter() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let signed = alice.signed("listZones", json!({"keyword": "a b*~+é&=", "unknown": "1"}));
    for method in ["GET", "POST"] {
        assert_eq!(alice.send(method, &signed).await, Ok(json!({})));
    }
    for (name, value) in [
        ("keyword", "zone"),
        ("unknown", "2"),
        ("added", ""),
        ("signature", ""),
    ] {
        let mut altered = signed.clone();
        altered.insert(name.into(), value.into());
        assert_refused(alice.send("GET", &altered).await, 401, UNVERIFIED);
    }
}

#[tokio::test]
async fn names_sort_as_sent_and_a_tilde_is_escaped() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let mut params = alice.signed("listZones", json!({"Name": "~"}));
    let rest = format!("apikey={}&command=listzones", alice.keys.api.to_lowercase());
    for (signed, accepted) in [
        (format!("name=%7e&{rest}&response=json"), true),
        (format!("name=~&{rest}&response=json"), false),
        (format!("{rest}&name=%7e&response=json"), false),
    ] {
        params.insert("signature".into(), alice.mac(&signed));
        assert_eq!(
            alice.send("GET", &params).await.is_ok(),
            accepted,
            "{signed}"
        );
    }
}

#[tokio::test]
async fn old_keys_and_disabled_users_are_refused() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let bob = sim.client("bob");
    sim.edit(|cloud| {
        cloud.rotate_keys("alice");
        cloud.set_enabled("bob", false);
    });
    for client in [alice, bob] {
        assert_refused(client.get("listZones", json!({})).await, 401, UNVERIFIED);
    }
    assert!(
        sim.client("alice")
            .get("listZones", json!({}))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn expiry_counts_only_in_signature_version_3() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let in_the_west = |minutes| {
        let time = Timestamp::now() + SignedDuration::from_mins(minutes);
        let local = Offset::constant(-5).to_datetime(time);
        json!({"signatureVersion": 3, "expires": format!("{}-0500", local.strftime("%FT%T"))})
    };
    for (params, accepted) in [
        (expiring_in(600), true),
        (expiring_in(-1), false),
        (in_the_west(5), true),
        (in_the_west(-5), false),
        (
            changed(expiring_in(-1), json!({"signatureVersion": null})),
            true,
        ),
        (json!({"signatureVersion": 3}), false),
        (
            json!({"signatureVersion": 3, "expires": "2999-01-01T00:00:00.5Z"}),
            false,
        ),
    ] {
        assert_eq!(
            alice.get("listZones", params.clone()).await.is_ok(),
            accepted,
            "{params}"
        );
    }
    sim.configure(|options| options.clock_ahead = Duration::from_secs(600));
    assert_refused(
        alice.get("listZones", expiring_in(5)).await,
        401,
        UNVERIFIED,
    );
}

#[tokio::test]
async fn enforcement_wants_changes_by_post_and_a_near_expiry() {
    let sim = Sim::start().await;
    sim.configure(|options| options.enforce_post = true);
    let alice = sim.client("alice");
    assert!(alice.get("listZones", expiring_in(10)).await.is_ok());
    for params in [json!({}), expiring_in(20)] {
        assert_refused(alice.get("listZones", params).await, 401, UNVERIFIED);
    }
    let deploy = sim.small_vm(expiring_in(10));
    assert_refused(
        alice.get("deployVirtualMachine", deploy.clone()).await,
        400,
        "POST",
    );
    assert!(alice.call("deployVirtualMachine", deploy).await.is_ok());
}

#[tokio::test]
async fn a_reply_has_the_form_that_the_request_earns() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let json = json!({});
    for (method, path, command, params, status, start) in [
        (
            "GET",
            "/client/api",
            "listZones",
            &json,
            200,
            r#"{"listzonesresponse":"#,
        ),
        (
            "GET",
            "/client/api",
            "listZones",
            &json!({"response": null}),
            200,
            "<?xml",
        ),
        (
            "GET",
            "/client/api",
            "listzones",
            &json,
            401,
            r#"{"errorresponse":"#,
        ),
        (
            "GET",
            "/client/api",
            "listDomains",
            &json,
            432,
            r#"{"errorresponse":"#,
        ),
        ("GET", "/client", "listZones", &json, 404, "<html>"),
        ("PUT", "/client/api", "listZones", &json, 405, "<html>"),
    ] {
        let params = alice.signed(command, params.clone());
        let reply = alice.exchange(method, path, &params).await.unwrap();
        assert!(reply.0 == status && reply.1.starts_with(start), "{reply:?}");
    }
}
