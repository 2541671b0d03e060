//! Tracks which backend holds a subject's resources, and whether a pass could reach it.

use super::host_state::HostState;
use crate::capi::ownership::BACKEND;
use crate::capi::provider_results::is_provisioned;
use crate::capi::{Phase, Role};
use crate::kube::metadata::annotation;
use crate::kube::{CallResult, Code};
use crate::sandbox::HttpResponse;

/// How the backend has answered one pass.
#[derive(Clone, Copy, Default)]
pub struct BackendHealth {
    /// The plugin has reported that it cannot reach the backend, or has reached the wrong one.
    pub is_reported_unavailable: bool,
    was_refused: bool,
    was_served: bool,
    is_last_unanswered: bool,
}

impl BackendHealth {
    pub(super) fn note(&mut self, result: &CallResult<HttpResponse>) {
        self.is_last_unanswered = false;
        match result.as_ref().map(|it| it.status).map_err(|it| it.code) {
            Ok(401 | 403 | 429 | 500..) => self.was_refused = true,
            Ok(_) => self.was_served = true,
            Err(Code::NotSent | Code::UnknownOutcome | Code::NotGranted) => {
                self.is_last_unanswered = true;
            }
            Err(_) => {}
        }
    }

    /// Counts the outage of a shared fetch as if this pass had made the request. It is not a report
    /// of the plugin's, which would hide the failure of a plain subject that has never been ready.
    pub(super) fn note_shared_failure(&mut self, is_outage: bool) {
        self.is_last_unanswered |= is_outage;
    }

    pub(super) fn is_down(self) -> bool {
        self.is_reported_unavailable
            || self.is_last_unanswered
            || (self.was_refused && !self.was_served)
    }

    pub fn is_up(self) -> bool {
        self.was_served && !self.is_down()
    }
}

impl HostState {
    /// Says whether a failure of this pass says nothing about the subject's own health.
    pub fn keeps_last_known_state(&self) -> bool {
        let is_outage = match self.subject.binding.spec.role {
            Role::InfraMachine => {
                is_provisioned(self.subject.staged.base()) && self.backend.is_down()
            }
            Role::Plain => self.backend.is_reported_unavailable,
            Role::InfraCluster => false,
        };
        is_outage
            && self.phase == Phase::Normal
            && self.context.cluster().is_some()
            && self.refusal.is_none()
    }

    pub(super) fn set_backend(&mut self, id: String) -> CallResult<()> {
        if !(1..=512).contains(&id.chars().count()) {
            return Err(Code::Invalid.because("the ID of a backend has 1 to 512 characters"));
        }
        self.subject.staged.annotate(BACKEND, Some(id));
        Ok(())
    }

    pub(super) fn check_backend(&mut self, id: &str) -> CallResult<bool> {
        match annotation(self.subject.staged.wanted(), BACKEND) {
            Some(recorded) if recorded != id => {
                self.backend.is_reported_unavailable = true;
                Err(Code::WrongBackend.because(self.sanitize(format!(
                    "the backend that answers is {id}, but {recorded} holds what was made; put \
                     the credentials right, or remove the annotation {BACKEND} if that one is \
                     gone permanently"
                ))))
            }
            recorded => Ok(recorded.is_some()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_a_last_request_without_an_answer_or_nothing_but_refusals() {
        let silence = Err(Code::NotSent);
        for (results, is_outage) in [
            (&[][..], false),
            (&[Ok(404)], false),
            (&[Ok(401)], true),
            (&[Ok(503), Ok(429)], true),
            (&[Ok(500), Ok(200)], false),
            (&[Ok(200), Ok(403)], false),
            (&[Ok(200), silence], true),
            (&[silence, Ok(200)], false),
            (&[Err(Code::Invalid)], false),
        ] {
            let mut health = BackendHealth::default();
            for result in results {
                let response = |status| HttpResponse {
                    status,
                    reason_phrase: String::new(),
                    headers: Vec::new(),
                    body: Vec::new(),
                };
                health.note(&result.map(response).map_err(|code| code.because("")));
            }
            assert_eq!(health.is_down(), is_outage, "{results:?}");
        }
    }
}
