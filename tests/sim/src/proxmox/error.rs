//! The errors with which the API refuses a call.

use std::collections::BTreeMap;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub status: u16,
    pub phrase: String,
    /// What is wrong with each parameter.
    pub errors: BTreeMap<String, String>,
    pub body: Body,
}

/// What the response to an error holds, which depends on the part of the server that sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Json,
    /// The phrase from 8.4 on, and nothing before.
    Text,
    Empty,
}

/// Fails with a 500 unless the condition holds.
pub fn ensure(condition: bool, otherwise: impl Into<String>) -> Result<()> {
    condition
        .then_some(())
        .ok_or_else(|| Error::failed(otherwise))
}

impl Error {
    pub fn new(status: u16, phrase: impl Into<String>) -> Self {
        Self {
            status,
            phrase: phrase.into(),
            errors: BTreeMap::new(),
            body: Body::Json,
        }
    }

    pub fn failed(phrase: impl Into<String>) -> Self {
        Self::new(500, phrase)
    }

    pub fn parameter(name: &str, text: impl Into<String>) -> Self {
        Self::parameters([(name.into(), text.into())].into())
    }

    pub fn parameters(errors: BTreeMap<String, String>) -> Self {
        Self {
            errors,
            ..Self::new(400, "Parameter verification failed.")
        }
    }

    pub fn forbidden(why: &str) -> Self {
        Self::new(403, format!("Permission check failed ({why})"))
    }

    /// A request that the HTTP server refuses before it reaches the API.
    pub fn malformed(status: u16, phrase: impl Into<String>) -> Self {
        Self {
            body: Body::Text,
            ..Self::new(status, phrase)
        }
    }

    pub fn unauthorized() -> Self {
        Self::new(401, "invalid token value!").bare()
    }

    pub fn unreachable() -> Self {
        Self::new(595, "No route to host").bare()
    }

    pub fn injected(status: u16) -> Self {
        match status {
            401 => Self::unauthorized(),
            403 => Self::new(403, "Permission check failed"),
            595 => Self::unreachable(),
            596 => Self::new(596, "Connection timed out").bare(),
            _ => Self::new(status, "injected failure"),
        }
    }

    pub fn bare(self) -> Self {
        Self {
            body: Body::Empty,
            ..self
        }
    }

    /// The phrase, and then each parameter's error.
    pub fn text(&self) -> String {
        let errors = self.errors.iter();
        errors.fold(self.phrase.clone(), |text, (name, error)| {
            format!("{text} {name}: {error}")
        })
    }
}
