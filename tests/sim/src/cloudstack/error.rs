//! How the API refuses a call, or reports a job that failed.

use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    /// The error code, which is also the HTTP status unless the error comes from a job.
    pub code: u16,
    pub text: String,
}

impl Error {
    pub fn new(code: u16, text: impl Into<String>) -> Self {
        Self {
            code,
            text: text.into(),
        }
    }

    pub fn invalid(text: impl Into<String>) -> Self {
        Self::new(431, text)
    }

    pub fn internal(text: impl Into<String>) -> Self {
        Self::new(530, text)
    }

    pub fn denied(text: impl Into<String>) -> Self {
        Self::new(531, text)
    }

    pub fn injected(code: u16) -> Self {
        Self::new(code, format!("Simulated failure {code}"))
    }

    pub fn body(&self) -> Value {
        let exception = match self.code {
            401 => None,
            431 => Some(4350),
            531 => Some(4365),
            535 => Some(4370),
            _ => Some(9999),
        };
        json!({
            "uuidList": [],
            "errorcode": self.code,
            "cserrorcode": exception,
            "errortext": self.text,
        })
    }
}

/// Refuses with 431 unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::cloudstack::error::Error::invalid(format!($($text)+)));
        }
    };
}
pub(crate) use require;
