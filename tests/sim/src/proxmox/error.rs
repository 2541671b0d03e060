//! The errors with which the API refuses a call.

use std::collections::BTreeMap;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub status: u16,
    pub phrase: String,
    /// What is wrong with each parameter.
    pub errors: BTreeMap<String, String>,
    /// Whether the response has a JSON body. Only the API's own handlers send one.
    pub has_body: bool,
}

impl Error {
    pub fn new(status: u16, phrase: impl Into<String>) -> Self {
        Self {
            status,
            phrase: phrase.into(),
            errors: BTreeMap::new(),
            has_body: true,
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

    pub fn unauthorized() -> Self {
        Self::new(401, "Authentication failed!").bare()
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
            has_body: false,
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
