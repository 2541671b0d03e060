//! Implements `nodeTimeout`, which applies only to a machine that has never had a Node.
//!
//! A move or a restore loses every status, so a missing Node in the status proves nothing. The
//! machine therefore has an annotation from when its VM first runs until it has a Node. The
//! annotation holds the machine's UID, so it has no effect on a recreated object.

use std::time::Duration;

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::prelude::*;
use capwasm_sdk::{Subject, runtime, shared, time};

use crate::kinds::CloudStackMachine;
use crate::settings::{self, Settings};

const AWAITS_NODE: &str = "cloudstack.capwasm.cluster.x-k8s.io/awaits-node";

pub fn timeout() -> Result<Option<Duration>> {
    Ok(pass::settings::<Settings>()?.node_timeout.map(|it| *it))
}

/// Starts the timeout of the subject. Call it only when the machine's VM runs for the first time.
pub fn start() -> Result<()> {
    pass::edit(|machine: &mut Subject<CloudStackMachine>| {
        let Metadata {
            annotations, uid, ..
        } = &mut machine.metadata;
        annotations.insert(AWAITS_NODE.to_owned(), uid.clone());
        Ok(())
    })
}

/// Cancels the timeout of a machine that has a Node.
pub fn cancel(machine: &mut Object<CloudStackMachine>) -> Result<()> {
    if machine.metadata.annotations.remove(AWAITS_NODE).is_some() {
        shared::forget(&first_seen_key(machine))?;
        Api::new().update(machine)?;
    }
    Ok(())
}

/// Returns the timeout if the VM has been running for longer than that without a Node.
pub fn exceeded(machine: &Object<CloudStackMachine>) -> Result<Progress<Option<Duration>>> {
    let applies = machine.metadata.annotations.get(AWAITS_NODE) == Some(&machine.metadata.uid);
    let since = machine.status.instance_state_last_updated.as_deref();
    let (true, Some(timeout), Some(since)) = (applies, timeout()?, since) else {
        return Ok(Done(None));
    };
    // Restoring etcd can bring back the state from before the Node existed, so Cluster API needs
    // time to find the Node again. That time starts when this process first sees no Node.
    let grace = settings::long_period()?;
    let key = first_seen_key(machine);
    let first_seen = ready!(shared::fetch(&key, (timeout + grace) * 2, || Ok(
        runtime::now()
    ))?);
    let is_watched = runtime::now() >= first_seen + timeout.min(grace);
    // The timestamp is truncated to whole seconds.
    let is_overdue = runtime::now() > time::parse(since)? + timeout + secs(1);
    Ok(Done((is_watched && is_overdue).then_some(timeout)))
}

fn first_seen_key(machine: &Object<CloudStackMachine>) -> String {
    format!("awaits-node/{}", machine.metadata.uid)
}
