//! Durable operations, state, locks and shared fetches. The host decides by the same code.

use capwasm_sdk::http::{Request, Response};
use capwasm_sdk::operation::{self, Job, State};
use capwasm_sdk::shared::{self, Lease};
use capwasm_sdk::testing::Fault;
use capwasm_sdk::{Error, Gone, pass, ready, secs};

use super::*;

const OPERATION: &str = "capwasm.cluster.x-k8s.io/operation";

type Step = fn() -> Result<Progress>;

#[derive(Deserialize, Serialize)]
struct Vm {}

thread_local! {
    static STEP: RefCell<Option<Step>> = const { RefCell::new(None) };
    static ANSWERS: RefCell<Vec<Result<u16, Fault>>> = const { RefCell::new(Vec::new()) };
}

impl Controller for Vm {
    fn reconcile(_: &mut Subject<Self>) -> Result<Progress> {
        STEP.take().unwrap()()
    }

    fn delete(vm: &mut Subject<Self>) -> Result<Progress<Gone>> {
        Self::reconcile(vm)?.and_then(|()| Ok(Done(Gone)))
    }
}

struct World(FakeHost);

impl World {
    fn new() -> Self {
        let plugin = |(): ()| {
            let vms = ControllerSpec::for_kind::<Vm>(Widget::KIND).customary_finalizer();
            let permissions = Permissions::new().http("https://a.test");
            Ok(Plugin::new("vms", "1")
                .controller(vms)
                .permissions(permissions))
        };
        let mut host = FakeHost::new(plugin, json!({})).unwrap();
        host.serve(|_| {
            let status = ANSWERS.with_borrow_mut(|answers| answers.remove(0))?;
            Ok(Response::new(status, "job-1"))
        });
        host.management()
            .insert(widget("default", "subject", json!({})));
        Self(host)
    }

    /// Runs a pass whose requests get these answers, and must use them all.
    fn pass(&mut self, answers: &[Result<u16, Fault>], step: Step) -> Report {
        ANSWERS.set(answers.to_vec());
        STEP.set(Some(step));
        let report = self.0.reconcile("Widget", SUBJECT);
        assert!(ANSWERS.take().is_empty(), "{report:?}");
        report
    }

    fn stored(&mut self) -> Value {
        let text = self.0.management().get("Widget", SUBJECT)["metadata"]["annotations"][OPERATION]
            .as_str();
        text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
    }
}

fn send(method: &str) -> Result<String> {
    let response = Request::new(method, "https://a.test").send()?;
    Ok(response.error_for_status()?.text())
}

fn create() -> Result<Progress> {
    operation::start("create", || send("POST"))
}

fn done() -> Result<Progress> {
    Ok(Done(()))
}

#[test]
fn a_job_is_polled_less_often_as_it_ages_and_forgotten_once_it_has_succeeded() {
    let mut w = World::new();
    let started = w.pass(&[Ok(202)], create);
    assert_eq!(
        (started.reason(), started.requeue_after),
        (Some("WaitingForJob"), Some(secs(1)))
    );
    let intent = &started.writes[1].body["metadata"]["annotations"][OPERATION];
    assert!(intent.as_str().unwrap().contains("unanswered"), "{intent}");
    assert_eq!(w.stored()["job"], "job-1");

    w.0.advance(secs(3600));
    let running = w.pass(&[], || {
        operation::follow(|_| Ok(Job::Running))?.and_then(|_| done())
    });
    assert_eq!(
        (running.requeue_after, running.writes.len()),
        (Some(secs(10)), 0)
    );
    let other = w.pass(&[], || operation::start("another", || send("POST")));
    assert_eq!(other.reason(), Some("WaitingForJob"));

    w.pass(&[], || {
        let last = ready!(operation::follow(|_| Ok(Job::Succeeded))?);
        assert_eq!(last.unwrap().state, State::Succeeded);
        Ok(capwasm_sdk::wait("Booting"))
    });
    assert_eq!(w.stored(), Value::Null);
}

#[test]
fn only_a_request_that_may_have_acted_is_held_back() {
    let lost = Err(Fault::ReplyLost);
    let look_then_create: Step =
        || operation::start("create", || send("GET").and_then(|_| send("POST")));
    let retry: Step = || operation::start("create", || send("POST").or_else(|_| send("POST")));
    let two_changes: Step =
        || operation::start("create", || send("POST").and_then(|_| send("POST")));
    let unreadable: Step = || {
        operation::start("create", || {
            send("GET").and(Err(Error::new("Unreadable", "")))
        })
    };
    for (answers, step, is_held) in [
        (&[Ok(400)][..], create as Step, false),
        (&[Ok(429)], create, false),
        (&[Err(Fault::Unreachable)], create, false),
        (&[Ok(200), Ok(409)], look_then_create, false),
        (&[Ok(408)], create, true),
        (&[Ok(503)], create, true),
        (&[lost], create, true),
        (&[lost, Ok(409)], retry, true),
        (&[Ok(200), Ok(400)], two_changes, true),
        (&[Ok(200)], unreadable, true),
    ] {
        let mut w = World::new();
        w.pass(answers, step);
        if is_held {
            w.0.advance(secs(119));
            assert_eq!(
                w.pass(&[], create).reason(),
                Some("UnknownOutcome"),
                "{answers:?}"
            );
            w.0.advance(secs(1));
        }
        assert_eq!(w.pass(&[Ok(202)], create).reason(), Some("WaitingForJob"));
    }
}

