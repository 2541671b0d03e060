//! What is known of whether one origin answers, on a clock that the caller supplies.

use std::time::{Duration, Instant};

/// While an origin is silent, one real request goes this long after the last one has ended. It
/// finds a server that ignores probes and answers everything else.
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
    /// The caller owes a [`Health::end_trial`].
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
    is_on_trial: bool,
    next_trial: Option<Instant>,
}

impl Health {
    pub fn ask_to_send(&mut self, now: Instant) -> Permission {
        if self.status != Status::Silent {
            return Permission::Granted;
        }
        if self.is_on_trial || self.next_trial.is_some_and(|due| now < due) {
            return Permission::Denied;
        }
        self.is_on_trial = true;
        Permission::Trial
    }

    pub fn end_trial(&mut self, now: Instant) {
        self.is_on_trial = false;
        self.next_trial = Some(now + TRIAL_INTERVAL);
    }

    /// Says whether the origin has thereby come back.
    pub fn note_answer(&mut self) -> bool {
        let is_back = std::mem::take(&mut self.status) != Status::Answering;
        self.answers += 1;
        self.recoveries += u64::from(is_back);
        is_back
    }

    /// Takes in a probe that got no answer. It proves nothing if a request got one meanwhile.
    /// Says whether the status has changed.
    pub fn note_failed_probe(&mut self, found: Status, answers_before: u64, now: Instant) -> bool {
        if self.answers != answers_before || self.status == found {
            return false;
        }
        self.status = found;
        self.next_trial = Some(now + TRIAL_INTERVAL);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::Permission::*;
    use super::*;

    #[test]
    fn a_silent_origin_gets_one_request_at_a_time_until_it_answers() {
        let (mut health, start) = (Health::default(), Instant::now());
        let after = |intervals: u32| start + TRIAL_INTERVAL * intervals;
        health.note_failed_probe(Status::Silent, 0, start);
        let asked = [0, 1, 1, 5].map(|intervals| health.ask_to_send(after(intervals)));
        assert_eq!(asked, [Denied, Trial, Denied, Denied]);

        health.end_trial(after(5));
        let asked = [5, 6].map(|intervals| health.ask_to_send(after(intervals)));
        assert_eq!(asked, [Denied, Trial]);
        assert!(health.note_answer() && !health.note_answer());
        assert_eq!(
            (health.ask_to_send(after(6)), health.recoveries),
            (Granted, 1)
        );
    }

    #[test]
    fn an_answer_to_any_request_outweighs_a_probe_that_got_none() {
        let (mut health, now) = (Health::default(), Instant::now());
        health.note_answer();
        assert!(!health.note_failed_probe(Status::Silent, 0, now));
        assert_eq!(health.ask_to_send(now), Granted);
    }

    #[test]
    fn an_origin_that_refuses_connections_is_still_tried_by_all() {
        let (mut health, now) = (Health::default(), Instant::now());
        health.note_failed_probe(Status::Refusing, 0, now);
        assert_eq!([(); 2].map(|()| health.ask_to_send(now)), [Granted; 2]);
        assert!(health.note_answer());
    }
}
