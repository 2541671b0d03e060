//! Maps CloudStack's errors to reasons, and classifies them.

use capwasm_sdk::{Code, Error};
use serde_json::Value;

/// The reason for a response that is not in CloudStack's format.
pub const INVALID_RESPONSE: &str = "InvalidResponse";
/// The reason for a response from an installation or account other than the recorded one.
pub const WRONG_BACKEND: &str = "WrongBackend";

/// The prefix of errors that occur while resolving which user to act as.
const NO_IDENTITY: &str = "cannot act as the failure domain's user";

/// Returns the error code of an error reply, or of a failed job's result.
pub fn code(reply: &Value) -> Option<u16> {
    reply["errorcode"].as_u64()?.try_into().ok()
}

pub fn from_code(code: u16, text: &str) -> Error {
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
        // A proxy may return such a status after it has forwarded the request.
        Some(500..) if error.reason() == INVALID_RESPONSE => false,
        Some(status) => matches!(status, 300..500 | 503 | 531..=537),
        None => error.code().is_none_or(Code::changed_nothing),
    }
}

/// Whether the error means that no call to CloudStack can succeed at the moment.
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
            | INVALID_RESPONSE
            | WRONG_BACKEND
    ) || message_contains(error, NO_IDENTITY)
}

/// Makes an error count as unavailability, and keeps its reason. If the account or project is not
/// found, no call can be made even though the server responds.
pub fn without_identity(error: Error) -> Error {
    if is_unavailability(&error) {
        return error;
    }
    error.context(NO_IDENTITY)
}

/// Whether the server rejected this particular ID as unknown, rather than another ID in the call.
pub fn is_unknown_id(error: &Error, id: &str) -> bool {
    error.status() == Some(431)
        && message_contains(error, "does not exist")
        && message_contains(error, id)
}

/// Whether the user's role lacks the command.
pub fn is_not_allowed(error: &Error) -> bool {
    error.status() == Some(432)
}

pub fn is_duplicate_rule(error: &Error) -> bool {
    message_contains(error, "there is already") || message_contains(error, "conflicts with")
}

pub fn message_contains(error: &Error, words: &str) -> bool {
    let message = error.to_string().to_lowercase();
    message.contains(&words.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cloudstacks_own_unavailability_means_that_nothing_happened() {
        let from_proxy = |status| Error::new(INVALID_RESPONSE, "").with_status(status);
        assert!(is_refusal(&from_code(503, "maintenance")));
        assert!(is_refusal(&from_proxy(404)));
        for unknown in [from_proxy(503), from_proxy(200), from_code(530, "")] {
            assert!(!is_refusal(&unknown), "{unknown:?}");
        }
    }
}
