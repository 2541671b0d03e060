//! One served version of one kind of object.

use std::sync::Arc;

use crate::{kinds::BuiltIn, schema::Schema};

pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    pub has_status: bool,
    pub definition: Definition,
}

pub enum Definition {
    BuiltIn(&'static BuiltIn),
    Custom(Custom),
    /// A question to the API server, which is posted and not stored.
    Review,
    /// A built-in kind that has no objects here, and whose writes are unsupported.
    Unimplemented,
}

/// What a CRD says about one of its versions.
pub struct Custom {
    pub is_served: bool,
    pub schema: Arc<Schema>,
    pub storage_version: String,
    pub storage_schema: Arc<Schema>,
}

impl Resource {
    pub fn api_version(&self) -> String {
        match &*self.group {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The name that all versions share in the store and in messages, such as `leases.coordination.k8s.io`.
    pub fn id(&self) -> String {
        self.qualify(&self.plural)
    }

    pub fn qualify(&self, name: &str) -> String {
        qualify(name, &self.group)
    }

    pub fn custom(&self) -> Option<&Custom> {
        match &self.definition {
            Definition::Custom(custom) => Some(custom),
            _ => None,
        }
    }

    pub fn is_served(&self) -> bool {
        self.custom().is_none_or(|custom| custom.is_served)
    }

    pub fn is_storage_version(&self) -> bool {
        self.custom()
            .is_none_or(|custom| custom.storage_version == self.version)
    }

    pub fn has_generation(&self) -> bool {
        match self.definition {
            Definition::BuiltIn(built_in) => built_in.has_generation,
            _ => true,
        }
    }
}

pub fn qualify(name: &str, group: &str) -> String {
    match group {
        "" => name.into(),
        _ => format!("{name}.{group}"),
    }
}
