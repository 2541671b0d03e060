//! Caches results in the memo, so that one pass asks the server and the others reuse its answer.

use std::time::Duration;

use capwasm_sdk::{Error, Result, runtime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Failure {
    reason: String,
    message: String,
}

/// Caches a result. Errors are cached too, or every pass would repeat the failing call.
pub fn store<T: Serialize>(
    key: &str,
    result: Result<&T, &Error>,
    lifetime: Duration,
) -> Result<()> {
    let result = result.map_err(|error| Failure {
        reason: error.reason().to_owned(),
        message: error.to_string(),
    });
    runtime::memo_set(key, &serde_json::to_vec(&result)?, lifetime);
    Ok(())
}

/// Returns the cached value or the cached error, or `None` if nothing is cached.
pub fn load<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    let Some(stored) = runtime::memo_get(key) else {
        return Ok(None);
    };
    let result: Result<T, Failure> = serde_json::from_slice(&stored)?;
    result
        .map(Some)
        .map_err(|failure| Error::new(failure.reason, failure.message))
}
