//! The errors that the API server answers with.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::resource::Resource;

pub type Result<T> = std::result::Result<T, Status>;

#[derive(Debug)]
pub struct Status {
    pub code: u16,
    pub message: String,
    reason: &'static str,
    causes: Vec<Value>,
}

impl Status {
    pub const UNSUPPORTED: u16 = 501;

    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            reason,
            message: message.into(),
            causes: Vec::new(),
        }
    }

    /// A real API server would handle the request, but the simulator cannot.
    pub fn unsupported(what: impl Display) -> Self {
        let message = format!("the API server simulator does not implement {what}");
        Self::new(Self::UNSUPPORTED, "NotImplemented", message)
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message.to_string())
    }

    /// The result of a patch cannot be read as an object of its kind.
    pub fn invalid_patch(why: String) -> Self {
        let mut status = Self::new(422, "Invalid", format!("patch: Invalid value: {why}"));
        let cause = json!({"field": "patch", "reason": "FieldValueInvalid", "message": why});
        status.causes.push(cause);
        status
    }

    pub fn unknown_path() -> Self {
        let message = "the server could not find the requested resource";
        Self::new(404, "NotFound", message)
    }

    pub fn not_found(resource: &str, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{resource} {name:?} not found"))
    }

    pub fn forbidden(resource: &str, name: &str, why: impl Display) -> Self {
        let message = match name {
            "" => format!("{resource} is forbidden: {why}"),
            _ => format!("{resource} {name:?} is forbidden: {why}"),
        };
        Self::new(403, "Forbidden", message)
    }

    pub fn conflict(resource: &str, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(409, "Conflict", message)
    }

    #[must_use]
    pub fn with_code(self, code: u16, reason: &'static str) -> Self {
        Self {
            code,
            reason,
            ..self
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
            "details": {"causes": self.causes},
        })
    }
}

/// Everything that is wrong with the fields of one object.
#[derive(Default)]
pub struct FieldErrors(Vec<FieldError>);

struct FieldError {
    field: String,
    reason: &'static str,
    message: String,
}

impl FieldErrors {
    /// `reason` is a cause type without its prefix `FieldValue`.
    pub fn add(&mut self, field: &str, reason: &'static str, message: impl Into<String>) {
        self.0.push(FieldError {
            field: if field.is_empty() { "<nil>" } else { field }.into(),
            reason,
            message: message.into(),
        });
    }

    pub fn invalid(&mut self, field: &str, value: impl Into<Value>, why: impl Display) {
        let message = format!("Invalid value: {}: {why}", value.into());
        self.add(field, "Invalid", message);
    }

    pub fn required(&mut self, field: &str) {
        self.add(field, "Required", "Required value");
    }

    pub fn forbidden(&mut self, field: &str, why: impl Display) {
        self.add(field, "Forbidden", format!("Forbidden: {why}"));
    }

    pub fn duplicate(&mut self, field: &str, value: &Value) {
        self.add(field, "Duplicate", format!("Duplicate value: {value}"));
    }

    pub fn too_long(&mut self, field: &str, limit: usize) {
        let message = format!("Too long: may not be more than {limit} bytes");
        self.add(field, "TooLong", message);
    }

    pub fn not_supported(&mut self, field: &str, value: &Value, supported: &[Value]) {
        let supported = Vec::from_iter(supported.iter().map(Value::to_string)).join(", ");
        let message = format!("Unsupported value: {value}: supported values: {supported}");
        self.add(field, "NotSupported", message);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the object is too malformed for CEL rules to be evaluated on it.
    pub fn block_rules(&self) -> bool {
        const BLOCKING: [&str; 5] = [
            "NotSupported",
            "Required",
            "TooLong",
            "TooMany",
            "TypeInvalid",
        ];
        self.0.iter().any(|error| BLOCKING.contains(&error.reason))
    }

    pub fn into_result(self, resource: &Resource, name: &str) -> Result<()> {
        let describe = |error: &FieldError| format!("{}: {}", error.field, error.message);
        let summary = match &self.0[..] {
            [] => return Ok(()),
            [only] => describe(only),
            all => format!("[{}]", Vec::from_iter(all.iter().map(describe)).join(", ")),
        };
        let kind = resource.qualify(&resource.kind);
        let mut status = Status::new(
            422,
            "Invalid",
            format!("{kind} {name:?} is invalid: {summary}"),
        );
        status.causes.extend(self.0.iter().map(|error| {
            let reason = format!("FieldValue{}", error.reason);
            json!({"field": error.field, "reason": reason, "message": error.message})
        }));
        Err(status)
    }
}