#[test]
fn the_hold_counts_from_when_the_request_failed() {
    let mut w = World::new();
    w.pass(&[Err(Fault::ReplyLost)], create);
    let mut slow = w.stored();
    assert_eq!(slow["failedMs"], slow["startedMs"]);
    slow["startedMs"] = 0.into();
    let patch = json!({"metadata": {"annotations": {OPERATION: slow.to_string()}}});
    w.0.management().patch("Widget", SUBJECT, patch);
    assert_eq!(w.pass(&[], create).reason(), Some("UnknownOutcome"));
}

#[test]
fn nothing_is_sent_if_the_intent_cannot_be_stored() {
    let mut w = World::new();
    w.pass(&[], done);
    w.0.management()
        .fail_next(Verb::Patch, "Widget", Fault::Unreachable);
    assert_eq!(w.pass(&[], create).reason(), Some("SaveFailed"));
    assert_eq!(w.stored(), Value::Null);
}

#[test]
fn a_repeatable_operation_is_neither_stored_first_nor_held_back() {
    let mut w = World::new();
    w.pass(&[], done);
    let destroy: Step = || operation::start_repeatable("destroy", || send("POST"));
    assert_eq!(w.pass(&[Err(Fault::ReplyLost)], destroy).writes, []);
    assert_eq!(w.pass(&[Ok(202)], destroy).writes.len(), 1);
}

#[test]
fn a_failed_job_shows_until_its_hold_is_over_and_holds_back_no_other_operation() {
    let mut w = World::new();
    w.pass(&[Ok(202)], create);
    w.0.advance(secs(600));
    let step: Step = || {
        ready!(operation::follow(|_| Ok(Job::Failed(Error::new(
            "NoRoom",
            "the disk is full"
        ))))?);
        create()
    };
    for left in [120, 60] {
        let failed = w.pass(&[], step);
        assert_eq!(failed.reason(), Some("NoRoom"));
        assert_eq!(failed.message(), "cannot create: the disk is full");
        assert_eq!(failed.requeue_after, Some(secs(left)));
        assert_eq!(
            w.pass(&[], || operation::check("other")?.and_then(|()| create()))
                .reason(),
            Some("NoRoom")
        );
        w.0.advance(secs(60));
    }
    assert_eq!(w.pass(&[Ok(202)], step).reason(), Some("WaitingForJob"));
}

#[test]
fn a_deletion_waits_for_a_creation_that_may_yet_take_effect() {
    for answer in [Err(Fault::ReplyLost), Ok(202)] {
        let mut w = World::new();
        w.pass(&[answer], create);
        w.0.management().delete("Widget", SUBJECT);
        assert!(matches!(
            w.pass(&[], done).outcome,
            Outcome::Wait { delay: Some(_), .. }
        ));
        w.0.advance(secs(120));
        w.pass(&[], done);
        assert_eq!(w.0.management().keys("Widget"), [""; 0]);
    }
}

#[test]
fn a_damaged_record_is_named_and_can_be_replaced() {
    let mut w = World::new();
    let damage = json!({"metadata": {"annotations": {OPERATION: "{"}}});
    w.0.management().patch("Widget", SUBJECT, damage);
    assert!(w.pass(&[], create).message().contains(OPERATION));
    w.pass(&[], || operation::forget().map(Done));
    assert_eq!(w.stored(), Value::Null);
}

#[test]
fn state_outlasts_the_status_and_has_a_limit() {
    let mut w = World::new();
    w.pass(&[], || {
        pass::set_state(&json!({"node": "a", "unset": null})).map(Done)
    });
    let status = &w.0.management().get("Widget", SUBJECT)["status"];
    assert_eq!(status["providerState"], json!({"node": "a"}));
    w.0.management()
        .patch("Widget", SUBJECT, json!({"status": null}));
    let refused = w.pass(&[], || {
        assert_eq!(pass::state::<Value>()?, json!({"node": "a"}));
        pass::set_state(&json!({"node": "a".repeat(16 * 1024)})).map(Done)
    });
    assert_eq!(refused.message(), "the state is past 16384 bytes");
}

#[test]
fn a_lock_is_waited_for_and_ends_with_its_pass() {
    let mut w = World::new();
    let step: Step = || {
        Lease::acquire("placing")?.and_then(|lock| {
            lock.keep();
            done()
        })
    };
    w.0.set_locked("placing", true);
    assert_eq!(w.pass(&[], step).reason(), Some("WaitingForLock"));
    w.0.set_locked("placing", false);
    for _ in 0..2 {
        assert_eq!(w.pass(&[], step).reason(), None);
    }
}

#[test]
fn a_fetch_is_shared_for_its_lifetime_and_a_failure_for_ten_seconds() {
    let mut w = World::new();
    let step: Step = || shared::fetch("list", secs(60), || send("GET"))?.and_then(|_| done());
    for (answer, reason, lifetime) in [
        (503, Some("HTTPError"), 10),
        (200, None, 60),
        (200, None, 60),
    ] {
        assert_eq!(w.pass(&[Ok(answer)], step).reason(), reason);
        w.0.advance(secs(lifetime - 1));
        assert_eq!(w.pass(&[], step).reason(), reason);
        w.0.advance(secs(1));
    }
}
