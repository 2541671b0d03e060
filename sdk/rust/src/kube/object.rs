//! A Kubernetes object that tracks its edits, so that a write sends only those.

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Condition, Metadata, ObjectReference, OwnerReference, path};
use crate::capi::{CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use crate::host::Edit;
use crate::json::without_nulls;
use crate::{Code, Error, Result};

/// A Kubernetes object. It dereferences to its body `T`, which holds every field except
/// `apiVersion`, `kind` and `metadata`.
///
/// The object remembers what was read, so a write sends your edits and nothing else. Fields that
/// `T` lacks are kept, and a default that `T` filled in is not written. Use an `Option` for a field
/// that must be stored even when it is false or empty. In an array that you change, an item keeps
/// its unknown fields if you did not edit it, or if it can be matched by its `uid`, `name` or
/// `type`.
#[derive(Clone)]
pub struct Object<T = Value> {
    /// The object's name, labels, owners and other metadata.
    pub metadata: Metadata,
    body: T,
    /// The JSON that the host returned.
    pub(super) stored: Value,
    /// The field paths that were selected. It is empty if the whole object was read.
    pub(super) fields: Vec<String>,
}

impl<T> Object<T> {
    /// Builds an object to pass to `create`. It can also update an existing object without reading
    /// it first; the update then sends whatever differs from an empty body.
    pub fn new(name: impl Into<String>, body: T) -> Self {
        let metadata = Metadata::named(name);
        let stored = json!({ "metadata": { "name": metadata.name } });
        Self {
            metadata,
            body,
            stored,
            fields: Vec::new(),
        }
    }

    /// Returns a field as it was read, whether or not `T` models it. The path cannot go into an
    /// array.
    pub fn field(&self, path: &str) -> Option<&Value> {
        let found = path::keys(path)
            .iter()
            .try_fold(&self.stored, |value, key| value.get(key));
        found.filter(|value| !value.is_null())
    }

    /// Returns a condition as it was read from `status.conditions`, whether or not `T` models
    /// conditions.
    pub fn condition(&self, type_: &str) -> Option<Condition> {
        let conditions = self.field("status.conditions")?.as_array()?;
        let found = conditions.iter().find(|one| one["type"] == type_)?;
        Condition::deserialize(found).ok()
    }

    /// Returns the group and version in which the object was read.
    pub fn api_version(&self) -> &str {
        self.stored["apiVersion"].as_str().unwrap_or_default()
    }

    /// Returns a reference with the object's `apiVersion`, kind, namespace, name and UID.
    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: self.api_version().to_owned(),
            kind: self.stored["kind"].as_str().unwrap_or_default().to_owned(),
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            ..ObjectReference::default()
        }
    }

    /// Returns an owner reference to this object that is not a controller reference. To become
    /// another object's controller, use [`adopt`](Self::adopt).
    pub fn as_owner(&self) -> OwnerReference {
        let ObjectReference {
            api_version,
            kind,
            name,
            uid,
            ..
        } = self.reference();
        OwnerReference {
            api_version,
            kind,
            name,
            uid,
            controller: None,
            block_owner_deletion: None,
        }
    }

    /// Makes this object the controller of `child`, and copies the cluster-name and watch-filter
    /// labels to it. The child then belongs to the same Cluster and is handled by the same host.
    pub fn adopt(&self, child: &mut Metadata) {
        let owners = &mut child.owner_references;
        owners.retain(|owner| owner.controller != Some(true) && owner.uid != self.metadata.uid);
        owners.push(OwnerReference {
            controller: Some(true),
            ..self.as_owner()
        });
        let filter = self.metadata.labels.get(WATCH_FILTER_LABEL);
        for (key, value) in [
            (CLUSTER_NAME_LABEL, self.metadata.cluster_name()),
            (WATCH_FILTER_LABEL, filter.map(String::as_str)),
        ] {
            child
                .labels
                .extend(value.map(|value| (key.to_owned(), value.to_owned())));
        }
    }
}

impl<T: DeserializeOwned> Object<T> {
    pub(crate) fn read(stored: Value, fields: &[String]) -> Result<Self> {
        match decode(&stored) {
            Ok((metadata, body)) => Ok(Self {
                metadata,
                body,
                stored,
                fields: fields.to_vec(),
            }),
            Err(error) => {
                let kind = stored["kind"].as_str().unwrap_or_default();
                let name = stored["metadata"]["name"].as_str().unwrap_or_default();
                Err(Error::new(
                    "InvalidObject",
                    format!("cannot decode {kind} {name}: {error}"),
                ))
            }
        }
    }
}

impl<T: Serialize> Object<T> {
    pub(super) fn to_value(&self) -> Result<Value> {
        encode(&self.metadata, &self.body)
    }
}

impl<T: Serialize + DeserializeOwned> Object<T> {
    /// Returns the edits since the object was read, if there are any. Decoding it again is cheaper
    /// than keeping a copy, because few objects are ever written.
    pub(crate) fn edit(&self) -> Result<Option<Edit>> {
        let (metadata, body) = decode::<T>(&self.stored)?;
        self.edit_since(encode(&metadata, &body)?)
    }

    pub(crate) fn edit_since(&self, before: Value) -> Result<Option<Edit>> {
        let after = self.to_value()?;
        Ok((before != after).then_some(Edit { before, after }))
    }
}

fn decode<T: DeserializeOwned>(stored: &Value) -> serde_json::Result<(Metadata, T)> {
    let members = stored.as_object().into_iter().flatten();
    let body: Map<_, _> = members
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
        .map(|(key, member)| (key.clone(), member.clone()))
        .collect();
    Ok((
        Metadata::deserialize(&stored["metadata"])?,
        serde_json::from_value(body.into())?,
    ))
}

fn encode(metadata: &Metadata, body: &impl Serialize) -> Result<Value> {
    let Value::Object(mut members) = serde_json::to_value(body)? else {
        let message = format!("the body of {} is not a JSON object", metadata.name);
        return Err(Error::from_host(Code::Invalid, message));
    };
    members.insert("metadata".to_owned(), serde_json::to_value(metadata)?);
    Ok(without_nulls(members.into()))
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

impl<T> DerefMut for Object<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.body
    }
}

// `stored` is left out, because for a Secret it contains the values.
impl<T: fmt::Debug> fmt::Debug for Object<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("metadata", &self.metadata)
            .field("body", &self.body)
            .finish_non_exhaustive()
    }
}
