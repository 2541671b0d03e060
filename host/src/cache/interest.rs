//! A subscription as people are told of it.

use std::sync::Arc;

use crate::clients::resource::Resource;
use crate::model::explanation::Watched;
use crate::model::selection::Selection;

/// Cheap to make, and it keeps no watch alive.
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
