//! Describes a host call in one line, without anything that may be secret.

use serde_json::{Value, json};

use crate::capi::rules::operation::OperationCall;
use crate::kube::Side;
use crate::sandbox::call::{Namespace, SharedCall};
use crate::sandbox::{Call, HttpRequest, Query};
use crate::util::Redactor;
use crate::util::json_diff::Change;
use crate::util::redact::HIDDEN;
use crate::util::text::shorten;

/// A parameter with one of these in its name is hidden.
const SENSITIVE_WORDS: [&str; 8] = [
    "auth", "cred", "data", "key", "pass", "secret", "sig", "token",
];
/// A longer value is hidden, because it is no ID and may encode anything.
const MAX_PARAMETER_BYTES: usize = 64;
const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const MAX_BODY_BYTES: usize = 16 * 1024;
const MAX_LINE_BYTES: usize = 512;

impl Call {
    pub fn summary(&self, redactor: &Redactor) -> String {
        let about = |verb, query: &Query| format!("{verb} {}", query.summary());
        let line = match self {
            Self::Phase => "read the phase".into(),
            Self::Subject => "read the subject".into(),
            Self::Settings => "read the settings".into(),
            Self::Lane => "read the lane".into(),
            Self::Context(relative, _) => format!("read the {relative:?}"),
            Self::BootstrapData => "read the bootstrap data".into(),
            Self::Mark => "read the mark".into(),
            Self::CheckOwner { what, .. } => format!("check the owner of {what}"),
            Self::SetBackend(id) => format!("record the backend {id}"),
            Self::CheckBackend(id) => format!("check the backend {id}"),
            Self::ReportBackendUnavailable => "report that the backend is unavailable".into(),
            Self::SetReader(Some(reader)) => format!("set the reader {}", reader.user),
            Self::SetReader(None) => "remove the reader".into(),
            Self::Stage(_) | Self::StageEdit(_) => "change the subject".into(),
            Self::State => "read the state".into(),
            Self::SetState(_) => "change the state".into(),
            Self::ClaimAddress(_) => "claim an address".into(),
            Self::SetNodeProviderId { id, .. } => format!("give a Node the provider ID {id}"),
            Self::Operation(call) => match call {
                OperationCall::Last => "read the operation".into(),
                OperationCall::Check(name) => format!("ask whether it may {name}"),
                OperationCall::Begin { name, .. } => format!("begin to {name}"),
                OperationCall::Accept { .. } => "say that the request was accepted".into(),
                OperationCall::Abort { .. } => "say that the request has failed".into(),
                OperationCall::Report { state, .. } => format!("report the job as {state}"),
                OperationCall::Restore(_) => "replace the operation".into(),
            },
            Self::Shared(SharedCall::Lock(_) | SharedCall::TryLock(_)) => "take a lock".into(),
            Self::Shared(SharedCall::Unlock(_)) => "release a lock".into(),
            Self::Shared(SharedCall::Get { .. }) => "read a shared result".into(),
            Self::Shared(_) => "share a result".into(),
            Self::Save => "save the subject".into(),
            Self::SetCondition(it) => format!("set the condition {} to {}", it.type_, it.status),
            Self::RemoveCondition(type_) => format!("remove the condition {type_}"),
            Self::SetResult(_) => "report a result to Cluster API".into(),
            Self::BlockMove(true) => "block a move".into(),
            Self::BlockMove(false) => "allow a move".into(),
            Self::RequeueAfter(delay) => format!("run again after {delay:?}"),
            Self::Get(query) => about("get", query),
            Self::List(query) => about("list", query),
            Self::Create(query, _) => about("create", query),
            Self::Patch(query, _) | Self::Update(query, ..) => about("patch", query),
            Self::Delete(query) => about("delete", query),
            Self::Http(request) => request.summary(redactor),
            Self::Log(..) => "log".into(),
            Self::Event(_, event) => format!("send the event {}", event.reason),
            Self::Now => "read the time".into(),
            Self::Random(length) => format!("draw {length} random bytes"),
            Self::MemoGet(_) => "read the memo".into(),
            Self::MemoSet { .. } => "write the memo".into(),
        };
        shorten(redactor.clean(line), MAX_LINE_BYTES)
    }
}

