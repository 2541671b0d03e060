//! A controller's work queue. It decides which subject has the next pass, and when.
//!
//! A subject is queued at most once, and is never handed out while its pass is running.

mod ready;
mod workers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use self::ready::Priority;
use self::ready::{Position, Ready};
use self::workers::Workers;
use super::metrics::ControllerMetrics;
use crate::kube::{Key, Trigger};

const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5 * 60);

/// Changes may cause this many passes of one subject in a row, and then one per [`FLAP_INTERVAL`].
const FLAP_BURST: u32 = 20;
const FLAP_INTERVAL: Duration = Duration::from_millis(500);
/// A pass that asks for a shorter delay than this is under the flap limit, so that it cannot spin.
const MIN_UNLIMITED_DELAY: Duration = Duration::from_millis(50);

/// What a pass asks of the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Next {
    /// The next pass is due after this delay at the latest.
    pub after: Option<Duration>,
    /// The pass failed partway, so its subject's earlier subscriptions still matter.
    pub failed: bool,
    /// The pass is to be repeated with a backoff.
    pub retry: bool,
    /// The subject no longer exists.
    pub gone: bool,
}

impl Next {
    pub const IDLE: Self = Self {
        after: None,
        failed: false,
        retry: false,
        gone: false,
    };
    pub const GONE: Self = Self {
        gone: true,
        ..Self::IDLE
    };
    pub const RETRY: Self = Self {
        failed: true,
        retry: true,
        ..Self::IDLE
    };

    pub fn after(self, after: Option<Duration>) -> Self {
        Self { after, ..self }
    }
}

/// Returns `first`, doubled for each earlier attempt, up to `last`.
pub fn backoff(first: Duration, last: Duration, attempts: u32) -> Duration {
    last.min(first.saturating_mul(2u32.saturating_pow(attempts)))
}

/// Where a subject stands in the queue, in terms for users. The serde names are a released format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum NextPass {
    /// The pass runs, or waits for a slot, the Lease or the outcome of a write.
    Running {
        since: Timestamp,
    },
    Queued {
        since: Timestamp,
    },
    Retry {
        at: Timestamp,
        failures: u32,
    },
    /// The last pass asked for this time.
    Timer {
        at: Timestamp,
    },
    Resync {
        at: Timestamp,
    },
    Idle,
    /// A newer host has reported a state that this release does not know.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    Timed(Instant, Priority),
    Ready(Position),
    /// This holds a priority if the subject was queued again during its pass.
    Running(Option<Priority>),
}

struct Entry {
    state: State,
    /// When the subject became due or, if it is running, when its pass began.
    since: Instant,
    failures: u32,
    /// When the passes that count towards the flap limit would end, at one per [`FLAP_INTERVAL`].
    flap_clock: Instant,
    /// When the last pass asked to run again. From then on, the flap limit neither holds back nor
    /// counts the next pass.
    timer: Option<Instant>,
}

impl Entry {
    /// The earliest time at which the flap limit lets the next pass begin.
    fn not_before(&self) -> Option<Instant> {
        let burst = FLAP_INTERVAL * (FLAP_BURST - 1);
        let allowed = self.flap_clock.checked_sub(burst)?;
        Some(self.timer.map_or(allowed, |timer| timer.min(allowed)))
    }
}

/// The queue's logic, on a clock that the caller supplies.
#[derive(Default)]
struct Schedule {
    entries: HashMap<Key, Entry>,
    ready: Ready,
    timers: BTreeSet<(Instant, Key)>,
    workers: Workers,
    resync: Option<Duration>,
    metrics: Arc<ControllerMetrics>,
}

impl Schedule {
    fn push(&mut self, key: &Key, priority: Priority, now: Instant) {
        let entry = self.entries.entry(key.clone()).or_insert(Entry {
            state: State::Idle,
            since: now,
            failures: 0,
            flap_clock: now,
            timer: None,
        });
        match &mut entry.state {
            State::Running(again) => *again = Some(again.map_or(priority, |set| set.min(priority))),
            State::Ready((set, _)) if *set <= priority => {}
            _ => self.place(key, now, priority, now),
        }
    }

    /// Makes `key` due at `at`, or as soon after as the flap limit allows.
    fn place(&mut self, key: &Key, at: Instant, priority: Priority, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        if let State::Timed(at, _) = entry.state {
            self.timers.remove(&(at, key.clone()));
        }
        let at = at.max(entry.not_before().unwrap_or(at));
        entry.state = match entry.state {
            State::Ready(position) => State::Ready(self.ready.put(key, priority, Some(position))),
            _ if at > now => {
                self.timers.insert((at, key.clone()));
                State::Timed(at, priority)
            }
            _ => {
                entry.since = at;
                self.metrics.adds.inc();
                State::Ready(self.ready.put(key, priority, None))
            }
        };
        self.metrics.depth.set(self.ready.count as i64);
    }

