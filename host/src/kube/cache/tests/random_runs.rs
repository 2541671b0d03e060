//! Random passes, foreign writes, late replies, slow watches and relists, interleaved.
//!
//! Each run checks that no read is older than an acknowledged write, and that once
//! all is quiet, what each subject last saw and did adds up to what is stored.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::server::{Entry, Reply, Server, key};
use crate::kube::cache::Object;
use crate::kube::cache::latest_objects::Fact;
use crate::kube::cache::read_set::ReadSet;
use crate::kube::cache::store::Subscription;
use crate::kube::{Key, Operator, Predicate, Projection, Selection, TriggerFlag, Window};

const SEEDS: u64 = 1000;
const STEPS: usize = 250;
const KEYS: usize = 4;
/// More than one change releases at once, so that the hand-over between them counts.
const SUBJECTS: usize = 8;

/// What a reader cares about: an object's uid, colour and size, and not its noise.
type Belief = BTreeMap<Key, [Value; 3]>;

fn fields_of(object: &Object) -> [Value; 3] {
    let value = object.value();
    [&value["metadata"]["uid"], &value["colour"], &value["size"]].map(Value::clone)
}

fn belief_of<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Belief {
    let entry = |object: &Arc<Object>| (object.key.clone(), fields_of(object));
    objects.into_iter().map(entry).collect()
}

/// A read, with its own idea of which objects match.
#[derive(Clone, Debug)]
enum Question {
    Named(Key),
    Red,
    NotRed,
    FirstRed,
}

impl Question {
    fn random(rng: &mut Rng) -> Self {
        let named = Self::Named(key(rng.usize(..KEYS)));
        rng.choice([named, Self::Red, Self::NotRed, Self::FirstRed])
            .unwrap()
    }

    fn matches(&self, key: &Key, [_, colour, _]: &[Value; 3]) -> bool {
        match self {
            Self::Named(name) => name == key,
            Self::Red | Self::FirstRed => colour == "red",
            Self::NotRed => colour != "red",
        }
    }

    fn narrow(&self, mut all: Belief) -> Belief {
        all.retain(|key, fields| self.matches(key, fields));
        let is_first = matches!(self, Self::FirstRed);
        let limit = if is_first { 1 } else { KEYS };
        all.into_iter().take(limit).collect()
    }

