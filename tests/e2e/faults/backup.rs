//! A backup of objects, as a tool makes it through the API server.

use std::collections::HashMap;

use capwasm_testbed::{Api, Fleet, Object, eventually, standin::byoh::BYO_HOST};
use futures::future::join_all;
use serde_json::{Value, json};

use super::state_summary;

pub struct Backup {
    pub objects: Vec<Object>,
}

impl Backup {
    /// Lists all objects. Each kind is listed at a different moment.
    pub async fn of(fleet: &Fleet) -> Self {
        let objects = state_summary::objects(fleet).await;
        Self { objects }
    }

    /// Waits until the last writes are in, for a backup that misses nothing.
    pub async fn of_quiet(fleet: &Fleet) -> Self {
        let mut last = Vec::new();
        eventually("the objects to stop changing", async || {
            let earlier = std::mem::replace(&mut last, state_summary::objects(fleet).await);
            (earlier == last).then_some(()).ok_or("they change".into())
        })
        .await;
        Self { objects: last }
    }

    /// Removes the backed-up objects from the API server without any controller's cleanup.
    pub async fn remove_originals(&self, api: &Api) {
        join_all(self.objects.iter().map(async |object| {
            // An admission policy protects a host that says it is in use.
            if object.kind == BYO_HOST {
                let unused = json!({"machineRef": null});
                api.patch_status(BYO_HOST, object.name(), unused).await;
            }
            api.try_destroy(object).await.unwrap();
        }))
        .await;
    }

    /// Creates the objects in the client's namespace without their status. As with clusterctl,
    /// owners come first, and references get their new UIDs. What was being deleted is deleted
    /// again.
    pub async fn restore_into(&self, api: &Api) {
        let mut new_uid_by_old: HashMap<&str, String> = HashMap::new();
        let mut pending = Vec::from_iter(&self.objects);
        let mut terminating = Vec::new();
        while !pending.is_empty() {
            let is_pending = |owner: &Value| pending.iter().any(|it| owner["uid"] == it.uid());
            let (later, now): (Vec<_>, Vec<_>) = pending.iter().copied().partition(|object| {
                object
                    .items("/metadata/ownerReferences")
                    .iter()
                    .any(is_pending)
            });
            assert!(!now.is_empty(), "these own each other: {later:?}");
            let created = join_all(now.iter().map(|old| create(api, old, &new_uid_by_old))).await;
            for (old, new) in now.into_iter().zip(created) {
                new_uid_by_old.insert(old.uid(), new.uid().into());
                terminating.extend(old.is_terminating().then_some(new));
            }
            pending = later;
        }
        for object in terminating {
            api.try_delete(&object).await.unwrap();
        }
    }
}

async fn create(api: &Api, old: &Object, new_uid_by_old: &HashMap<&str, String>) -> Object {
    let mut body = restorable(old);
    body["metadata"]["finalizers"] = json!(old.finalizers());
    let owners = body.pointer_mut("/metadata/ownerReferences");
    for owner in owners.and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(uid) = new_uid_by_old.get(owner["uid"].as_str().unwrap()) {
            owner["uid"] = uid.as_str().into();
        }
    }
    match api.try_create(old.kind, old.name(), body).await {
        Ok(new) => new,
        // A controller has made it for an owner that came earlier.
        Err(error) if error.code == 409 => api.get(old.kind, old.name()).await,
        Err(error) => panic!("{error}"),
    }
}

/// The object without its status, its finalizers and what the API server sets.
pub fn restorable(object: &Object) -> Value {
    const KEPT: [&str; 4] = ["name", "labels", "annotations", "ownerReferences"];
    let mut body = object.json.clone();
    body.as_object_mut().unwrap().remove("status");
    let metadata = body["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| KEPT.contains(&field.as_str()));
    body
}
