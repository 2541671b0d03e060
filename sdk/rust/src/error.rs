//! The error type of passes and host calls.

use std::fmt;

/// The result of a pass, or of a call in it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a failed pass or host call.
///
/// Returned from a pass, it shows on the subject with its reason and message. Any
/// standard error converts into it with `?`, under the reason `ReconcileFailed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    reason: String,
    message: String,
    retry: bool,
    code: Option<Code>,
    status: Option<u16>,
    api_reason: Option<String>,
}

/// The class of a failed host call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// `plugin.yaml` does not allow the call.
    NotGranted,
    /// No grant can allow the call.
    Protected,
    /// The call is granted, but the API server refused the host.
    MissingRbac,
    /// The API server refused; see [`Error::status`] and [`Error::api_reason`].
    Api,
    /// The cluster does not serve that kind or version.
    UnknownKind,
    /// The call's arguments are invalid.
    Invalid,
    /// A body exceeds the pass's size limit.
    TooLarge,
    /// The other side is unavailable, and nothing happened.
    NotSent,
    /// The request was sent, and may have taken effect.
    UnknownOutcome,
    /// The subject does not own the machine or resource.
    NotOwner,
    /// Another installation of the backend holds the subject's resources.
    WrongBackend,
    /// The pass has to wait. The SDK's functions return this as [`Progress`](crate::Progress).
    Pending,
    /// An earlier operation or shared fetch has failed, and is not tried again yet.
    Failed,
}

impl Code {
    /// Reports whether the call certainly had no effect. It returns false for [`Api`](Self::Api),
    /// where that depends on the status.
    pub fn changed_nothing(self) -> bool {
        !matches!(self, Self::Api | Self::TooLarge | Self::UnknownOutcome)
    }
}

impl Error {
    /// Creates a failure that the host retries with backoff. `reason` is one word in CamelCase, and
    /// `message` tells the user what to do.
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            retry: true,
            code: None,
            status: None,
            api_reason: None,
        }
    }

    /// Creates a failure that retrying cannot fix. The next pass runs only when the subject
    /// changes, or something else that this pass read.
    pub fn no_retry(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            retry: false,
            ..Self::new(reason, message)
        }
    }

    pub(crate) fn from_host(code: Code, message: impl Into<String>) -> Self {
        let reason = match code {
            Code::NotGranted => "NotGranted",
            Code::Protected => "Protected",
            Code::MissingRbac => "MissingRBAC",
            Code::Api => "APIError",
            Code::UnknownKind => "UnknownKind",
            Code::Invalid => "InvalidCall",
            Code::TooLarge => "TooLarge",
            Code::NotSent => "Unreachable",
            Code::UnknownOutcome => "UnknownOutcome",
            Code::NotOwner => "NotOwner",
            Code::WrongBackend => "WrongBackend",
            Code::Pending => "Pending",
            Code::Failed => "Failed",
        };
        Self {
            code: Some(code),
            retry: code != Code::Failed,
            ..Self::new(reason, message)
        }
    }

    pub(crate) fn with_api_response(
        mut self,
        status: Option<u16>,
        api_reason: Option<String>,
    ) -> Self {
        if let (Some(Code::Api | Code::Pending | Code::Failed), Some(reason)) =
            (self.code, &api_reason)
            && !reason.is_empty()
        {
            self.reason.clone_from(reason);
        }
        Self {
            status,
            api_reason,
            ..self
        }
    }

    /// Prefixes the message with the step that failed.
    #[must_use]
    pub fn context(mut self, step: impl fmt::Display) -> Self {
        self.message = format!("{step}: {}", self.message);
        self
    }

    /// Changes the reason that shows on the subject, and nothing else.
    #[must_use]
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = reason.into();
        self
    }

    /// Records the HTTP status with which a server answered, for [`status`](Self::status).
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Returns the reason that the host shows on the subject.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Returns the class of the failure, if it came from a host call.
    pub fn code(&self) -> Option<Code> {
        self.code
    }

    /// Returns the HTTP status, if a server responded.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Returns the reason that the API server gave, such as `Invalid`.
    pub fn api_reason(&self) -> Option<&str> {
        self.api_reason.as_deref()
    }

    /// Reports whether a create failed because the name is in use.
    pub fn is_already_exists(&self) -> bool {
        self.api_reason() == Some("AlreadyExists")
    }

    /// Reports whether a write failed because the object was changed or replaced since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(Code::Api) && self.status == Some(409) && !self.is_already_exists()
    }

    /// Reports whether a write failed because the object does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(Code::Api) && self.status == Some(404)
    }

    pub(crate) fn retries(&self) -> bool {
        self.retry
    }

    /// Adds a later error without hiding this one.
    pub(crate) fn followed_by(mut self, later: &Self) -> Self {
        self.message = format!("{}; then {later}", self.message);
        self.retry |= later.retry;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// This conversion is why `Error` cannot implement `std::error::Error` itself.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            message = format!("{message}: {cause}");
        }
        Self::new("ReconcileFailed", message)
    }
}
