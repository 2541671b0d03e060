//! How a stand-in reaches the API server, and what it reports after a reconcile.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::Object;

/// Identifies a kind. The client chooses the version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupKind<'a> {
    pub group: &'a str,
    pub kind: &'a str,
}

impl<'a> GroupKind<'a> {
    pub const SECRET: Self = Self::new("", "Secret");
    pub const NODE: Self = Self::new("", "Node");

    pub const fn new(group: &'a str, kind: &'a str) -> Self {
        Self { group, kind }
    }

    /// Returns the kind of an object, or of a reference that has an `apiGroup` or an `apiVersion`.
    pub fn of(object: &'a Value) -> Self {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self {
            group: object["apiGroup"].as_str().unwrap_or(group),
            kind: object["kind"].as_str().unwrap_or_default(),
        }
    }
}

/// The result of reconciling one object, when no request has failed.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There is nothing to do until an object changes, or a step that was held back is allowed.
    Done,
    /// The provider has yet to do what this sentence says is missing.
    Waiting(String),
    /// The real controller would refuse an object, for this reason.
    Invalid(String),
    /// Other objects may be able to proceed after this delay, although nothing changes.
    RequeueAfter(Duration),
}

/// A client of one cluster. A kind that it does not know has no objects.
///
/// [`get`](Self::get) and [`list`](Self::list) may answer from a cache. If that can be stale, the
/// client must override the `_latest` methods, and send each patch with the object's resource
/// version as a precondition.
#[async_trait]
pub trait Client: Sync {
    type Error: Send;

    async fn get(
        &self,
        kind: GroupKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>, Self::Error>;

    /// Lists a kind in all namespaces, always in the same order.
    async fn list(&self, kind: GroupKind<'_>) -> Result<Vec<Object>, Self::Error>;

    async fn create(&self, object: Value) -> Result<Object, Self::Error>;

    /// Sends a merge patch. One that has a `status` has no other field, and goes to the subresource.
    async fn send_patch(&self, object: &Object, patch: Value) -> Result<Object, Self::Error>;

    async fn send_delete(&self, object: &Object) -> Result<(), Self::Error>;

    /// Gets an object with the effect of every write so far.
    async fn get_latest(
        &self,
        kind: GroupKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>, Self::Error> {
        self.get(kind, namespace, name).await
    }

    /// Lists a kind with the effect of every write so far.
    async fn list_latest(&self, kind: GroupKind<'_>) -> Result<Vec<Object>, Self::Error> {
        self.list(kind).await
    }

    /// Sends a merge patch unless it would change nothing, and returns the resulting object.
    async fn patch(&self, object: &Object, patch: Value) -> Result<Object, Self::Error> {
        let mut patched = Value::clone(object);
        json_patch::merge(&mut patched, &patch);
        if patched == **object {
            return Ok(object.clone());
        }
        self.send_patch(object, patch).await
    }

    /// Starts the deletion of an object, unless it has started.
    async fn delete(&self, object: &Object) -> Result<(), Self::Error> {
        if object.is_terminating() {
            return Ok(());
        }
        self.send_delete(object).await
    }

    /// Adds or removes one finalizer, and returns the resulting object.
    async fn set_finalizer(
        &self,
        object: &Object,
        finalizer: &str,
        is_present: bool,
    ) -> Result<Object, Self::Error> {
        let mut finalizers = object.items("/metadata/finalizers").to_vec();
        if finalizers.contains(&finalizer.into()) == is_present {
            return Ok(object.clone());
        }
        finalizers.retain(|other| other != finalizer);
        finalizers.extend(is_present.then(|| finalizer.into()));
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.send_patch(object, patch).await
    }
}
