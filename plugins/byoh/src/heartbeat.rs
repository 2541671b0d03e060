//! Decides whether a host's agent is alive. Platform9's agent writes the time into its ByoHost every
//! 30 seconds. A host that has never had such a heartbeat counts as alive.
//!
//! The time comes from the computer's own clock, which can be wrong by any amount. A heartbeat that
//! lies in the future, or that changes after it seemed to have stopped, shows by how much. That
//! difference is kept in [`keys::CLOCK_LAG`], so a steady heartbeat causes no write.

use capwasm_sdk::kube::{Condition, Object, Severity};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Result, pass, secs, time};

use crate::kinds::ByoHost;
use crate::{Settings, keys};

/// The condition in which Platform9's manager reports the same.
const CONNECTED: &str = "AgentConnected";

/// A smaller difference between two clocks, in seconds, is put down to rounding and delivery.
const CLOCK_TOLERANCE: i64 = 5;

/// Whether the last heartbeat is too old, even if the host has had no pass since.
pub fn is_overdue(host: &Object<ByoHost>) -> Result<bool> {
    match &host.status.last_heartbeat_time {
        Some(heartbeat) => Ok(seconds_left(host, heartbeat)? == 0),
        None => Ok(false),
    }
}

/// Brings the host's annotations and its condition up to date, and asks for a pass at the time when
/// the heartbeat will be overdue.
pub fn track(host: &mut Object<ByoHost>) -> Result<()> {
    let stopped_at = host.metadata.annotations.remove(keys::HEARTBEAT_STOPPED);
    let Some(heartbeat) = host.status.last_heartbeat_time.clone() else {
        host.metadata.annotations.remove(keys::CLOCK_LAG);
        host.status.remove_condition(CONNECTED);
        return Ok(());
    };
    let age = age(&heartbeat);
    let has_resumed = stopped_at.is_some_and(|stopped_at| stopped_at != heartbeat);
    if has_resumed || age + CLOCK_TOLERANCE < clock_lag(host) {
        set_clock_lag(host, age);
    }

    let left = seconds_left(host, &heartbeat)?;
    let condition = if left > 0 {
        pass::requeue_after(secs(left));
        Condition::new(CONNECTED, true)
    } else {
        let annotations = &mut host.metadata.annotations;
        annotations.insert(keys::HEARTBEAT_STOPPED.to_owned(), heartbeat);
        Condition::new(CONNECTED, false)
            .because("HeartbeatTimeout", "the agent's heartbeat has stopped")
            .severity(Severity::Warning)
    };
    if host.status.condition(CONNECTED).map(Condition::is_true) != Some(condition.is_true()) {
        host.status.set_condition(condition);
    }
    Ok(())
}

pub fn warn_if_newly_stopped(before: &Object<ByoHost>, after: &Object<ByoHost>) {
    let [before, after] =
        [before, after].map(|host| host.metadata.annotations.get(keys::HEARTBEAT_STOPPED));
    if let (None, Some(heartbeat)) = (before, after) {
        let message = format!(
            "the agent's last heartbeat is from {heartbeat}; no new machine gets this host until \
             the next one"
        );
        runtime::event(EventType::Warning, "AgentDisconnected", &message);
    }
}

fn seconds_left(host: &Object<ByoHost>, heartbeat: &str) -> Result<u64> {
    let timeout = pass::settings::<Settings>()?.heartbeat_timeout_seconds();
    let left = (i64::from(timeout) - age(heartbeat)).saturating_add(clock_lag(host));
    Ok(u64::try_from(left).unwrap_or_default())
}

/// Returns the heartbeat's age in seconds by capwasm's clock. It is negative for a future time.
fn age(heartbeat: &str) -> i64 {
    let written = time::parse(heartbeat).unwrap_or_default();
    runtime::now().as_secs().cast_signed() - written.as_secs().cast_signed()
}

fn clock_lag(host: &Object<ByoHost>) -> i64 {
    let lag = host.metadata.annotations.get(keys::CLOCK_LAG);
    lag.and_then(|lag| lag.parse().ok()).unwrap_or_default()
}

fn set_clock_lag(host: &mut Object<ByoHost>, lag: i64) {
    let annotations = &mut host.metadata.annotations;
    if lag.abs() > CLOCK_TOLERANCE {
        annotations.insert(keys::CLOCK_LAG.to_owned(), lag.to_string());
    } else {
        annotations.remove(keys::CLOCK_LAG);
    }
}
