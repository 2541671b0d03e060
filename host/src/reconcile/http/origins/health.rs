//! What is known of whether one origin answers, on a clock that the caller supplies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// While an origin is silent, one real request of each namespace goes this long after its last one
/// has ended. It finds a server that ignores probes and answers everything else, even if another
/// namespace's requests cannot.
const TRIAL_INTERVAL: Duration = Duration::from_secs(10);

/// What a probe finds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Answering,
    /// Connections fail at once, so requests need not be held back.
    Refusing,
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Granted,
    /// The request may test a silent origin. The caller must then call [`Health::end_trial`].
    Trial,
    Denied,
}

#[derive(Default)]
pub struct Health {
    pub status: Status,
    /// How many requests and probes it has answered.
    pub answers: u64,
    /// How often it has come back.
    pub recoveries: u64,
    /// When the other namespaces get their first trial request.
    first_trial: Option<Instant>,
    /// When each namespace that has had a trial request gets its next. It is `None` during one.
    next_trial_by_namespace: HashMap<Arc<str>, Option<Instant>>,
}

impl Health {
    pub fn ask_to_send(&mut self, namespace: &Arc<str>, now: Instant) -> Permission {
        if self.status != Status::Silent {
            return Permission::Granted;
        }
        let own = self.next_trial_by_namespace.get(namespace).copied();
        if own.unwrap_or(self.first_trial).is_none_or(|due| now < due) {
            return Permission::Denied;
        }
        self.next_trial_by_namespace
            .insert(Arc::clone(namespace), None);
        Permission::Trial
    }

    pub fn end_trial(&mut self, namespace: &str, now: Instant) {
        if let Some(next) = self.next_trial_by_namespace.get_mut(namespace) {
            *next = Some(now + TRIAL_INTERVAL);
        }
    }

    /// Notes an answer, and says whether the origin was down until now.
    pub fn note_answer(&mut self) -> bool {
        let is_back = std::mem::take(&mut self.status) != Status::Answering;
        self.answers += 1;
        self.next_trial_by_namespace.clear();
        self.recoveries += u64::from(is_back);
        is_back
    }

    /// Notes a probe that got no answer. It proves nothing if a request got one meanwhile.
    /// Says whether the status has changed.
    pub fn note_failed_probe(&mut self, found: Status, answers_before: u64, now: Instant) -> bool {
        if self.answers != answers_before || self.status == found {
            return false;
        }
        self.status = found;
        self.first_trial = Some(now + TRIAL_INTERVAL);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::Permission::{Denied, Granted, Trial};
    use super::*;

    #[test]
    fn a_silent_origin_gets_one_request_of_each_namespace_at_a_time_until_it_answers() {
        let mut health = Health::default();
        let start = Instant::now();
        let after = |intervals: u32| start + TRIAL_INTERVAL * intervals;
        health.note_failed_probe(Status::Silent, 0, start);
        let asked = [0, 1, 1, 5].map(|intervals| health.ask_to_send(&"a".into(), after(intervals)));
        assert_eq!(asked, [Denied, Trial, Denied, Denied]);

        assert_eq!(health.ask_to_send(&"b".into(), after(5)), Trial);

        health.end_trial("a", after(5));
        let asked = [5, 6].map(|intervals| health.ask_to_send(&"a".into(), after(intervals)));
        assert_eq!(asked, [Denied, Trial]);
        assert!(health.note_answer() && !health.note_answer());
        assert_eq!(health.ask_to_send(&"a".into(), after(6)), Granted);
        assert_eq!(health.recoveries, 1);
    }

    #[test]
    fn an_answer_to_any_request_outweighs_a_probe_that_got_none() {
        let mut health = Health::default();
        let now = Instant::now();
        health.note_answer();
        assert!(!health.note_failed_probe(Status::Silent, 0, now));
        assert_eq!(health.ask_to_send(&"a".into(), now), Granted);
    }

    #[test]
    fn an_origin_that_refuses_connections_is_still_tried_by_all() {
        let mut health = Health::default();
        let now = Instant::now();
        health.note_failed_probe(Status::Refusing, 0, now);
        let asked = [(); 2].map(|()| health.ask_to_send(&"a".into(), now));
        assert_eq!(asked, [Granted; 2]);
        assert!(health.note_answer());
    }
}