    fn pop(&mut self, concurrency: usize, now: Instant) -> Option<Key> {
        while let Some((at, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned()
            && let State::Timed(_, priority) = self.entries[&key].state
        {
            self.place(&key, at, priority, now);
        }
        self.workers.advance(now);
        if !self.workers.has_room(None, concurrency) {
            return None;
        }
        let has_room = |namespace: &str| self.workers.has_room(Some(namespace), concurrency);
        let key = self.ready.take(has_room)?;
        let entry = self.entries.get_mut(&key)?;
        self.metrics.depth.set(self.ready.count as i64);
        self.metrics.began(now - entry.since);
        entry.state = State::Running(None);
        entry.since = now;
        if entry.timer.is_none_or(|timer| timer > now) {
            entry.flap_clock = entry.flap_clock.max(now) + FLAP_INTERVAL;
        }
        self.workers.begin(&key, now);
        Some(key)
    }

    /// Returns when [`Self::pop`] may find a subject although nothing was pushed or finished.
    fn next_change(&self) -> Option<Instant> {
        let timer = self.timers.first().map(|&(at, _)| at);
        let room = self.workers.next_change().filter(|_| self.ready.count > 0);
        timer.into_iter().chain(room).min()
    }

    fn finish(&mut self, key: &Key, next: Next, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        self.workers.end(key);
        self.metrics.ended(next, now - entry.since);
        if next.retry || next.after.is_some() {
            self.metrics.retries.inc();
        }
        let failures = std::mem::take(&mut entry.failures);
        let mut retry_delay = None;
        if next.retry {
            entry.failures = failures.saturating_add(1);
            retry_delay = Some(backoff(MIN_RETRY_DELAY, MAX_RETRY_DELAY, failures));
        }
        let asked = [next.after, retry_delay].into_iter().flatten();
        let unlimited = asked.clone().filter(|delay| *delay >= MIN_UNLIMITED_DELAY);
        entry.timer = unlimited.min().and_then(|delay| now.checked_add(delay));
        // The jitter keeps objects that were created together from resyncing together.
        let jitter = 1.0 + fastrand::f64() / 10.0;
        let resync = self.resync.map(|period| period.mul_f64(jitter));
        let timers = asked
            .map(|delay| (delay, Priority::Change))
            .chain(resync.map(|delay| (delay, Priority::Routine)));
        let state = std::mem::replace(&mut entry.state, State::Idle);
        match (state, timers.min()) {
            (State::Running(Some(priority)), _) => self.place(key, now, priority, now),
            _ if next.gone => _ = self.entries.remove(key),
            (_, Some((delay, priority))) => self.place(key, now + delay, priority, now),
            (_, None) => {}
        }
    }
}

pub struct Queue {
    schedule: Mutex<Schedule>,
    pushed: Notify,
}

impl Queue {
    /// With `resync`, every subject has a pass at least about that often.
    pub fn new(resync: Option<Duration>, metrics: Arc<ControllerMetrics>) -> Arc<Self> {
        Arc::new(Self {
            schedule: Mutex::new(Schedule {
                resync,
                metrics,
                ..Schedule::default()
            }),
            pushed: Notify::new(),
        })
    }

    pub fn push(&self, key: &Key, priority: Priority) {
        self.schedule.lock().push(key, priority, Instant::now());
        self.pushed.notify_one();
    }

    /// Says when the subject's next pass is due. Returns `None` for a subject that was never queued.
    pub fn next_pass(&self, key: &Key) -> Option<NextPass> {
        let schedule = self.schedule.lock();
        let now = Instant::now();
        let time = Timestamp::now();
        let entry = schedule.entries.get(key)?;
        let failures = entry.failures;
        let since = time - now.saturating_duration_since(entry.since);
        Some(match entry.state {
            State::Idle => NextPass::Idle,
            State::Ready(..) => NextPass::Queued { since },
            State::Running(_) => NextPass::Running { since },
            State::Timed(due, priority) => {
                let at = time + due.saturating_duration_since(now);
                match priority {
                    Priority::Routine => NextPass::Resync { at },
                    Priority::Change if failures > 0 => NextPass::Retry { at, failures },
                    Priority::Change => NextPass::Timer { at },
                }
            }
        })
    }

    pub fn trigger(self: &Arc<Self>, key: &Key) -> Trigger {
        let queue = Arc::clone(self);
        let key = key.clone();
        Trigger::new(move || queue.push(&key, Priority::Change))
    }

    /// Waits for the next subject, which stays out of the queue until [`Self::finish`]. There must
    /// be only one caller, who calls this again after each `finish`. Cancelling loses nothing.
    pub async fn pop(&self, concurrency: impl Fn() -> usize) -> Key {
        loop {
            let concurrency = concurrency();
            let next_change = {
                let mut schedule = self.schedule.lock();
                if let Some(key) = schedule.pop(concurrency, Instant::now()) {
                    return key;
                }
                schedule.next_change()
            };
            match next_change {
                Some(at) => _ = tokio::time::timeout_at(at.into(), self.pushed.notified()).await,
                None => self.pushed.notified().await,
            }
        }
    }

    pub fn finish(&self, key: &Key, next: Next) {
        self.schedule.lock().finish(key, next, Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Change, Routine};
    use super::*;

    const UNLIMITED: usize = usize::MAX;

    fn key(name: &str) -> Key {
        Key::new("", name)
    }

    fn push_many(schedule: &mut Schedule, namespace: &str, count: usize, now: Instant) {
        for number in 0..count {
            schedule.push(&Key::new(namespace, &number.to_string()), Change, now);
        }
    }

    /// Returns a schedule with that many changed subjects in each namespace, and its time.
    fn schedule_with(counts: &[(&str, usize)]) -> (Schedule, Instant) {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        for &(namespace, count) in counts {
            push_many(&mut schedule, namespace, count, now);
        }
        (schedule, now)
    }

    /// Runs a pass of the next subject that is due, which ends at once with `next`.
    fn run_one(schedule: &mut Schedule, next: Next, now: Instant) -> Option<Key> {
        let key = schedule.pop(1, now)?;
        schedule.finish(&key, next, now);
        Some(key)
    }

    fn drain(schedule: &mut Schedule, now: Instant) -> Vec<String> {
        let keys = start_all(schedule, UNLIMITED, now);
        keys.iter().map(Key::to_string).collect()
    }

    #[test]
    fn changes_go_first_and_each_subject_waits_once() {
        let (mut schedule, now) = schedule_with(&[]);
        for name in ["a", "b"] {
            schedule.push(&key(name), Routine, now);
        }
        for name in ["c", "b"] {
            schedule.push(&key(name), Change, now);
        }
        schedule.push(&key("c"), Routine, now);
        assert_eq!(drain(&mut schedule, now), ["c", "b", "a"]);
    }

    #[test]
    fn routine_work_is_not_starved() {
        let (mut schedule, now) = schedule_with(&[]);
        schedule.push(&key("routine"), Routine, now);
        push_many(&mut schedule, "", 20, now);
        assert_eq!(drain(&mut schedule, now)[7], "routine");
    }

    #[test]
    fn a_change_during_a_pass_waits_for_its_end_even_if_the_subject_was_gone() {
        let (mut schedule, now) = schedule_with(&[]);
        let a = key("a");
        schedule.push(&a, Change, now);
        schedule.pop(UNLIMITED, now);
        schedule.push(&a, Change, now);
        assert_eq!(schedule.pop(UNLIMITED, now), None);
        schedule.finish(&a, Next::GONE, now);
        assert_eq!(drain(&mut schedule, now), ["a"]);
        schedule.finish(&a, Next::GONE, now);
        assert!(schedule.entries.is_empty() && schedule.timers.is_empty());
    }

    #[test]
    fn retries_back_off_until_a_pass_succeeds() {
        let (mut schedule, mut now) = schedule_with(&[]);
        let a = key("a");
        let mut delay_after = |next| {
            schedule.push(&a, Change, now);
            run_one(&mut schedule, next, now).unwrap();
            let delay = schedule.next_change().map(|at| (at - now).as_millis());
            now += MAX_RETRY_DELAY;
            delay
        };
        let delays = [(); 43].map(|()| delay_after(Next::RETRY));
        assert_eq!(delays[..3], [250, 500, 1000].map(Some));
        assert_eq!(delays[42], Some(300_000));
        assert_eq!(delay_after(Next::IDLE), None);
        assert_eq!(delay_after(Next::RETRY), Some(250));
    }

    #[test]
    fn a_flapping_subject_is_slowed_down_but_not_forgotten() {
        let (mut schedule, now) = schedule_with(&[]);
        let a = key("a");
        let passes = (0..100).filter(|_| {
            schedule.push(&a, Change, now);
            run_one(&mut schedule, Next::IDLE, now).is_some()
        });
        assert_eq!(passes.count(), FLAP_BURST as usize);
        assert_eq!(drain(&mut schedule, now + FLAP_INTERVAL), ["a"]);
    }

    /// Counts the passes in ten seconds of a subject that always asks for `delay`. If it
    /// `keeps_changing`, a change arrives during each pass, and another between passes.
    fn passes_in_ten_seconds(delay: Duration, keeps_changing: bool) -> usize {
        let (mut schedule, start) = schedule_with(&[]);
        let a = key("a");
        let next = Next::IDLE.after(Some(delay));
        schedule.push(&a, Change, start);
        let mut passes = 0;
        for now in (0..10_000).map(|millis| start + Duration::from_millis(millis)) {
            let is_running = schedule.pop(UNLIMITED, now).is_some();
            if keeps_changing {
                schedule.push(&a, Change, now);
            }
            if is_running {
                schedule.finish(&a, next, now);
                passes += 1;
            }
        }
        passes
    }

    #[test]
    fn a_requested_delay_is_honoured_even_while_the_subject_flaps() {
        let delay = Duration::from_millis(100);
        assert_eq!(passes_in_ten_seconds(MIN_UNLIMITED_DELAY, false), 200);
        assert_eq!(passes_in_ten_seconds(delay, false), 100);
        // The flap limit allows 39 passes in that time, on top of the timer's.
        assert!((100..=139).contains(&passes_in_ten_seconds(delay, true)));
        assert_eq!(passes_in_ten_seconds(Duration::from_secs(60), true), 39);
    }

    #[test]
    fn a_subject_that_asks_for_a_tiny_delay_is_under_the_flap_limit() {
        for delay in [0, 49].map(Duration::from_millis) {
            assert_eq!(passes_in_ten_seconds(delay, false), 39);
        }
    }

    #[test]
    fn a_settled_subject_is_resynced() {
        let period = Duration::from_secs(600);
        let now = Instant::now();
        let a = key("a");
        let mut schedule = Schedule {
            resync: Some(period),
            ..Schedule::default()
        };
        schedule.push(&a, Change, now);
        run_one(&mut schedule, Next::IDLE, now);
        assert_eq!(schedule.pop(UNLIMITED, now + period / 2), None);
        assert_eq!(drain(&mut schedule, now + period * 2), ["a"]);
    }

    fn start_all(schedule: &mut Schedule, concurrency: usize, now: Instant) -> Vec<Key> {
        std::iter::from_fn(|| schedule.pop(concurrency, now)).collect()
    }

    fn namespaces(keys: &[Key]) -> String {
        keys.iter().map(|key| &*key.namespace).collect()
    }

    #[test]
    fn namespaces_go_round_robin_whatever_their_numbers_and_priorities() {
        let (mut schedule, now) = schedule_with(&[("a", 2000), ("b", 2)]);
        schedule.push(&Key::new("c", "listed"), Routine, now);
        let order = [(); 7].map(|()| run_one(&mut schedule, Next::IDLE, now).unwrap());
        assert_eq!(namespaces(&order), "abcabaa");
    }

    #[test]
    fn a_namespace_gets_every_worker_and_another_still_starts_at_once() {
        let (mut schedule, now) = schedule_with(&[("a", 100)]);
        assert_eq!(start_all(&mut schedule, 10, now).len(), 10);
        push_many(&mut schedule, "b", 100, now);
        assert_eq!(namespaces(&start_all(&mut schedule, 10, now)), "bbbbb");
    }

    #[test]
    fn namespaces_whose_passes_end_come_to_share_the_concurrency_equally() {
        let (mut schedule, now) = schedule_with(&[("a", 100)]);
        let mut running = start_all(&mut schedule, 10, now);
        push_many(&mut schedule, "b", 100, now);
        for _ in 0..50 {
            schedule.finish(&running.remove(0), Next::IDLE, now);
            running.extend(start_all(&mut schedule, 10, now));
        }
        running.sort();
        assert_eq!(namespaces(&running), "aaaaabbbbb");
    }

    #[test]
    fn passes_that_hang_count_against_their_own_namespaces_alone() {
        let (mut schedule, now) = schedule_with(&[("a", 1), ("b", 1), ("c", 1)]);
        assert_eq!(start_all(&mut schedule, 3, now).len(), 3);
        push_many(&mut schedule, "d", 100, now);
        assert_eq!(schedule.pop(3, now), None);

        let later = schedule.next_change().unwrap();
        assert_eq!(later - now, Duration::from_secs(1));
        assert_eq!(namespaces(&start_all(&mut schedule, 3, later)), "ddd");
        assert_eq!(schedule.pop(3, later + MAX_RETRY_DELAY), None);
        assert_eq!(schedule.next_change(), None);
    }

    #[test]
    fn a_concurrency_of_one_is_one_pass_at_a_time_however_long_it_takes() {
        let (mut schedule, now) = schedule_with(&[("a", 2), ("b", 1)]);
        let first = schedule.pop(1, now).unwrap();
        let later = now + MAX_RETRY_DELAY;
        assert_eq!(schedule.pop(1, later), None);
        schedule.finish(&first, Next::IDLE, later);
        assert_eq!(namespaces(&start_all(&mut schedule, 1, later)), "b");
    }
}
