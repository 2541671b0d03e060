//! Answers that many passes share through the memo, so that one of them asks the server.

use std::time::Duration;

use capwasm_sdk::{Error, Result, runtime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Failure {
    reason: String,
    message: String,
}

/// Keeps a failure too, or every pass would meet it for itself.
pub fn remember<T: Serialize>(
    key: &str,
    answer: Result<&T, &Error>,
    lifetime: Duration,
) -> Result<()> {
    let answer = answer.map_err(|error| Failure {
        reason: error.reason().to_owned(),
        message: error.to_string(),
    });
    runtime::memo_set(key, &serde_json::to_vec(&answer)?, lifetime);
    Ok(())
}

pub fn recall<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    let Some(stored) = runtime::memo_get(key) else {
        return Ok(None);
    };
    let answer: Result<T, Failure> = serde_json::from_slice(&stored)?;
    (answer.map(Some)).map_err(|failure| Error::new(failure.reason, failure.message))
}
