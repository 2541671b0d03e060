//! A line for each call.

use std::collections::BTreeMap;

use anyhow::Result;
use capwasm_sim::{Call, Outcome};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::broadcast::{Receiver, error::RecvError},
};

/// Prints the keys of a credentials Secret once signals are handled, and then reports calls until one comes.
pub async fn until_interrupted(
    secret: &BTreeMap<String, String>,
    mut calls: Receiver<Call>,
    quiet: bool,
) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    println!("{}", serde_json::to_string(secret)?);
    loop {
        tokio::select! {
            call = calls.recv(), if !quiet => match call {
                Ok(call) => eprintln!("{}", describe(&call)),
                Err(RecvError::Lagged(missed)) => eprintln!("({missed} calls not shown)"),
                Err(RecvError::Closed) => return Ok(()),
            },
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
        }
    }
}

/// Parameters are left out, since they hold keys and user data.
fn describe(call: &Call) -> String {
    let outcome = match &call.outcome {
        Outcome::Pending => "pending".into(),
        Outcome::Done => "ok".into(),
        Outcome::Refused { status, text } => format!("{status} {text}"),
        Outcome::ReplyLost => "reply lost".into(),
    };
    let caller = call.caller.as_deref().unwrap_or("-");
    format!("{caller} {} {}: {outcome}", call.method, call.command)
}
