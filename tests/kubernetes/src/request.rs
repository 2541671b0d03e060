//! Reads the verb, the target and the parameters of an HTTP request.

use std::collections::HashMap;

use bytes::Bytes;
use http::{Method, header};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    selector,
    status::{Result, Status},
};

const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

/// `timeout`, `pretty` and `fieldManager` are accepted and have no effect.
const KNOWN_PARAMETERS: [&str; 14] = [
    "allowWatchBookmarks",
    "continue",
    "dryRun",
    "fieldManager",
    "fieldSelector",
    "fieldValidation",
    "force",
    "labelSelector",
    "limit",
    "pretty",
    "resourceVersion",
    "timeout",
    "timeoutSeconds",
    "watch",
];

pub struct Request {
    pub uri: http::Uri,
    pub verb: &'static str,
    /// It is `None` for discovery and the health endpoints.
    pub target: Option<Target>,
    pub content_type: String,
    accept: String,
    parameters: HashMap<String, String>,
    body: Bytes,
}

/// The parts of a resource's path. A part that the path lacks is empty.
#[derive(Clone, Default)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
}

impl Target {
    fn parse(path: &str) -> Option<Self> {
        let segments = Vec::from_iter(path.trim_matches('/').split('/'));
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] | ["namespaces", _] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let decode = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into();
        Some(Self {
            group: group.into(),
            version: version.into(),
            namespace: decode(namespace),
            plural: decode(rest.first()?),
            name: decode(rest.get(1).unwrap_or(&"")),
            subresource: rest.get(2..).unwrap_or_default().join("/"),
        })
    }

    /// RBAC and the audit log treat a namespace as an object inside itself.
    pub fn authorized_namespace(&self) -> &str {
        if self.plural == "namespaces" {
            &self.name
        } else {
            &self.namespace
        }
    }

    /// The resource as RBAC names it, such as `servers/status`.
    pub fn resource(&self) -> String {
        match &*self.subresource {
            "" => self.plural.clone(),
            subresource => format!("{}/{subresource}", self.plural),
        }
    }
}

impl Request {
    pub fn parse(head: &http::request::Parts, body: Bytes) -> Self {
        let query = head.uri.query().unwrap_or_default();
        let parameters: HashMap<_, _> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let target = Target::parse(head.uri.path());
        let is_collection = target.as_ref().is_some_and(|target| target.name.is_empty());
        let is_watch =
            matches!(parameters.get("watch"), Some(flag) if flag == "true" || flag == "1");
        let verb = match head.method {
            Method::GET if is_collection && is_watch => "watch",
            Method::GET if is_collection => "list",
            Method::GET => "get",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if is_collection => "deletecollection",
            Method::DELETE => "delete",
            _ => "unknown",
        };
        let header = |name| {
            let value = head.headers.get(name).and_then(|value| value.to_str().ok());
            value.unwrap_or_default().to_owned()
        };
        Self {
            uri: head.uri.clone(),
            verb,
            target,
            content_type: header(header::CONTENT_TYPE),
            accept: header(header::ACCEPT),
            parameters,
            body,
        }
    }

    /// Refuses the parameters and the formats of replies that the simulator would ignore.
    pub fn check_supported(&self) -> Result<()> {
        let mut names = self.parameters.keys();
        if let Some(name) = names.find(|name| !KNOWN_PARAMETERS.contains(&name.as_str())) {
            return Err(Status::unsupported(format!("the parameter {name}")));
        }
        let preferred = self.accept.split(',').next().unwrap_or_default();
        if !["", "*/*", "application/json"].contains(&preferred) && !self.wants_metadata_only() {
            return Err(Status::unsupported(format!("replies in {preferred}")));
        }
        Ok(())
    }

    /// RBAC and the audit log treat a list or watch of a single name as a request for that name.
    pub fn authorized_name(&self) -> &str {
        match self.verb {
            "list" | "watch" => selector::single_name(self.parameter("fieldSelector")),
            _ => self.target.as_ref().map_or("", |target| &target.name),
        }
    }

    pub fn wants_metadata_only(&self) -> bool {
        self.accept
            .starts_with("application/json;as=PartialObjectMetadata")
    }

    /// The value of a query parameter, which is empty if the request lacks it.
    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>> {
        match self.parameter(name) {
            "" => Ok(None),
            text => text.parse().map(Some).map_err(Status::bad_request),
        }
    }

    /// The body, which is null if the request has none.
    pub fn json(&self) -> Result<Value> {
        if self.body.is_empty() {
            return Ok(Value::Null);
        }
        if self.body.len() > MAX_BODY_BYTES {
            let message = format!("Request entity too large: limit is {MAX_BODY_BYTES}");
            return Err(Status::new(413, "RequestEntityTooLarge", message));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            if self.content_type.contains("json") && !error.to_string().contains("recursion") {
                Status::bad_request(error)
            } else {
                Status::unsupported(format!("this body of {}: {error}", self.content_type))
            }
        })
    }
}
