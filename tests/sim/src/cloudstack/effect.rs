//! The faults that a test can inject into a call.

use std::{str::FromStr, time::Duration};

use anyhow::{Error, Result, bail};

/// The effect of a fault. A number is an error code, and also the HTTP status unless a job fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Acts after this long, even if the caller has gone.
    Delay(Duration),
    /// Acts once the fault is lifted, even if the caller has gone.
    HoldRequest,
    /// Acts at once, and replies when the fault is lifted.
    HoldReply,
    /// Answers 429 without acting.
    Throttle,
    /// Answers with an error without acting.
    Fail(u16),
    /// Acts, and then answers with an error. A job runs on.
    FailAfter(u16),
    /// Acts, and closes the connection without a reply.
    LoseReply,
    /// Answers as to a list that finds nothing, without acting.
    AnswerEmpty,
    /// The job fails midway. A deployed VM is left in `Error`, and other creations are undone. A VM
    /// that was to be destroyed is left stopped, with its data disks detached.
    FailJob(u16),
    /// The job does its work, and then reports failure.
    FailJobAfter(u16),
    /// The job is pending until the fault is lifted. A deployed VM stays `Starting`.
    HoldJob,
    /// The job is cancelled before it begins, as by a restart of the server. Nothing is undone, so
    /// a deployed VM stays `Stopped`.
    CancelJob,
}

impl Effect {
    pub(super) fn needs_job(self) -> bool {
        matches!(
            self,
            Self::FailJob(_) | Self::FailJobAfter(_) | Self::HoldJob | Self::CancelJob
        )
    }
}

/// Parses an effect such as `lose-reply`, `delay:2s` or `fail-job:533`.
impl FromStr for Effect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, argument) = text.split_once(':').unwrap_or((text, ""));
        let code = || match argument.parse() {
            Ok(code @ 400..=599) => Ok(code),
            _ => bail!("{name} needs a code from 400 to 599, as in {name}:530"),
        };
        Ok(match (name, argument) {
            ("delay", time) => Self::Delay(humantime::parse_duration(time)?),
            ("hold-request", "") => Self::HoldRequest,
            ("hold-reply", "") => Self::HoldReply,
            ("throttle", "") => Self::Throttle,
            ("fail", _) => Self::Fail(code()?),
            ("fail-after", _) => Self::FailAfter(code()?),
            ("lose-reply", "") => Self::LoseReply,
            ("answer-empty", "") => Self::AnswerEmpty,
            ("fail-job", _) => Self::FailJob(code()?),
            ("fail-job-after", _) => Self::FailJobAfter(code()?),
            ("hold-job", "") => Self::HoldJob,
            ("cancel-job", "") => Self::CancelJob,
            _ => bail!("there is no effect {text:?}"),
        })
    }
}
