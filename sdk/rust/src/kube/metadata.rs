//! What every object has, and references between objects.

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
    /// Unique for its kind in its namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Empty for a cluster-scoped object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Tells this object from others that had its name. A move or a restore changes it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Changes with every write.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// Counts changes to the spec.
    pub generation: Option<i64>,
    /// When it was created, in RFC 3339.
    pub creation_timestamp: Option<String>,
    /// When its deletion began, in RFC 3339.
    pub deletion_timestamp: Option<String>,
    // The two maps are serialised even when empty, so that removing the last key that
    // we know of does not remove the whole map, and with it another writer's new key.
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// It is collected as garbage once all of these are gone.
    pub owner_references: Vec<OwnerReference>,
    /// These hold its deletion. The host looks after the subject's.
    pub finalizers: Vec<String>,
}

impl Metadata {
    /// Stands for whichever object has this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// `namespace/name`, or the name alone if it has no namespace. It is unique among the
    /// objects of a kind and lasts through a move, so it suits as a name in the backend.
    pub fn key(&self) -> String {
        match &*self.namespace {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    /// Whether the object is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Its first owner of this kind, in any version.
    pub fn owner(&self, kind: &Kind) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| kind.is(&owner.api_version, &owner.kind))
    }

    /// The name of the Cluster that owns it, or else of the one in its label. That Cluster may
    /// be gone.
    pub fn cluster_name(&self) -> Option<&str> {
        let owner = self.owner(&capi::CLUSTER).map(|owner| &owner.name);
        let name = owner.or(self.labels.get(capi::CLUSTER_NAME_LABEL));
        name.map(String::as_str)
    }

    /// The one owner that manages it.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }
}

/// Names an object's owner, in the same namespace or cluster-scoped.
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
