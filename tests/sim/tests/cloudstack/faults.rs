//! Calls that are made to go wrong, and the log of them.

use std::time::{Duration, Instant};

use crate::client::*;

const CREATE: &str = "createAffinityGroup";

fn group(name: &str) -> Value {
    json!({"name": name, "type": "host affinity"})
}

#[tokio::test]
async fn a_failed_call_has_acted_only_if_its_effect_says_so() {
    for (effect, code, made) in [
        (Effect::Throttle, 429, 0),
        (Effect::Fail(503), 503, 0),
        (Effect::FailAfter(530), 530, 1),
        (Effect::LoseReply, 0, 1),
    ] {
        let sim = Sim::start().await;
        let fault = sim.inject(Calls::changing(), effect);
        assert_refused(sim.client("alice").call(CREATE, group("a")).await, code, "");
        assert_eq!(
            (fault.hits(), sim.cloud().groups.len()),
            (1, made),
            "{effect:?}"
        );
        match &sim.changes()[0].outcome {
            Outcome::Refused { status, .. } => assert_eq!(*status, code),
            other => assert_eq!((other, code), (&Outcome::ReplyLost, 0)),
        }
    }
}

#[tokio::test]
async fn a_failed_job_is_undone_only_if_its_effect_says_so() {
    for (effect, made) in [(Effect::FailJob(534), 0), (Effect::FailJobAfter(534), 1)] {
        let sim = Sim::start().await;
        let alice = sim.client("alice");
        let fault = sim.inject(Calls::all().once(), effect);
        assert_refused(alice.call(CREATE, json!({})).await, 431, "missing");
        assert_refused(alice.job(CREATE, group("a")).await, 534, "");
        assert_eq!(
            (fault.hits(), sim.cloud().groups.len()),
            (1, made),
            "{effect:?}"
        );
    }
}

#[tokio::test]
async fn a_held_call_is_answered_when_its_fault_is_lifted() {
    for (effect, made) in [(Effect::HoldRequest, 0), (Effect::HoldReply, 1)] {
        let sim = Sim::start().await;
        let alice = sim.client("alice");
        let hold = sim.inject(Calls::to(CREATE), effect);
        let call = tokio::spawn(async move { alice.call(CREATE, group("a")).await });
        hold.wait_hits(1).await;
        assert_eq!(
            (sim.cloud().groups.len(), &sim.calls()[0].outcome),
            (made, &Outcome::Pending)
        );
        hold.lift();
        call.await.unwrap().unwrap();
        assert_eq!(
            (sim.cloud().groups.len(), &sim.calls()[0].outcome),
            (1, &Outcome::Done)
        );
    }
}

#[tokio::test]
async fn a_held_request_acts_even_if_its_connection_has_closed() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let hold = sim.inject(Calls::all(), Effect::HoldRequest);
    let call = tokio::spawn(async move { alice.call(CREATE, group("a")).await });
    hold.wait_hits(1).await;
    sim.stop().await;
    assert_refused(call.await.unwrap(), 0, "no reply");

    let mut finished = sim.follow();
    hold.lift();
    assert_eq!(
        finished.recv().await.unwrap().caller.as_deref(),
        Some("alice")
    );
    assert_refused(
        sim.client("alice").get("listZones", json!({})).await,
        0,
        "no reply",
    );
    sim.resume().await.unwrap();
    assert_eq!(
        sim.client("alice")
            .names("listAffinityGroups", json!({}))
            .await,
        ["a"]
    );
}

#[tokio::test]
async fn a_delayed_call_takes_that_long() {
    let sim = Sim::start().await;
    let delay = Duration::from_millis(100);
    let start = Instant::now();
    let _fault = sim.inject(Calls::all(), Effect::Delay(delay));
    assert_eq!(
        sim.client("alice").names("listZones", json!({})).await,
        ZONES
    );
    assert!(start.elapsed() >= delay);
}

#[tokio::test]
async fn a_fault_takes_only_the_calls_that_were_chosen() {
    let sim = Sim::start().await;
    let calls = Calls::to("listZones").with("name", "x").after(1).times(2);
    let alice = sim.client("alice");
    let _fault = sim.inject(calls, Effect::Throttle);
    for (command, name, throttled) in [
        ("listZones", "x", false),
        ("listZones", "x", true),
        ("listZones", "y", false),
        ("listVPCs", "x", false),
        ("listZones", "x", true),
        ("listZones", "x", false),
    ] {
        assert_eq!(
            alice.get(command, json!({"name": name})).await.is_err(),
            throttled
        );
    }
    assert_eq!(sim.calls_to("listZones").len(), 5);
}

#[tokio::test]
#[should_panic(expected = "no such command")]
async fn a_fault_on_a_misspelt_command_is_refused() {
    let _fault = Sim::start()
        .await
        .inject(Calls::to("listZone"), Effect::Throttle);
}
