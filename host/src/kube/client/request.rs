//! A request to an API server.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde::Serialize;

use crate::kube::error::{CallResult, Code};

const JSON: &str = "application/json";

pub(super) type Target = (Method, String);

#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    accept: &'static str,
    content_type: &'static str,
    body: Bytes,
    pub(super) deadline: Option<Duration>,
    pub(super) is_page: bool,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            deadline: None,
            is_page: false,
        }
    }

    /// The body of a `PATCH` is a merge patch.
    pub fn write(method: Method, path: String, body: &impl Serialize) -> Self {
        let content_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => JSON,
        };
        Self {
            method,
            content_type,
            body: serde_json::to_vec(body)
                .expect("an object has string keys only")
                .into(),
            ..Self::get(path)
        }
    }

    /// Applies a whole object on the server, and takes its fields over from other managers.
    pub fn apply(path: String, object: &impl Serialize, manager: &str) -> Self {
        let request = Self {
            content_type: "application/apply-patch+yaml",
            ..Self::write(Method::PATCH, path, object)
        };
        request.with("fieldManager", manager).with("force", true)
    }

    #[must_use]
    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    #[must_use]
    pub fn accepting(mut self, media_type: &'static str) -> Self {
        self.accept = media_type;
        self
    }

    /// Asks for a page of a list, whose reply may be larger than any one object.
    #[must_use]
    pub fn paged(mut self, limit: usize) -> Self {
        self.is_page = true;
        self.with("limit", limit)
    }

    /// Replaces the default timeout.
    #[must_use]
    pub fn within(mut self, deadline: Duration) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Returns what a pause applies to. A list and its watch have the same target.
    pub(super) fn target(&self) -> Target {
        (self.method.clone(), self.path.clone())
    }

    pub(super) fn build(self) -> CallResult<http::Request<Bytes>> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(self.query).finish();
        let request = http::Request::builder()
            .method(self.method)
            .uri(format!("{}?{query}", self.path))
            .header(ACCEPT, self.accept)
            .header(CONTENT_TYPE, self.content_type);
        let request = request.body(self.body);
        request.map_err(|error| Code::Invalid.because(error.to_string()))
    }
}
