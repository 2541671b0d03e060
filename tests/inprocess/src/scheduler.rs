//! Decides which pass runs next, moves the virtual clock, and keeps what each pass reported.
//!
//! As on the real host, an object gets a pass when it is new, when something that its last pass
//! read has changed, and when a delay that the pass asked for is over. The clock moves only when
//! no pass is due. The simulators finish their jobs and tasks at that point.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use capwasm_sdk::testing::{Event, Outcome, Report};
use capwasm_sim::Fault;
use serde_json::json;

use crate::api::key;
use crate::{Bed, Kind, Object, PAUSED, mentions};

/// The delay after a failed pass. The real host's backoff starts at about this, and grows.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A wait gives up after this much virtual time, which is longer than any plugin's delays.
const WAIT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// A wait also gives up after this many steps, in case passes keep triggering each other.
const MAX_STEPS: usize = 20_000;

/// A pass that has run.
pub struct Pass {
    pub kind: Kind,
    pub name: String,
    pub report: Report,
}

impl Pass {
    /// Returns `reason: message` of a pass that waited or failed, which the real host would
    /// report in the `Ready` condition.
    pub fn summary(&self) -> String {
        let reason = self.report.reason().unwrap_or("Done");
        format!("{reason}: {}", self.report.message())
    }
}

pub(crate) struct Scheduler {
    controlled: Vec<Kind>,
    /// A controller of the test's own, which returns whether it has changed anything.
    extra_controller: Option<fn(&Bed) -> bool>,
    elapsed: Duration,
    queue: VecDeque<(Kind, String)>,
    latest_by_uid: BTreeMap<String, Latest>,
    history: Vec<Rc<Pass>>,
}

struct Latest {
    pass: Rc<Pass>,
    next_at: Option<Duration>,
}

impl Scheduler {
    pub fn new(controlled: &[Kind]) -> Self {
        Self {
            controlled: controlled.to_vec(),
            extra_controller: None,
            elapsed: Duration::ZERO,
            queue: VecDeque::new(),
            latest_by_uid: BTreeMap::new(),
            history: Vec::new(),
        }
    }

    pub fn controlled_kind(&self, name: &str) -> Kind {
        let found = self.controlled.iter().find(|kind| kind.kind == name);
        *found.unwrap_or_else(|| panic!("the plugin has no controller for {name}"))
    }
}

impl Bed {
    /// Runs `controller` between passes. It returns whether it has changed anything.
    pub fn set_extra_controller(&self, controller: fn(&Bed) -> bool) {
        self.scheduler.borrow_mut().extra_controller = Some(controller);
    }

    /// Returns how far the virtual clock has moved.
    pub fn elapsed(&self) -> Duration {
        self.scheduler.borrow().elapsed
    }

