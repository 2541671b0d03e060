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
}

impl Interest {
    pub fn describe(&self) -> Watched {
        Watched {
            kind: self.resource.kind.clone(),
            objects: self.selection.to_string(),
            fields: self.selection.fields.paths(),
            found: self.found,
        }
    }
}
