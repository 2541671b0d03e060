//! Sends writes to the API server, and puts each reply into the cache before the writer sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use super::cluster::Cache;
use super::latest_objects::Fact;
use super::object::Object;
use super::read_set::Effect;
use crate::kube::client::api::{Request, decode};
use crate::kube::metadata::{finalizers, is_terminating};
use crate::kube::{Account, CallError, CallResult, Code, Key, Resource, Selection};
use crate::util::merge_patch;

const OUTCOME_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What a write left behind.
pub struct Stored {
    /// The object's last state. It is `None` if the reply to a delete did not include that.
    pub object: Option<Arc<Object>>,
    pub is_gone: bool,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub resource: Arc<Resource>,
    /// The name is empty for a create that has the API server generate one.
    pub key: Key,
    pub operation: Operation,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Create(Value),
    Patch {
        patch: Value,
        subresource: Option<String>,
        version: Option<u64>,
    },
    Delete {
        uid: Option<String>,
        version: Option<u64>,
    },
}

impl Operation {
    /// Deletes without preconditions.
    pub const DELETE: Self = Self::Delete {
        uid: None,
        version: None,
    };

    /// Returns a merge patch of the main resource. With `version`, the patch is conditional.
    pub fn patch(patch: Value, version: Option<u64>) -> Self {
        Self::Patch {
            patch,
            subresource: None,
            version,
        }
    }
}

impl Write {
    pub fn new(resource: impl Into<Arc<Resource>>, key: Key, operation: Operation) -> Self {
        Self {
            resource: resource.into(),
            key,
            operation,
        }
    }

    /// Sends the write once. After success or a conflict, the cache has the object's current state.
    pub(super) async fn perform(&self, cache: &Cache) -> CallResult<(Stored, Effect)> {
        let before = cache.peek(&self.resource, &self.key);
        let (reply, deleted_uid) = match cache.api.send(self.request()).await {
            Ok(body) => self.read_reply(&body)?,
            Err(error) if error.is_not_found() && self.is_delete() => (None, None),
            Err(error) => {
                // The writer relied on an outdated cache, and is about to read it again.
                if error.is_conflict() || (error.is_not_found() && before.is_some()) {
                    _ = cache.fetch(&self.resource, &self.key).await;
                }
                return Err(self.with_context(error));
            }
        };
        let after = match &reply {
            Some(object) if self.remains(&object.value()) => {
                cache.learn(&self.resource, Fact::Present(Arc::clone(object)))?;
                Some(Arc::clone(object))
            }
            Some(object) => {
                cache.learn(&self.resource, Fact::Deleted(Arc::clone(object)))?;
                None
            }
            None => {
                let is_deleted = |known: &&Arc<Object>| Some(&*known.uid) == deleted_uid.as_deref();
                let deleted = before.as_ref().filter(is_deleted);
                self.read_back(cache, deleted).await?
            }
        };
        let effect = self.effect(before, after)?;
        let is_gone = effect.after.is_none();
        let object = reply.or_else(|| effect.after.clone());
        Ok((Stored { object, is_gone }, effect))
    }

    fn request(&self) -> Request {
        let path = |subresource| self.resource.object_path(&self.key, subresource);
        let request = match &self.operation {
            Operation::Create(object) => {
                let path = self.resource.collection_path(self.key.namespace());
                Request::write(Method::POST, path, object)
            }
            Operation::Patch {
                patch,
                subresource,
                version,
            } => {
                let mut patch = patch.clone();
                if let Some(version) = version {
                    patch["metadata"]["resourceVersion"] = version.to_string().into();
                }
                Request::write(Method::PATCH, path(subresource.as_deref()), &patch)
            }
            Operation::Delete { uid, version } => {
                let version = version.map(|version| version.to_string());
                let options = json!({
                    "propagationPolicy": "Background",
                    "preconditions": {"uid": uid, "resourceVersion": version},
                });
                return Request::write(Method::DELETE, path(None), &options);
            }
        };
        request.with("fieldValidation", "Strict")
    }

    /// A reply is the object, a `Status` with the uid of what was deleted, or
    /// something else again, such as a `Scale`.
    fn read_reply(&self, body: &[u8]) -> CallResult<(Option<Arc<Object>>, Option<String>)> {
        #[derive(serde::Deserialize)]
        struct Reply {
            kind: String,
            #[serde(default)]
            details: Value,
        }
        let reply: Reply = decode(body)?;
        if reply.kind == self.resource.kind {
            return Ok((Some(Object::parse(body, &self.resource)?), None));
        }
        let uid = reply.details["uid"].as_str().filter(|_| self.is_delete());
        Ok((None, uid.map(Into::into)))
    }

    fn is_delete(&self) -> bool {
        matches!(self.operation, Operation::Delete { .. })
    }

