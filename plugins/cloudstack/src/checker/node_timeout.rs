//! Implements `nodeTimeout`, which applies only to a machine that has never had a Node.
//!
//! A move or a restore loses every status, so a missing Node in the status proves nothing. The
//! machine therefore has an annotation from when its VM first runs until it has a Node. The
//! annotation holds the machine's UID, so it has no effect on a recreated object.

use std::time::Duration;

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::runtime;
use capwasm_sdk::{Result, pass, secs, time};

use crate::kinds::CloudStackMachine;
use crate::settings::{self, Settings};

const AWAITS_NODE: &str = "cloudstack.capwasm.cluster.x-k8s.io/awaits-node";

pub fn timeout() -> Result<Option<Duration>> {
    Ok(pass::settings::<Settings>()?.node_timeout.map(|it| *it))
}

/// Starts the timeout. Call it only when the machine's VM runs for the first time.
pub fn start(machine: &mut Object<CloudStackMachine>) {
    let uid = machine.metadata.uid.clone();
    machine
        .metadata
        .annotations
        .insert(AWAITS_NODE.to_owned(), uid);
}

/// Cancels the timeout of a machine that has a Node.
pub fn cancel(machine: &mut Object<CloudStackMachine>) -> Result<()> {
    if machine.metadata.annotations.remove(AWAITS_NODE).is_some() {
        runtime::memo_set(&memo_key(machine), &[], Duration::ZERO);
        Api::new().update(machine)?;
    }
    Ok(())
}

/// Returns the timeout if the VM has been running for longer than that without a Node.
pub fn exceeded(machine: &Object<CloudStackMachine>) -> Result<Option<Duration>> {
    let applies = machine.metadata.annotations.get(AWAITS_NODE) == Some(&machine.metadata.uid);
    let since = machine.status.instance_state_last_updated.as_deref();
    let (true, Some(timeout), Some(since)) = (applies, timeout()?, since) else {
        return Ok(None);
    };
    // Restoring etcd can bring back the state from before the Node existed, so Cluster API needs
    // time to find the Node again.
    let is_watched = watched_for(machine)? >= timeout.min(settings::long_period()?);
    // The timestamp is truncated to whole seconds.
    let is_overdue = runtime::now() > time::parse(since)? + timeout + secs(1);
    Ok((is_watched && is_overdue).then_some(timeout))
}

/// How long this process has seen the machine without a Node.
fn watched_for(machine: &Object<CloudStackMachine>) -> Result<Duration> {
    let key = memo_key(machine);
    let since: Duration = match runtime::memo_get(&key) {
        Some(stored) => serde_json::from_slice(&stored)?,
        None => runtime::now(),
    };
    let lifetime = settings::long_period()? + capwasm_sdk::secs(120);
    runtime::memo_set(&key, &serde_json::to_vec(&since)?, lifetime);
    Ok(runtime::now().saturating_sub(since))
}

fn memo_key(machine: &Object<CloudStackMachine>) -> String {
    format!("awaits-node/{}", machine.metadata.uid)
}
