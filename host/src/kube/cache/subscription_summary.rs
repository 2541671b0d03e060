//! Describes a subscription for people who ask what an object waits for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::kube::{Resource, Selection};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watched {
    pub kind: String,
    /// A name, or a description of a list.
    pub objects: String,
    /// The selected fields. The list is empty if the whole object is selected.
    pub fields: Vec<String>,
    /// The number of objects found, or `None` if the read failed.
    pub found: Option<usize>,
}

/// This is cheap to make, and it keeps no watch alive.
pub struct Interest {
    pub(super) resource: Arc<Resource>,
    pub(super) selection: Arc<Selection>,
    pub(super) found: Option<usize>,
    pub(super) is_of_workload_cluster: bool,
}

impl Interest {
    /// Whether it can match only objects of `namespace`, or of a workload cluster of that.
    pub fn is_within(&self, namespace: &str) -> bool {
        self.is_of_workload_cluster || self.selection.namespace.as_deref() == Some(namespace)
    }

    pub fn describe(&self) -> Watched {
        Watched {
            kind: self.resource.kind.clone(),
            objects: self.selection.to_string(),
            fields: self.selection.fields.paths(),
            found: self.found,
        }
    }
}