    /// Runs passes until `probe` finds something, which it is asked after every step.
    ///
    /// Panics, with the latest outcome for each object, if that does not happen in time.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, probe: impl Fn() -> Option<T>) -> T {
        let deadline = self.elapsed() + WAIT_TIMEOUT;
        for _ in 0..MAX_STEPS {
            if let Some(found) = probe() {
                return found;
            }
            if self.elapsed() >= deadline {
                break;
            }
            if !self.step() {
                self.advance(deadline);
            }
        }
        let scheduler = self.scheduler.borrow();
        let passes = scheduler.latest_by_uid.values().map(|latest| &latest.pass);
        let lines =
            passes.map(|pass| format!("{} {}: {}", pass.kind.kind, pass.name, pass.summary()));
        panic!(
            "gave up waiting for {what}\n{}",
            Vec::from_iter(lines).join("\n")
        );
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, check: impl Fn() -> bool) {
        self.wait_for(what, || check().then_some(()));
    }

    /// Waits until a fault has affected this many calls.
    #[track_caller]
    pub fn wait_hits(&self, fault: &Fault, count: usize) {
        self.wait_until(&format!("{count} hits of a fault"), || {
            fault.hits() >= count
        });
    }

    /// Waits for this many more passes over an object.
    #[track_caller]
    pub fn wait_passes(&self, kind: Kind, name: &str, more: usize) {
        let wanted = self.passes_of(kind, name).len() + more;
        let what = format!("{more} passes over {} {name}", kind.kind);
        self.wait_until(&what, || self.passes_of(kind, name).len() >= wanted);
    }

    /// Waits until the latest pass over an object has all these words in its summary.
    #[track_caller]
    pub fn wait_outcome(&self, kind: Kind, name: &str, words: &[&str]) -> Rc<Pass> {
        self.wait_for(&format!("{} {name} to report {words:?}", kind.kind), || {
            let latest = self.passes_of(kind, name).pop();
            latest.filter(|pass| mentions(&pass.summary(), words))
        })
    }

    /// Waits until the plugin has recorded an event about an object, whose
    /// `type/reason: message` has all these words. Returns its message.
    #[track_caller]
    pub fn wait_event(&self, kind: Kind, name: &str, words: &[&str]) -> String {
        self.wait_for(&format!("an event with {words:?} on {name}"), || {
            let mut events = self.events(kind, name).into_iter();
            let line = |it: &Event| format!("{:?}/{}: {}", it.type_, it.reason, it.message);
            Some(events.find(|event| mentions(&line(event), words))?.message)
        })
    }

    /// Runs every pass that is due without moving the clock, and then one more over an object.
    #[track_caller]
    pub fn run_pass(&self, kind: Kind, name: &str) {
        let settled = (0..MAX_STEPS).any(|_| !self.step());
        assert!(settled, "the passes keep triggering each other");
        self.reconcile(&self.get(kind, name));
    }

    /// Returns every pass so far, oldest first.
    pub fn passes(&self) -> Vec<Rc<Pass>> {
        self.scheduler.borrow().history.clone()
    }

    pub fn passes_of(&self, kind: Kind, name: &str) -> Vec<Rc<Pass>> {
        let scheduler = self.scheduler.borrow();
        let passes = scheduler.history.iter();
        passes
            .filter(|pass| pass.kind == kind && pass.name == name)
            .cloned()
            .collect()
    }

    /// Returns the events that the plugin has recorded about an object.
    pub fn events(&self, kind: Kind, name: &str) -> Vec<Event> {
        let key = key(name);
        let scheduler = self.scheduler.borrow();
        let events = scheduler
            .history
            .iter()
            .flat_map(|pass| &pass.report.events);
        events
            .filter(|event| event.kind == kind.kind && event.key == key)
            .cloned()
            .collect()
    }

    /// Runs one pass or one round of the other controllers. Returns false if nothing is due.
    fn step(&self) -> bool {
        let next = self.scheduler.borrow_mut().queue.pop_front();
        if let Some((kind, name)) = next {
            if let Some(object) = self.find(kind, &name).filter(|it| self.is_due(it)) {
                self.reconcile(&object);
            }
            return true;
        }
        let extra_controller = self.scheduler.borrow().extra_controller;
        if self.reconcile_owners() || extra_controller.is_some_and(|run| run(self)) {
            return true;
        }
        let mut due = self.active_objects();
        due.retain(|object| self.is_due(object));
        let queue = due.iter().map(|object| (object.kind, object.name().into()));
        self.scheduler.borrow_mut().queue = queue.collect();
        !due.is_empty()
    }

    /// Returns the objects that the plugin controls and that are not paused.
    fn active_objects(&self) -> Vec<Object> {
        let kinds = self.scheduler.borrow().controlled.clone();
        let objects = kinds.into_iter().flat_map(|kind| self.list(kind));
        objects
            .filter(|object| object.annotation(PAUSED).is_none())
            .collect()
    }

    fn is_due(&self, object: &Object) -> bool {
        let scheduler = self.scheduler.borrow();
        let latest = scheduler.latest_by_uid.get(object.uid());
        object.annotation(PAUSED).is_none()
            && latest.is_none_or(|latest| {
                latest.next_at.is_some_and(|time| time <= scheduler.elapsed)
                    || self.host.borrow().wakes(&latest.pass.report)
            })
    }

    fn reconcile(&self, object: &Object) {
        // The fake host stores failure domains as v1beta2's list, which a plugin with v1beta1's map
        // cannot decode. No plugin uses what is stored, and each pass publishes them again.
        if object["status"]["failureDomains"].is_array() {
            self.patch_status(object.kind, object.name(), json!({"failureDomains": null}));
        }
        let report = self
            .host
            .borrow_mut()
            .reconcile(object.kind.kind, &key(object.name()));
        self.kinds
            .borrow_mut()
            .extend(report.writes.iter().map(|write| write.kind.clone()));
        let outcome_delay = match report.outcome {
            Outcome::Wait { delay, .. } => delay,
            Outcome::Failure { retry: true, .. } => Some(RETRY_DELAY),
            _ => None,
        };
        let delay = outcome_delay.into_iter().chain(report.requeue_after).min();

        let pass = Rc::new(Pass {
            kind: object.kind,
            name: object.name().into(),
            report,
        });
        let mut scheduler = self.scheduler.borrow_mut();
        let next_at = delay.map(|delay| scheduler.elapsed + delay);
        scheduler.history.push(Rc::clone(&pass));
        scheduler
            .latest_by_uid
            .insert(object.uid().into(), Latest { pass, next_at });
    }

    /// Lets the simulators work, and moves the clock to the next pass or else to `limit`.
    fn advance(&self, limit: Duration) {
        self.transport.run_background_work();
        let objects = self.active_objects();
        let mut scheduler = self.scheduler.borrow_mut();
        let next_at = |object: &Object| scheduler.latest_by_uid.get(object.uid())?.next_at;
        let next = objects
            .iter()
            .filter_map(next_at)
            .fold(limit, Duration::min);
        self.host.borrow_mut().advance(next - scheduler.elapsed);
        scheduler.elapsed = next;
    }
}