    /// Says whether an object that a reply shows still exists.
    fn remains(&self, object: &Value) -> bool {
        if !is_terminating(object) {
            return !self.is_delete();
        }
        !finalizers(object).is_empty() || object["metadata"]["deletionGracePeriodSeconds"] != 0
    }

    /// Finds out what became of an object that the reply does not show.
    async fn read_back(
        &self,
        cache: &Cache,
        deleted: Option<&Arc<Object>>,
    ) -> CallResult<Option<Arc<Object>>> {
        if let Some(deleted) = deleted {
            cache.learn(&self.resource, Fact::Deleted(Arc::clone(deleted)))?;
            return Ok(None);
        }
        let found = cache.fetch(&self.resource, &self.key).await;
        let found = found.map_err(|error| Code::UnknownOutcome.because(error.message))?;
        Ok(found.filter(|_| !self.is_delete()))
    }

    fn effect(
        &self,
        before: Option<Arc<Object>>,
        mut after: Option<Arc<Object>>,
    ) -> CallResult<Effect> {
        let (patch, precondition) = match &self.operation {
            Operation::Create(_) => (None, None),
            Operation::Patch { patch, version, .. } => (Some(patch.clone()), *version),
            Operation::Delete { version, .. } => {
                let after = after.as_deref().map(Object::value).unwrap_or_default();
                let metadata = json!({
                    "deletionTimestamp": after["metadata"]["deletionTimestamp"],
                    "deletionGracePeriodSeconds": after["metadata"]["deletionGracePeriodSeconds"],
                });
                (Some(json!({"metadata": metadata})), *version)
            }
        };
        if let Some(object) = &mut after {
            *object = object.as_cached(&self.resource)?;
        }
        Ok(Effect {
            key: after.as_ref().map_or(&self.key, |it| &it.key).clone(),
            before,
            after,
            patch,
            precondition,
        })
    }

    fn with_context(&self, mut error: CallError) -> CallError {
        // These errors can quote the request, and so the Secret's data.
        if self.resource.is_secrets() && matches!(error.status, Some(400 | 422)) {
            error.message = "the API server found it invalid".into();
        }
        let verb = match self.operation {
            Operation::Create(_) => "creating",
            Operation::Patch { .. } => "patching",
            Operation::Delete { .. } => "deleting",
        };
        error.during(format!("{verb} {} {}", self.resource.kind, self.key))
    }

    /// After an unknown outcome, waits until the cache shows whether the write
    /// happened: either its result is there, or the API server has given up on it.
    pub(super) async fn await_outcome(&self, cache: &Cache, sent: Instant) {
        loop {
            let is_overdue = sent.elapsed() > cache.api.deadline() + OUTCOME_POLL_INTERVAL;
            let is_decided = if !self.key.name.is_empty() {
                let found = cache.fetch(&self.resource, &self.key).await;
                found.map(|found| is_overdue || self.is_decided_by(found.as_deref()))
            } else if is_overdue {
                self.list_again(cache).await.map(|()| true)
            } else {
                Ok(false)
            };
            // A refusal would be repeated. A workload cluster may never come back,
            // and is listed anew if it does.
            let gives_up = |error: CallError| {
                let is_transient =
                    error.is_unanswered() || matches!(error.status, Some(429 | 500..));
                is_overdue && (!is_transient || cache.api.breaker().is_some())
            };
            if is_decided.unwrap_or_else(gives_up) {
                return;
            }
            tokio::time::sleep(OUTCOME_POLL_INTERVAL).await;
        }
    }

    /// This finds an object whose name the API server was to pick. A store that starts later
    /// lists it anyway.
    async fn list_again(&self, cache: &Cache) -> CallResult<()> {
        let all = Selection {
            namespace: self.key.namespace().map(Into::into),
            ..Selection::default()
        };
        let host = Account::unlimited();
        for store in cache.stores_of(&self.resource, &self.key) {
            cache.fetch_all(&store, &all, &|_| false, &host).await?;
        }
        Ok(())
    }

    /// Says whether the write would change nothing if it arrived now.
    fn is_decided_by(&self, found: Option<&Object>) -> bool {
        match (&self.operation, found) {
            (Operation::Create(_), found) => found.is_some(),
            (_, None) => true,
            (Operation::Patch { patch, version, .. }, Some(found)) => {
                if let Some(version) = version {
                    return found.version != *version;
                }
                let mut patched = found.value();
                merge_patch::apply(&mut patched, patch);
                patched == found.value()
            }
            (Operation::Delete { uid, .. }, Some(found)) => {
                is_terminating(&found.value())
                    || uid.as_ref().is_some_and(|uid| **uid != *found.uid)
            }
        }
    }
}
