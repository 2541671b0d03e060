//! What a controller remembers of each subject's recent passes, for whoever asks.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::explanation::{
    Account, Audience, Conclusion, Explanation, Note, RIVAL_ACTIVE, RIVAL_WITHOUT_NAMES, Upcoming,
};
use crate::debug::record::recording::Recording;
use crate::kube::cache::{Interest, Subscriptions};
use crate::kube::selection::Key;
use crate::reconcile::revision::Revision;
use crate::util::json_diff::Change;
use crate::util::redact::Redactor;

const MOST_ACCOUNTS: usize = 8;
/// So many are kept of those within the namespace, and so many of the others.
const MOST_READS: usize = 64;

/// What one pass leaves behind, beside its writes.
#[derive(Default)]
pub struct Trace {
    pub result: Conclusion,
    /// The one that the pass was for, once that is known.
    pub revision: Option<Arc<Revision>>,
    pub is_canary: bool,
    pub calls: Vec<Note>,
    pub recording: Option<Recording>,
    /// In a rehearsal, the HTTP request that ended it.
    pub unsent: Option<String>,
    /// In a rehearsal that had to stop, what the subject would have got later.
    pub staged: Vec<Change>,
    /// In a rehearsal, what must not be printed.
    pub secrets: Redactor,
}

#[derive(Default)]
struct Entry {
    passes: VecDeque<Account>,
    calls: Vec<Note>,
    reads: Vec<Interest>,
    recording: Option<String>,
}

#[derive(Default)]
pub struct Journal(Mutex<HashMap<Key, Entry>>);

impl Journal {
    pub fn add(&self, key: &Key, revision: &Revision, began: Timestamp, trace: Trace) {
        let taken = Timestamp::now().duration_since(began).as_millis();
        let mut account = Account {
            result: trace.result,
            revision: revision.digest.short().into(),
            version: revision.description.version.clone(),
            is_canary: trace.is_canary,
            count: 1,
            since: began,
            began,
            milliseconds: taken.try_into().unwrap_or_default(),
        };
        let mut entries = self.0.lock();
        let entry = entries.entry(key.clone()).or_default();
        let is_alike = |last: &mut Account| {
            (&last.result, &last.revision) == (&account.result, &account.revision)
        };
        if let Some(last) = entry.passes.pop_front_if(is_alike) {
            (account.count, account.since) = (last.count.saturating_add(1), last.since);
        }
        entry.passes.truncate(MOST_ACCOUNTS - 1);
        entry.passes.push_front(account);
        entry.calls = trace.calls;
    }

    pub fn note_reads(&self, key: &Key, subscriptions: &Subscriptions) {
        if let Some(entry) = self.0.lock().get_mut(key) {
            let mut counts = [0, 0];
            let has_room = |read: &Interest| {
                let count = &mut counts[usize::from(read.is_within(&key.namespace))];
                *count += 1;
                *count <= MOST_READS
            };
            entry.reads = subscriptions.interests().filter(has_room).collect();
        }
    }

    pub fn note_recording(&self, key: &Key, secret: &Key) {
        if let Some(entry) = self.0.lock().get_mut(key) {
            entry.recording = Some(secret.to_string());
        }
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    pub fn explain(
        &self,
        revision: &Revision,
        kind: &str,
        key: &Key,
        next: Upcoming,
        audience: Audience,
    ) -> Explanation {
        let (entries, blank) = (self.0.lock(), Entry::default());
        let entry = entries.get(key).unwrap_or(&blank);
        let is_shown = |read: &&Interest| audience.may_see(read.is_within(&key.namespace));
        let mut reads = Vec::from_iter(entry.reads.iter().filter(is_shown).map(Interest::describe));
        reads.sort();
        reads.dedup_by(|other, kept| {
            let is_same = (&other.kind, &other.objects) == (&kept.kind, &kept.objects);
            // No fields are all fields, and those come first.
            if is_same && !kept.fields.is_empty() {
                kept.fields.append(&mut other.fields);
                kept.fields.sort();
                kept.fields.dedup();
            }
            is_same
        });
        let mut calls = entry.calls.clone();
        calls.retain(|call| audience.may_see(call.is_within_namespace));
        let mut passes = Vec::from(entry.passes.clone());
        let mut recording = entry.recording.clone();
        if audience == Audience::Tenant {
            recording = None;
            for pass in passes
                .iter_mut()
                .filter(|pass| pass.result.reason == RIVAL_ACTIVE)
            {
                pass.result.message = RIVAL_WITHOUT_NAMES.into();
            }
        }
        Explanation {
            kind: kind.into(),
            object: key.to_string(),
            plugin: revision.plugin.to_string(),
            revision: revision.digest.short().into(),
            passes,
            calls,
            reads,
            next,
            recording,
        }
    }
}
