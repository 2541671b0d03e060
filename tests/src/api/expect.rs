//! The methods of the client that tests use most: calls that panic if they fail, and waits.

use serde_json::{Value, json};

use super::{Api, ApiError, Kind, Object, kinds};
use crate::eventually;

fn or_panic<T>(result: Result<T, ApiError>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

impl Api {
    pub async fn find(&self, kind: Kind, name: &str) -> Option<Object> {
        or_panic(self.try_get(kind, name).await)
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Object {
        let found = self.find(kind, name).await;
        found.unwrap_or_else(|| panic!("{} {name} does not exist", kind.kind))
    }

    pub async fn list(&self, kind: Kind) -> Vec<Object> {
        or_panic(self.try_list(kind).await)
    }

    pub async fn names(&self, kind: Kind) -> Vec<String> {
        self.list(kind)
            .await
            .iter()
            .map(|object| object.name().to_owned())
            .collect()
    }

    pub async fn create(&self, kind: Kind, name: &str, body: Value) -> Object {
        or_panic(self.try_create(kind, name, body).await)
    }

    pub async fn apply(&self, manifest: Value) -> Object {
        or_panic(self.try_apply(&manifest).await)
    }

    pub async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Object {
        or_panic(self.try_patch(kind, name, patch).await)
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status(&self, kind: Kind, name: &str, status: Value) -> Object {
        self.patch(kind, &format!("{name}/status"), json!({"status": status}))
            .await
    }

    /// Sets an annotation, or with `None` removes it.
    pub async fn annotate(&self, kind: Kind, name: &str, key: &str, value: Option<&str>) -> Object {
        self.patch(
            kind,
            name,
            json!({"metadata": {"annotations": {key: value}}}),
        )
        .await
    }

    /// Starts a deletion, if the object exists.
    pub async fn delete(&self, kind: Kind, name: &str) {
        if let Some(object) = self.find(kind, name).await {
            or_panic(self.try_delete(&object).await);
        }
    }

    /// Deletes an object and strips its finalizers.
    pub async fn destroy(&self, kind: Kind, name: &str) {
        or_panic(self.try_destroy(&self.get(kind, name).await).await);
    }

    /// Makes sure that a namespace exists, and returns a client for it.
    pub async fn add_namespace(&self, name: &str) -> Self {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        self.within(name)
    }

    /// The events about an object, in whichever namespace they are.
    pub async fn events(&self, kind: Kind, name: &str) -> Vec<Object> {
        let mut events = self.list(kinds::EVENT).await;
        events.retain(|event| {
            event.text("/involvedObject/kind") == kind.kind
                && event.text("/involvedObject/name") == name
                && (!kind.namespaced || event.namespace() == self.namespace())
        });
        events
    }

    /// Waits until the object exists and passes `check`.
    pub async fn wait(&self, kind: Kind, name: &str, check: impl Fn(&Object) -> bool) -> Object {
        eventually(&format!("{} {name}", kind.kind), async || {
            match self.find(kind, name).await {
                Some(object) if check(&object) => Ok(object),
                Some(object) => Err(format!("{:#}", object.json)),
                None => Err("it does not exist".into()),
            }
        })
        .await
    }

    /// Waits until the list of all objects of a kind passes `check`.
    pub async fn wait_list(&self, kind: Kind, check: impl Fn(&[Object]) -> bool) -> Vec<Object> {
        eventually(kind.plural, async || {
            let objects = self.list(kind).await;
            if check(&objects) {
                Ok(objects)
            } else {
                Err(format!("{objects:#?}"))
            }
        })
        .await
    }

    pub async fn wait_gone(&self, kind: Kind, name: &str) {
        eventually(&format!("{} {name} to go", kind.kind), async || {
            self.find(kind, name)
                .await
                .map_or(Ok(()), |object| Err(format!("{:#}", object.json)))
        })
        .await;
    }

    /// Waits until `Ready` has this reason.
    pub async fn wait_reason(&self, kind: Kind, name: &str, reason: &str) -> Object {
        self.wait(kind, name, |object| object.reason("Ready") == reason)
            .await
    }

    /// Waits for an event with this reason about an object.
    pub async fn wait_event(&self, kind: Kind, name: &str, reason: &str) -> Object {
        eventually(
            &format!("the event {reason} on {} {name}", kind.kind),
            async || {
                let events = self.events(kind, name).await;
                let found = events.iter().find(|event| event["reason"] == reason);
                found.cloned().ok_or_else(|| format!("{events:#?}"))
            },
        )
        .await
    }
}
