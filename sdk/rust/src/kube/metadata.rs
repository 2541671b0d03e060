//! Object metadata, and references between objects.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::capi;

/// An object's metadata. A field is empty if it is unset, or was not read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// The name, which is unique within a kind and a namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The namespace, which is empty for a cluster-scoped object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The UID, which distinguishes this object from earlier ones of the same name. It changes in
    /// `clusterctl move` and in a restore.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The resource version, which changes with every write.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// The generation, which counts changes to the spec.
    pub generation: Option<i64>,
    /// The time of creation, in RFC 3339.
    pub creation_timestamp: Option<String>,
    /// The time at which deletion was requested, in RFC 3339.
    pub deletion_timestamp: Option<String>,
    // The two maps are serialised even when empty, so that removing the last key that
    // we know of does not remove the whole map, and with it another writer's new key.
    /// The object's labels.
    pub labels: BTreeMap<String, String>,
    /// The object's annotations.
    pub annotations: BTreeMap<String, String>,
    /// The object's owners. Kubernetes deletes the object once all of them are gone.
    pub owner_references: Vec<OwnerReference>,
    /// The finalizers, which delay deletion. The host adds and removes the controller's finalizer
    /// on the subject.
    pub finalizers: Vec<String>,
}

impl Metadata {
    /// Creates metadata with only a name, which refers to whichever object has that name.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Returns `namespace/name`, or the name alone if there is no namespace. It is unique within a
    /// kind and survives `clusterctl move`, so it is a good name for a backend resource.
    pub fn key(&self) -> String {
        match &*self.namespace {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    /// Reports whether the object is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Returns the first owner of this kind, in any version.
    pub fn owner(&self, kind: &Kind) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| kind.is(&owner.api_version, &owner.kind))
    }

    /// Returns the name of the Cluster that owns the object, or else the value of its cluster-name
    /// label. That Cluster may no longer exist.
    pub fn cluster_name(&self) -> Option<&str> {
        let owner = self.owner(&capi::CLUSTER).map(|owner| &owner.name);
        let name = owner.or(self.labels.get(capi::CLUSTER_NAME_LABEL));
        name.map(String::as_str)
    }

    /// Returns the owner that is marked as the object's controller.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }
}

/// A reference to an object's owner, which is in the same namespace or cluster-scoped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    /// The owner's group and version.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
    /// Whether this is the one owner that manages the object.
    pub controller: Option<bool>,
    /// Whether deleting the owner in the foreground waits for the object.
    pub block_owner_deletion: Option<bool>,
}

/// Points at another object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ObjectReference {
    /// The target's group and version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// The target's kind.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The target's namespace, if it has one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The target's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The UID that the target had when this was written.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The version that the target had when this was written.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// A part of the target, where not all of it is meant.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field_path: String,
}
