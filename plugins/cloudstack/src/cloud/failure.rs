//! What CloudStack's errors mean.

use capwasm_sdk::{Code, Error};
use serde_json::Value;

/// The reason for an answer that is not in CloudStack's format.
pub const FOREIGN_ANSWER: &str = "InvalidResponse";
/// The reason for an answer from another installation or account than the one on record.
pub const WRONG_BACKEND: &str = "WrongBackend";

/// Begins the message of an error that came before there was a user to ask CloudStack as.
const NO_IDENTITY: &str = "cannot act as the failure domain's user";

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
        503 => "Unavailable",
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
        // A proxy may answer so after it has passed the request on.
        Some(500..) if error.reason() == FOREIGN_ANSWER => false,
        Some(status) => matches!(status, 300..500 | 503 | 531..=537),
        None => error.code().is_none_or(Code::changed_nothing),
    }
}

/// Whether the error means that CloudStack cannot be asked at all, whatever the question.
pub fn is_unavailability(error: &Error) -> bool {
    matches!(
        error.reason(),
        "SecretNotFound"
            | "InvalidSecret"
            | "NotGranted"
            | "Unreachable"
            | "UnknownOutcome"
            | "Unauthorized"
            | "Throttled"
            | "Unavailable"
            | FOREIGN_ANSWER
            | WRONG_BACKEND
    ) || says(error, NO_IDENTITY)
}

/// Makes an error count as unavailability, and keeps its reason. An account or a project that is
/// not found leaves every question unasked, though the server answers.
pub fn without_identity(error: Error) -> Error {
    if is_unavailability(&error) {
        return error;
    }
    error.context(NO_IDENTITY)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cloudstacks_own_unavailability_means_that_nothing_happened() {
        let from_proxy = |status| Error::new(FOREIGN_ANSWER, "").with_status(status);
        assert!(is_refusal(&answered(503, "maintenance")));
        assert!(is_refusal(&from_proxy(404)));
        for unknown in [from_proxy(503), from_proxy(200), answered(530, "")] {
            assert!(!is_refusal(&unknown), "{unknown:?}");
        }
    }
}
