//! What a controller remembers of each subject's recent passes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::explanation::{Explanation, PastPass};
use crate::debug::call_log::LoggedCall;
use crate::kube::cache::Interest;
use crate::kube::{Key, Resource, Subscriptions};
use crate::reconcile::controller::RunningController;
use crate::reconcile::pass::Summary;
use crate::reconcile::supervisor::{RIVAL_ACTIVE, RIVAL_WITHOUT_NAMES};
use crate::util::WeakList;

const MAX_PAST_PASSES: usize = 8;
/// The reads within the subject's namespace and the others each have this limit.
const MAX_READS: usize = 64;

/// The histories of the controllers that are running.
pub type Histories = WeakList<History>;

pub struct History {
    controller: Arc<RunningController>,
    entries: Mutex<HashMap<Key, Entry>>,
}

#[derive(Default)]
struct Entry {
    passes: VecDeque<PastPass>,
    calls: Vec<LoggedCall>,
    reads: Vec<Interest>,
    recording: Option<String>,
}

impl History {
    pub fn new(controller: Arc<RunningController>) -> Self {
        Self {
            controller,
            entries: Mutex::default(),
        }
    }

    pub fn resource(&self) -> Arc<Resource> {
        Arc::clone(&self.controller.config().binding.resource)
    }

    /// Adds a pass that has just ended. It is merged with the one before if both ended alike.
    pub fn add(&self, key: &Key, began: Timestamp, summary: Summary, calls: Vec<LoggedCall>) {
        let taken = Timestamp::now().duration_since(began).as_millis();
        let mut past = PastPass {
            result: summary.result,
            revision: summary.revision.digest.short().into(),
            version: summary.revision.description.version.clone(),
            is_canary: summary.is_canary,
            count: 1,
            since: began,
            began,
            milliseconds: taken.try_into().unwrap_or_default(),
        };
        let mut entries = self.entries.lock();
        let entry = entries.entry(key.clone()).or_default();
        let is_alike = |it: &mut PastPass| it.result == past.result && it.revision == past.revision;
        if let Some(last) = entry.passes.pop_front_if(is_alike) {
            past.count = last.count.saturating_add(1);
            past.since = last.since;
        }
        entry.passes.truncate(MAX_PAST_PASSES - 1);
        entry.passes.push_front(past);
        entry.calls = calls;
    }

    pub fn note_reads(&self, key: &Key, subscriptions: &Subscriptions) {
        if let Some(entry) = self.entries.lock().get_mut(key) {
            let mut counts = [0, 0];
            let has_room = |read: &Interest| {
                let count = &mut counts[usize::from(read.is_within(&key.namespace))];
                *count += 1;
                *count <= MAX_READS
            };
            entry.reads = subscriptions.interests().filter(has_room).collect();
        }
    }

    pub fn note_recording(&self, key: &Key, secret: &Key) {
        if let Some(entry) = self.entries.lock().get_mut(key) {
            entry.recording = Some(secret.to_string());
        }
    }

    pub fn forget(&self, key: &Key) {
        self.entries.lock().remove(key);
    }

    /// Returns `None` if the controller has not seen `key`. An administrator is told everything, and
    /// a tenant only of the object's own namespace and workload cluster.
    pub fn explain(&self, key: &Key, is_admin: bool) -> Option<Explanation> {
        let next = self.controller.queue.next_pass(key)?;
        let config = self.controller.config();
        let revision = &config.serving(key).unwrap_or(&config).revision;
        let entries = self.entries.lock();
        let blank = Entry::default();
        let entry = entries.get(key).unwrap_or(&blank);
        let is_shown = |read: &&Interest| is_admin || read.is_within(&key.namespace);
        let mut reads = Vec::from_iter(entry.reads.iter().filter(is_shown).map(Interest::describe));
        reads.sort();
        reads.dedup_by(|other, kept| {
            let is_same = (&other.kind, &other.objects) == (&kept.kind, &kept.objects);
            // An empty list means all fields, and sorts first.
            if is_same && !kept.fields.is_empty() {
                kept.fields.append(&mut other.fields);
                kept.fields.sort();
                kept.fields.dedup();
            }
            is_same
        });
        let mut calls = entry.calls.clone();
        calls.retain(|call| is_admin || call.is_within_namespace);
        let mut passes = Vec::from(entry.passes.clone());
        for pass in &mut passes {
            if !is_admin && pass.result.reason == RIVAL_ACTIVE {
                pass.result.message = RIVAL_WITHOUT_NAMES.into();
            }
        }
        Some(Explanation {
            kind: config.binding.spec.kind.clone(),
            object: key.to_string(),
            plugin: revision.plugin.to_string(),
            revision: revision.digest.short().into(),
            passes,
            calls,
            reads,
            next,
            operation: None,
            recording: entry.recording.clone().filter(|_| is_admin),
        })
    }
}
