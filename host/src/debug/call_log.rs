//! Logs the writes, HTTP requests and failed reads of one pass, for `explain` and `diff`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::kube::CallResult;
use crate::reconcile::HostState;
use crate::sandbox::{Call, HostCalls, Reply};

/// How many of the latest calls are kept. Those within the subject's namespace and the others each
/// have this limit, or a tenant could count the calls that it may not see.
const MAX_CALLS: usize = 32;

/// A pass's [`HostState`], or a wrapper around it.
pub trait CallLayer: HostCalls {
    fn state(&self) -> &HostState;
}

impl CallLayer for HostState {
    fn state(&self) -> &HostState {
        self
    }
}

/// A call and its result, without secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedCall {
    pub call: String,
    /// `ok`, `unanswered`, an HTTP status, or the code of an error.
    pub result: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether the call concerned only the subject's namespace or its workload cluster.
    #[serde(skip)]
    pub is_within_namespace: bool,
}

impl fmt::Display for LoggedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{} → {}: {}", self.call, self.result, self.message);
        f.write_str(&line.trim_end_matches([':', ' ']).replace('\n', " "))
    }
}

pub struct CallLog<H> {
    pub inner: H,
    pub calls: Vec<LoggedCall>,
}

impl<H: CallLayer> CallLog<H> {
    pub fn new(inner: H) -> Self {
        Self {
            inner,
            calls: Vec::new(),
        }
    }

    /// Logs a call before its answer, which never comes if the pass runs out of time.
    fn begin(&mut self, call: &Call) {
        self.calls.push(LoggedCall {
            call: call.summary(&self.inner.state().redactor),
            result: "unanswered".into(),
            message: String::new(),
            is_within_namespace: false,
        });
    }

    /// Adds the answer to the latest call, and drops the oldest call if there are too many.
    fn end(&mut self, answer: &CallResult<Reply>, is_about_own_cluster: bool) {
        let state = self.inner.state();
        let namespace = &state.subject.stored().key.namespace;
        let is_within = is_about_own_cluster || state.queried_namespace.as_ref() == Some(namespace);
        let logged = self.calls.last_mut().expect("the call has begun");
        logged.is_within_namespace = is_within;
        logged.result = match answer {
            Ok(Reply::Http(response)) => response.status.to_string(),
            Ok(_) => "ok".into(),
            Err(error) => {
                logged.message = state.sanitize(error.message.clone());
                error.code.as_str().into()
            }
        };
        let is_alike = |call: &LoggedCall| call.is_within_namespace == is_within;
        if self.calls.iter().filter(|call| is_alike(call)).count() > MAX_CALLS
            && let Some(oldest) = self.calls.iter().position(is_alike)
        {
            self.calls.remove(oldest);
        }
    }
}

#[async_trait::async_trait]
impl<H: CallLayer> HostCalls for CallLog<H> {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        // No HTTP request counts as within the namespace. Its URL may come from the settings, or
        // name what another namespace has at the backend.
        let is_about_own_cluster = matches!(
            call,
            Call::Context(..) | Call::BootstrapData | Call::Operation(_)
        ) || call.is_in_workload_cluster();
        let has_effect = call.has_external_effect();
        if has_effect {
            self.begin(&call);
        }
        // A read is summarized only if it fails, which is rare.
        let read = call.is_fallible_read().then(|| call.clone());
        let answer = self.inner.call(call).await;
        let failed_read = read.filter(|_| answer.is_err());
        if let Some(read) = &failed_read {
            self.begin(read);
        }
        if has_effect || failed_read.is_some() {
            self.end(&answer, is_about_own_cluster);
        }
        answer
    }
}

impl<H: CallLayer> CallLayer for CallLog<H> {
    fn state(&self) -> &HostState {
        self.inner.state()
    }
}
