//! Each effect does what it says.

use std::time::Duration;

use crate::client::*;

#[tokio::test]
async fn a_fault_decides_whether_a_call_acts_and_what_it_answers() {
    for (effect, line, cores) in [
        (Effect::Delay(Duration::from_millis(1)), "200 OK", "4"),
        (Effect::Fail(595), "595 No route to host", "2"),
        (Effect::FailAfter(596), "596 Connection timed out", "4"),
        (Effect::LoseRequest, "", "2"),
        (Effect::LoseReply, "", "4"),
    ] {
        let sim = Sim::with_vm().await;
        let fault = sim.inject(Calls::changing().with("vm", "web"), effect);
        assert_eq!(
            sim.call(&format!("PUT {VM}/config"), "cores=4").await.line,
            line
        );
        assert_eq!(
            (sim.guest(200).get("cores"), fault.hits()),
            (Some(cores), 1),
            "{effect:?}"
        );
        assert_eq!(
            sim.changes()[0].outcome == Outcome::ReplyLost,
            line.is_empty()
        );
    }
}

#[tokio::test]
async fn a_held_call_is_answered_when_its_fault_is_lifted() {
    for (effect, cores) in [(Effect::HoldRequest, "2"), (Effect::HoldReply, "4")] {
        let sim = Sim::with_vm().await;
        let fault = sim.inject(Calls::all(), effect);
        let route = format!("PUT {VM}/config");
        let (reply, ()) = tokio::join!(sim.call(&route, "cores=4"), async {
            fault.wait_hits(1).await;
            assert_eq!(sim.guest(200).get("cores"), Some(cores));
            assert_eq!(sim.calls()[0].outcome, Outcome::Pending);
            fault.lift();
        });
        assert_eq!(
            (&*reply.line, sim.guest(200).get("cores")),
            ("200 OK", Some("4"))
        );
    }
}

#[tokio::test]
async fn a_task_that_warns_or_expires_does_its_work() {
    let sim = Sim::start().await;
    let _warning = sim.inject(Calls::to("clone").once(), Effect::WarnTask);
    let expiry = sim.inject(Calls::to("clone").once(), Effect::ExpireTask);
    let warned = sim.call(CLONE, "newid=200&name=a").await;
    assert_eq!(sim.finish(&warned).await, "WARNINGS: 1");
    let expired = sim.call(CLONE, "newid=201&name=b").await;
    assert_eq!(sim.task_status(&expired).await.blames(), "upid");
    expiry.wait_hits(1).await;
    assert_eq!(
        (sim.guest(200).name(), sim.guest(201).name()),
        (Some("a"), Some("b"))
    );
    sim.forget_tasks();
    assert_eq!(sim.task_status(&warned).await.blames(), "upid");
}
