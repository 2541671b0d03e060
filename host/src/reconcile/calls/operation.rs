//! Keeps the subject's operation and the plugin's state in the subject's annotations.

use serde_json::{Value, json};

use super::host_state::HostState;
use super::target::json_object;
use crate::capi::rules::operation::{self, Operation, OperationCall};
use crate::capi::rules::{Stop, state};
use crate::capi::{Cause, Outcome, Phase};
use crate::kube::CallResult;
use crate::sandbox::Reply;
use crate::util::clock::since_epoch;
use crate::util::merge_patch;

const STATE_IN_STATUS: &[&str] = &["status", state::STATUS_FIELD];

impl HostState {
    pub(super) async fn operation_call(&mut self, mut call: OperationCall) -> CallResult<Reply> {
        let mut must_save = false;
        match &mut call {
            OperationCall::Begin { repeatable, .. } => must_save = !*repeatable,
            OperationCall::Report {
                reason, message, ..
            } if !reason.is_empty() || !message.is_empty() => {
                let given = Some(&**reason).filter(|it| !it.is_empty());
                let cause =
                    self.sanitize_cause(Cause::new(given.unwrap_or("JobFailed"), &*message));
                *reason = cause.reason;
                *message = cause.message;
            }
            _ => {}
        }
        let is_restore = matches!(call, OperationCall::Restore(_));
        let before = match Operation::of(self.subject.staged.wanted()) {
            Err(_) if is_restore => None,
            read => read.map_err(|stop| self.stopped(stop))?,
        };
        let mut after = before.clone();
        let answer = self.operation.call(call, &mut after, now_ms());
        if after != before || (is_restore && answer.is_ok()) {
            self.check_writable()?;
            self.stage_operation(after.as_ref());
        }
        let shown = answer.map_err(|stop| self.stopped(stop))?;
        if must_save && let Err(error) = self.save().await {
            // The plugin will not send the request, so the operation must not be written later.
            self.stage_operation(before.as_ref());
            return Err(error);
        }
        Ok(shown.map_or(Reply::Nothing, |it| Reply::Json(it.to_string())))
    }

    /// Forgets or waits for the operation after the plugin has returned, and shows its state.
    pub fn finish_operation(&mut self, outcome: &mut Outcome) {
        // Another controller of the same kind must leave these to the one that has the finalizer.
        let is_own = self.operation.was_used() || self.subject.binding.spec.manages_lifecycle();
        if !is_own || self.phase == Phase::Paused || self.check_writable().is_err() {
            return;
        }
        self.show_state();
        let Ok(mut stored @ Some(_)) = Operation::of(self.subject.staged.wanted()) else {
            return;
        };
        let is_done = *outcome == Outcome::Done;
        let is_deleting = self.phase == Phase::Delete;
        let operation = &self.operation;
        match operation.end_pass(&mut stored, is_done, is_deleting, now_ms()) {
            Some(Stop::Pending {
                reason,
                message,
                delay,
            }) if is_deleting => {
                let cause = Cause::new(reason, self.sanitize(message));
                *outcome = Outcome::Wait { cause, delay };
            }
            Some(stop) => drop(self.stopped(stop)),
            None if stored.is_none() => self.stage_operation(None),
            None => {}
        }
    }

    pub(super) fn provider_state(&mut self) -> CallResult<Reply> {
        let state = state::of(self.subject.staged.wanted()).map_err(|stop| self.stopped(stop))?;
        Ok(Reply::Json(state.to_string()))
    }

    pub(super) fn set_state(&mut self, json: &str) -> CallResult<()> {
        let text = state::encode(json_object(json)?).map_err(|stop| self.stopped(stop))?;
        self.subject.staged.annotate(state::ANNOTATION, text);
        self.show_state();
        Ok(())
    }

    /// Copies the state to the status, which a move or a restore may have emptied.
    fn show_state(&mut self) {
        let wanted = self.subject.staged.wanted();
        let state = state::of(wanted).ok().filter(|state| *state != json!({}));
        let shown = merge_patch::at(wanted, STATE_IN_STATUS);
        let schema = &self.subject.binding.served_kind.schema;
        if state.as_ref().unwrap_or_default() == shown || schema.declared(STATE_IN_STATUS).is_none()
        {
            return;
        }
        let [old, new] = [shown.clone(), state.unwrap_or_default()]
            .map(|value| merge_patch::setting(STATE_IN_STATUS, value));
        // A CRD of the author's own may declare the field with a schema that lacks some members.
        _ = self
            .subject
            .stage(&Value::from(merge_patch::diff(&old, &new)));
    }

    fn stage_operation(&mut self, operation: Option<&Operation>) {
        let text = operation.map(|operation| json!(operation).to_string());
        self.subject.staged.annotate(operation::ANNOTATION, text);
    }
}

fn now_ms() -> u64 {
    since_epoch().as_millis() as u64
}
