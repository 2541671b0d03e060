//! The ways in which a backend is down.

use std::fmt;

use crate::kube::{CallResult, Code};
use crate::sandbox::HttpResponse;

const EXPLANATION: &str = "capwasm check acts as if the backend were down";

#[derive(Clone, Copy)]
pub enum Outage {
    Unreachable,
    Refusing(u16, &'static str),
}

impl Outage {
    pub const ALL: [Self; 3] = [
        Self::Unreachable,
        Self::Refusing(401, "Unauthorized"),
        Self::Refusing(503, "Service Unavailable"),
    ];

    /// Returns the answer to each HTTP request. None is sent, so a real backend locks no account.
    pub fn answer(self) -> CallResult<HttpResponse> {
        match self {
            Self::Unreachable => {
                Err(Code::NotSent.because(format!("connection refused ({EXPLANATION})")))
            }
            Self::Refusing(status, phrase) => Ok(HttpResponse {
                status,
                reason_phrase: phrase.into(),
                headers: vec![("content-type".into(), "text/plain".into())],
                body: EXPLANATION.into(),
            }),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable => f.write_str("the backend was unreachable"),
            Self::Refusing(status, _) => write!(f, "the backend answered {status}"),
        }
    }
}
