//! Decodes an API server's replies, and classifies its failures.

use http::StatusCode;
use serde::Deserialize;

use crate::kube::error::{CallError, CallResult, Code, chain};
use crate::util::text::{MESSAGE_BYTES, shorten};

/// The fields of a reply that say what it is, and for a `Status` what went wrong.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    kind: String,
    reason: String,
    message: Option<String>,
}

/// No other request goes to a workload cluster until it has passed this.
pub(super) fn check_is_api_server(versions: &[u8]) -> CallResult<()> {
    if decode(versions).is_ok_and(|head: Head| head.kind == "APIVersions") {
        return Ok(());
    }
    Err(Code::NotSent.because("its kubeconfig names a server that is no Kubernetes API server"))
}

pub fn decode<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> CallResult<T> {
    // Only the kind of error is kept, because serde's message can quote the body.
    serde_json::from_slice(body).map_err(|error| {
        let kind = error.classify();
        Code::UnknownOutcome.because(format!("the API server's reply is unreadable ({kind:?})"))
    })
}

/// Whether a request failed before any of it was sent.
pub fn never_left(error: &(dyn std::error::Error + 'static)) -> bool {
    // hyper cancels a request only if its connection closes before it has begun to write it.
    chain(error).any(|cause| {
        let of_pool = cause.downcast_ref::<hyper_util::client::legacy::Error>();
        let of_connection = cause.downcast_ref::<hyper::Error>();
        of_pool.is_some_and(|it| it.is_connect())
            || of_connection.is_some_and(|it| it.is_canceled())
    })
}

/// Only a `Status` is quoted. Anything else comes from some other server, which the tenant who
/// named it may have no right to read.
pub(super) fn refusal_in(status: StatusCode, body: &[u8], is_write: bool) -> CallError {
    let is_status = |head: &Head| head.kind == "Status";
    let head = decode(body).ok().filter(is_status).unwrap_or_default();
    let answered = || format!("the API server answered {status}");
    let message = head.message.unwrap_or_else(answered);
    refusal(status.as_u16(), &head.reason, &message, is_write)
}

/// Classifies an error status by what the caller may conclude from it.
pub fn refusal(status: u16, reason: &str, message: &str, is_write: bool) -> CallError {
    let code = match status {
        // Admission, quotas and terminating namespaces answer 403 with the same reason, so the
        // API server's wording is all that tells a missing RBAC rule from those.
        403 if message.contains("\" cannot ") => Code::MissingRbac,
        // From a proxy or a timed-out etcd, these can follow a commit.
        500 | 502 | 504 if is_write => Code::UnknownOutcome,
        _ => Code::Api,
    };
    CallError {
        status: Some(status),
        reason: Some(reason.to_owned()).filter(|reason| !reason.is_empty()),
        ..code.because(shorten(message.into(), MESSAGE_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_api_servers_words_are_quoted() {
        let message =
            |body: &str| refusal_in(StatusCode::FORBIDDEN, body.as_bytes(), false).message;
        assert_eq!(message(r#"{"kind": "Status", "message": "no"}"#), "no");
        for body in [r#"{"message": "hunter2"}"#, "hunter2"] {
            assert_eq!(message(body), "the API server answered 403 Forbidden");
            assert!(check_is_api_server(body.as_bytes()).is_err());
        }
    }

    #[test]
    fn refusals_are_told_apart() {
        let rbac = r#"nodes is forbidden: User "a" cannot list resource "nodes""#;
        for (status, message, is_write, expected) in [
            (403, rbac, false, Code::MissingRbac),
            (403, "exceeded quota", true, Code::Api),
            (409, "", true, Code::Api),
            (429, "", true, Code::Api),
            (504, "", false, Code::Api),
            (504, "", true, Code::UnknownOutcome),
        ] {
            assert_eq!(refusal(status, "", message, is_write).code, expected);
        }
    }
}
