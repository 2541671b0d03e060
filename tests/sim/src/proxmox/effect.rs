//! The faults that a test can inject into a call.

use std::{str::FromStr, time::Duration};

use anyhow::{Error, Result, bail};

/// The effect of a fault. A number is an HTTP status, whose phrase does not reveal the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Acts after this long, even if the caller has gone.
    Delay(Duration),
    /// Acts once the fault is lifted, even if the caller has gone.
    HoldRequest,
    /// Acts at once, and replies when the fault is lifted.
    HoldReply,
    /// Answers with an error without acting.
    Fail(u16),
    /// Acts, and then answers with an error, as 596 may. A task runs on.
    FailAfter(u16),
    /// Closes the connection without acting.
    LoseRequest,
    /// Acts, and closes the connection without a reply.
    LoseReply,
    /// Just before a clone, somebody else gives its `newid` to a running VM called
    /// `rival-<id>` on this node. On the template's node the call fails, and on
    /// another the task does.
    TakeId(&'static str),
    /// The task runs until the fault is lifted. A clone stays locked and nameless.
    HoldTask,
    /// The task fails with `injected failure` and changes nothing. A clone's ID is freed.
    FailTask,
    /// The task does its work, and ends with `WARNINGS: 1`.
    WarnTask,
    /// The task does its work, but asking after it gives `no such task`.
    ExpireTask,
}

impl Effect {
    pub(super) fn needs_task(self) -> bool {
        matches!(
            self,
            Self::HoldTask | Self::FailTask | Self::WarnTask | Self::ExpireTask
        )
    }
}

/// Parses an effect such as `lose-reply`, `delay:2s` or `take-id:pve2`.
impl FromStr for Effect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, argument) = text.split_once(':').unwrap_or((text, ""));
        let status = || match argument.parse() {
            Ok(status @ 400..=599) => Ok(status),
            _ => bail!("{name} needs a status from 400 to 599, as in {name}:596"),
        };
        Ok(match (name, argument) {
            ("delay", time) => Self::Delay(humantime::parse_duration(time)?),
            ("hold-request", "") => Self::HoldRequest,
            ("hold-reply", "") => Self::HoldReply,
            ("fail", _) => Self::Fail(status()?),
            ("fail-after", _) => Self::FailAfter(status()?),
            ("lose-request", "") => Self::LoseRequest,
            ("lose-reply", "") => Self::LoseReply,
            ("take-id", node) => match super::world::NODES.iter().find(|known| **known == node) {
                Some(node) => Self::TakeId(node),
                None => bail!("take-id needs a node, as in take-id:pve1"),
            },
            ("hold-task", "") => Self::HoldTask,
            ("fail-task", "") => Self::FailTask,
            ("warn-task", "") => Self::WarnTask,
            ("expire-task", "") => Self::ExpireTask,
            _ => bail!("there is no effect {text:?}"),
        })
    }
}