    fn as_read(&self) -> (Selection, Window) {
        let fields = Projection::parse(&["colour", "size"]).unwrap();
        let (operator, window) = match self {
            Self::Named(key) => return (Selection::one(key, fields), Window::default()),
            Self::Red => (Operator::In, Window::default()),
            Self::NotRed => (Operator::NotIn, Window::default()),
            Self::FirstRed => (Operator::In, Window::FIRST),
        };
        let predicate = Predicate::on_field("colour", operator, &[r#""red""#.into()]).unwrap();
        (Selection::matching(predicate, fields), window)
    }
}

#[derive(Default)]
struct Pass {
    reads: ReadSet,
    /// A write in flight, with the fields that it set.
    awaiting: Option<(Reply, Value)>,
}

#[derive(Default)]
struct Subject {
    flag: TriggerFlag,
    subscriptions: Vec<Subscription>,
    pass: Option<Pass>,
    beliefs: Vec<(Question, Belief)>,
}

struct Run {
    rng: Rng,
    server: Server,
    /// The version of the last write to each key that was acknowledged.
    acknowledged: HashMap<Key, u64>,
    /// Answers to live reads that are on their way.
    late: Vec<Fact>,
}

impl Run {
    fn write(&mut self) -> Option<(Reply, Value)> {
        let key = key(self.rng.usize(..KEYS));
        let unique = self.server.log.len();
        let patch = match self.rng.usize(..5) {
            0 => return Some((self.server.delete(&key)?, Value::Null)),
            1 => json!({"size": unique}),
            2 => json!({"noise": unique}),
            _ => json!({"colour": self.rng.choice(["red", "blue"])}),
        };
        Some((self.server.put(&key, patch.clone(), self.rng.bool()), patch))
    }

    fn disturb(&mut self) {
        match self.rng.usize(..12) {
            0..4 => _ = self.write(),
            4..8 => _ = self.server.deliver_event(),
            8 => self
                .late
                .push(self.server.look_up(&key(self.rng.usize(..KEYS)))),
            9 if !self.late.is_empty() => {
                let fact = self.late.swap_remove(self.rng.usize(..self.late.len()));
                self.server.store.learn(fact, "v1");
            }
            10 => self.server.store.advance(|table| {
                table.bookmarked(self.server.watched as u64);
                None
            }),
            _ if self.rng.usize(..4) == 0 => self.server.begin_list(),
            _ => {}
        }
    }

    /// Moves a subject one step on, and says whether it had anything to do.
    fn step(&mut self, subject: &mut Subject, may_write: bool) -> bool {
        let Some(mut pass) = subject.pass.take() else {
            if subject.flag.take() {
                for subscription in &mut subject.subscriptions {
                    subscription.suspend();
                }
                subject.beliefs.clear();
                subject.pass = Some(Pass::default());
            }
            return subject.pass.is_some();
        };
        if let Some((reply, patch)) = pass.awaiting.take() {
            let Entry { object, .. } = &reply.entry;
            let newest = self.acknowledged.entry(object.key.clone()).or_default();
            *newest = object.version.max(*newest);
            for (question, belief) in &mut subject.beliefs {
                believe_own_write(question, belief, &reply, &patch);
            }
            self.server.acknowledge(reply, &mut pass.reads);
        } else if subject.beliefs.is_empty() || self.rng.usize(..4) == 0 {
            let question = Question::random(&mut self.rng);
            let belief = self.read(&question, &mut pass.reads);
            subject.beliefs.push((question, belief));
        } else if may_write && self.rng.bool() {
            pass.awaiting = self.write();
        } else {
            let has_failed = self.rng.usize(..5) == 0;
            let mut previous = std::mem::take(&mut subject.subscriptions);
            let kept = previous.split_off(if has_failed { 0 } else { previous.len() });
            subject.subscriptions = pass.reads.arm(kept, &subject.flag.trigger());
            return true;
        }
        subject.pass = Some(pass);
        true
    }

    fn read(&self, question: &Question, reads: &mut ReadSet) -> Belief {
        let (selection, window) = question.as_read();
        let found = reads.read(&self.server.store, selection, window).unwrap();
        for (key, &acknowledged) in &self.acknowledged {
            let since = self.server.log[acknowledged as usize - 1..].iter();
            let mut since = since.filter(|entry| entry.object.key == *key);
            let is_out_of_result =
                |it: &Entry| it.is_deleted || !question.matches(key, &fields_of(&it.object));
            let is_fresh = match found.iter().find(|object| object.key == *key) {
                Some(object) => object.version >= acknowledged,
                None if matches!(question, Question::FirstRed) => true,
                None => since.any(is_out_of_result),
            };
            assert!(is_fresh, "{question:?} misses {key} at {acknowledged}");
        }
        belief_of(&found)
    }
}

/// A writer knows the fields that it set, and takes the reply for an object that
/// its write brought into the result.
fn believe_own_write(question: &Question, belief: &mut Belief, reply: &Reply, patch: &Value) {
    let Entry { object, is_deleted } = &reply.entry;
    let known = belief.remove(&object.key).filter(|_| !reply.is_create());
    let may_have_entered = reply.is_create() || patch.get("colour").is_some();
    if !is_deleted && (known.is_some() || may_have_entered) {
        let mut state = known.unwrap_or_else(|| fields_of(object));
        for (field, slot) in ["colour", "size"].into_iter().zip(&mut state[1..]) {
            *slot = patch.get(field).unwrap_or(slot).clone();
        }
        belief.insert(object.key.clone(), state);
    }
    *belief = question.narrow(std::mem::take(belief));
}

fn run(seed: u64) {
    let mut run = Run {
        rng: Rng::with_seed(seed),
        server: Server::new(),
        acknowledged: HashMap::new(),
        late: Vec::new(),
    };
    let mut subjects: Vec<Subject> = (0..SUBJECTS).map(|_| Subject::default()).collect();
    for subject in &subjects {
        subject.flag.trigger().fire();
    }
    for _ in 0..run.rng.usize(..STEPS) {
        match subjects.get_mut(run.rng.usize(..SUBJECTS * 4 / 3)) {
            Some(subject) => _ = run.step(subject, true),
            None => run.disturb(),
        }
    }

    // No timer helps from here on: not even the backlog is released.
    let is_quiet = (0..10_000).any(|_| {
        let steps = subjects.iter_mut().map(|subject| run.step(subject, false));
        let busy = steps.filter(|&was_busy| was_busy).count();
        busy == 0 && !run.server.deliver_event()
    });
    assert!(is_quiet, "passes keep waking each other");
    let stored = belief_of(run.server.objects().values());
    for (question, belief) in subjects.iter().flat_map(|subject| &subject.beliefs) {
        let expected = question.narrow(stored.clone());
        assert_eq!(*belief, expected, "{question:?} lost a wake-up");
    }
}

#[test]
fn no_wake_up_is_lost_and_no_read_is_older_than_an_acknowledged_write() {
    for seed in 0..SEEDS {
        let result = std::panic::catch_unwind(|| run(seed));
        assert!(result.is_ok(), "with seed {seed}");
    }
}