impl Query {
    fn summary(&self) -> String {
        let mut text = self.kind.clone();
        match (&self.namespace, &self.name) {
            (Namespace::Named(namespace), Some(name)) => text += &format!(" {namespace}/{name}"),
            (Namespace::Named(namespace), None) => text += &format!(" in {namespace}"),
            (_, Some(name)) => text += &format!(" {name}"),
            (_, None) => {}
        }
        text.extend((self.side == Side::Workload).then_some(" in the workload cluster"));
        text
    }
}

impl HttpRequest {
    /// Returns the method and the URL, with the fields of a form as if they were in its query.
    pub fn line(&self) -> String {
        let is_form = self.headers.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case("content-type") && value.starts_with(FORM_TYPE)
        });
        // The URL is normalized as it is when sent, so that `/read/../destroy` cannot pass for a read.
        let url = url::Url::parse(&self.url).map(|mut url| {
            _ = url.set_username("");
            _ = url.set_password(None);
            url.set_fragment(None);
            String::from(url)
        });
        let mut line = format!("{} {}", self.method, url.as_deref().unwrap_or("[no URL]"));
        if is_form && !self.body.is_empty() {
            line.push(if line.contains('?') { '&' } else { '?' });
            line += &String::from_utf8_lossy(&self.body);
        }
        line
    }

    fn summary(&self, redactor: &Redactor) -> String {
        let field = |name: &str, value: &str| {
            let lower = name.to_ascii_lowercase();
            let is_sensitive = SENSITIVE_WORDS.iter().any(|word| lower.contains(word));
            if is_sensitive || value.len() > MAX_PARAMETER_BYTES {
                format!("{name}={HIDDEN}")
            } else {
                format!("{name}={}", redactor.clean(value.into()))
            }
        };
        let mut line = self.line();
        if let Some((place, query)) = line.split_once('?') {
            let pairs =
                form_urlencoded::parse(query.as_bytes()).map(|(name, value)| field(&name, &value));
            line = format!("{place}?{}", Vec::from_iter(pairs).join("&"));
        }
        let is_small = self.body.len() <= MAX_BODY_BYTES;
        if is_small && let Ok(body @ Value::Object(_)) = serde_json::from_slice(&self.body) {
            let shown = |Change { path, to, .. }| match to {
                Value::String(text) => field(&path, &text),
                // The items have no names by which to tell whether they are sensitive.
                Value::Array(_) => format!("{path}={HIDDEN}"),
                other => field(&path, &other.to_string()),
            };
            let fields = Change::all(&json!({}), &body).into_iter().map(shown);
            line += &format!(" {{{}}}", Vec::from_iter(fields).join(", "));
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_shows_its_command_and_none_of_its_keys() {
        let mut redactor = Redactor::default();
        redactor.learn(b"hunter/2");
        let call = Call::Http(HttpRequest {
            method: "POST".into(),
            url: "https://me:pw@a.example/read/../api?apiKey=k#part".into(),
            headers: vec![("Content-Type".into(), FORM_TYPE.into())],
            body: format!("command=deploy&note=hunter%2F2&blob={}", "x".repeat(65)).into(),
            ..HttpRequest::default()
        });
        let expected =
            "POST https://a.example/api?apiKey=[hidden]&command=deploy&note=[secret]&blob=[hidden]";
        assert_eq!(call.summary(&redactor), expected);
    }

    #[test]
    fn a_json_body_is_shown_in_the_same_way() {
        let body = json!({"cpus": 2, "login": {"password": "short"}, "files": [{"key": "k"}]});
        let summary = |body: Value| {
            let call = Call::Http(HttpRequest {
                method: "PUT".into(),
                url: "https://a.example".into(),
                body: body.to_string().into(),
                ..HttpRequest::default()
            });
            call.summary(&Redactor::default())
        };
        let expected = "PUT https://a.example/ {cpus=2, files=[hidden], login.password=[hidden]}";
        assert_eq!(summary(body), expected);
        assert_eq!(summary(json!({})), "PUT https://a.example/ {}");
    }
}
