//! Asks a VM's guest agent sparingly.
//!
//! A node has three API workers, and a question to a silent agent holds one for three seconds. So a
//! namespace asks one VM of a node at a time, and asks a silent one less and less often.

use std::time::Duration;

use capwasm_sdk::shared::Lease;
use capwasm_sdk::{Progress, Result, poll, ready, runtime};
use serde::{Deserialize, Serialize};

use super::state::{Machine, Timestamp};
use crate::api::vm::Vm;
use crate::report;
use crate::settings::{self, LONG_PERIODS};

const ADVICE: &str = "if the guest has no QEMU guest agent, set checks.skipQemuGuestAgent";

#[derive(Deserialize, Serialize)]
struct Silence {
    /// How many questions in a row have got no answer.
    questions: u32,
    last_asked: Timestamp,
    message: String,
}

/// Runs `questions`, or waits under this reason while the agent cannot answer.
pub fn ask<T>(
    machine: &Machine,
    vm: &Vm,
    reason: &str,
    questions: impl FnOnce() -> Result<Progress<T>>,
) -> Result<Progress<T>> {
    if !vm.has_agent() {
        let id = vm.id;
        let message = format!("VM {id} lacks `agent: 1`; set that and stop the VM, or {ADVICE}");
        return Ok(poll(reason, settings::long_period()?).because(message));
    }
    let key = format!("silence/{}", machine.metadata.uid);
    let stored = runtime::memo_get(&key).unwrap_or_default();
    let earlier = serde_json::from_slice::<Silence>(&stored).ok();
    if let Some(silence) = &earlier
        && let Some(rest) = silence.rest()?
    {
        return Ok(poll(reason, rest).because(&silence.message));
    }
    let (namespace, url) = (&machine.metadata.namespace, &vm.api.credentials.url);
    let turn = Lease::acquire(&format!("agent/{namespace}/{url}/{}", vm.node))?;
    let turn = turn
        .with_reason(reason)
        .because("other guests are asked first");
    let _turn = ready!(report::keep_cause(machine, &[reason], turn));
    match questions() {
        // Every error of a booting guest's agent has one of these statuses. A proxy may drop the
        // text.
        Err(error) if matches!(error.status(), Some(500 | 596)) => {
            let silence = Silence {
                questions: earlier.map_or(0, |it| it.questions) + 1,
                last_asked: Timestamp::now(),
                message: format!("the guest agent is not answering: {error}; {ADVICE}"),
            };
            let lifetime = settings::unreachable_timeout()?;
            runtime::memo_set(&key, &serde_json::to_vec(&silence)?, lifetime);
            Ok(poll(reason, silence.pause()?).because(silence.message))
        }
        Err(error) if error.status() == Some(403) => {
            let message = format!(
                "the token may not ask the guest agent: {error}; give it VM.Monitor on the VM \
                 (VM.GuestAgent.Audit from version 9 on), or set checks.skipQemuGuestAgent"
            );
            Ok(poll(reason, settings::long_period()?).because(message))
        }
        answer => {
            runtime::memo_set(&key, &[], Duration::ZERO);
            answer
        }
    }
}

impl Silence {
    fn pause(&self) -> Result<Duration> {
        Ok(settings::poll_period()? * self.questions.min(LONG_PERIODS))
    }

    /// Returns what is left of the pause, if anything.
    fn rest(&self) -> Result<Option<Duration>> {
        let rest = self.pause()?.saturating_sub(self.last_asked.age());
        Ok(Some(rest).filter(|it| !it.is_zero()))
    }
}
