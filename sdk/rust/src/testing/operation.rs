//! The fake host's record of the subject's operation and of the plugin's state.

use serde_json::{Value, json};

use super::calls::READ_ONLY;
use super::fake_pass::FakePass;
use crate::host::{Host, Phase};
use crate::rules::operation::{self, Operation, OperationCall};
use crate::rules::{Stop, state};
use crate::{Code, Done, Error, Progress, Result, poll};

impl FakePass {
    pub fn operation_call(&mut self, call: OperationCall) -> Result<Option<Value>> {
        let must_save = matches!(
            call,
            OperationCall::Begin {
                repeatable: false,
                ..
            }
        );
        let before = match Operation::of(&self.staged) {
            Err(_) if matches!(call, OperationCall::Restore(_)) => None,
            read => read.map_err(|stop| self.stopped(stop))?,
        };
        let mut after = before.clone();
        let now = self.now_ms();
        let answer = self.operation.call(call, &mut after, now);
        if after != before && self.controller.read_only {
            return Err(Error::from_host(Code::Invalid, READ_ONLY));
        }
        self.stage_operation(after.as_ref());
        let answer = answer.map_err(|stop| self.stopped(stop))?;
        if must_save {
            self.commit()
                .inspect_err(|_| self.stage_operation(before.as_ref()))?;
        }
        Ok(answer)
    }

    /// Forgets or waits for the operation after the plugin has returned `result`.
    pub fn finish_operation(&mut self, result: Result<Progress>) -> Result<Progress> {
        let is_own = self.operation.was_used() || self.controller.finalizer.is_some();
        let (true, Ok(mut stored)) = (is_own, Operation::of(&self.staged)) else {
            return result;
        };
        let is_done = result == Ok(Done(()));
        let is_deleting = self.phase == Phase::Delete;
        let now = self.now_ms();
        let stop = self
            .operation
            .end_pass(&mut stored, is_done, is_deleting, now);
        self.stage_operation(stored.as_ref());
        match stop {
            Some(Stop::Pending {
                reason,
                message,
                delay: Some(delay),
            }) if is_deleting => return Ok(poll(reason, delay).because(message)),
            Some(stop) => drop(self.stopped(stop)),
            None => {}
        }
        result
    }

    pub fn set_state(&mut self, state: Value) -> Result<()> {
        let text = state::encode(state).map_err(|stop| self.stopped(stop))?;
        self.annotate(state::ANNOTATION, text.clone());
        json_patch::merge(
            &mut self.staged,
            &json!({"status": {state::STATUS_FIELD: null}}),
        );
        let shown = text.and_then(|_| state::of(&self.staged).ok());
        json_patch::merge(
            &mut self.staged,
            &json!({"status": {state::STATUS_FIELD: shown}}),
        );
        Ok(())
    }

    /// Returns the error that tells the plugin of `stop`, and notes when the next pass is due.
    pub fn stopped(&mut self, stop: Stop) -> Error {
        let (code, reason, message, delay) = match stop {
            Stop::Invalid(message) => return Error::from_host(Code::Invalid, message),
            Stop::NotOwner(message) => return Error::from_host(Code::NotOwner, message),
            Stop::Pending {
                reason,
                message,
                delay,
            } => (Code::Pending, reason.to_owned(), message, delay),
            Stop::Failed {
                reason,
                message,
                delay,
            } => (Code::Failed, reason, message, Some(delay)),
        };
        delay.inspect(|delay| self.requeue_after(*delay));
        Error::from_host(code, message).with_reason(reason)
    }

    fn stage_operation(&mut self, operation: Option<&Operation>) {
        let text = operation.map(|operation| json!(operation).to_string());
        self.annotate(operation::ANNOTATION, text);
    }

    fn annotate(&mut self, key: &str, text: Option<String>) {
        if self.staged["metadata"]["annotations"][key].as_str() != text.as_deref() {
            json_patch::merge(
                &mut self.staged,
                &json!({"metadata": {"annotations": {key: text}}}),
            );
        }
    }

    fn now_ms(&self) -> u64 {
        self.state.now.as_millis() as u64
    }
}
