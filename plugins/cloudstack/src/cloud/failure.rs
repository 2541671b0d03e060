//! What CloudStack's errors mean.

use capwasm_sdk::{Code, Error};
use serde_json::Value;

/// The code in an error reply, or in the result of a failed job.
pub fn code(reply: &Value) -> Option<u16> {
    reply["errorcode"].as_u64()?.try_into().ok()
}

pub fn answered(code: u16, text: &str) -> Error {
    let reason = match code {
        401 => "Unauthorized",
        429 => "Throttled",
        430 | 431 => "InvalidRequest",
        432 | 531 => "PermissionDenied",
        532 | 535 => "QuotaExceeded",
        533 | 534 => "InsufficientCapacity",
        536 | 537 => "ResourceConflict",
        _ => "CloudStackError",
    };
    Error::new(reason, format!("CloudStack reports {code}: {text}")).with_status(code)
}

/// Whether a call that ended in this error certainly changed nothing.
pub fn is_refusal(error: &Error) -> bool {
    match error.status() {
        Some(status) => matches!(status, 300..500 | 503 | 531..=537),
        None => !matches!(error.code(), Some(Code::UnknownOutcome | Code::TooLarge)),
    }
}

/// Whether the server has never heard of this ID, as against another in the same call.
pub fn is_unknown_id(error: &Error, id: &str) -> bool {
    error.status() == Some(431) && says(error, "does not exist") && says(error, id)
}

pub fn is_duplicate_rule(error: &Error) -> bool {
    says(error, "there is already") || says(error, "conflicts with")
}

pub fn says(error: &Error, words: &str) -> bool {
    let message = error.to_string().to_lowercase();
    message.contains(&words.to_lowercase())
}
