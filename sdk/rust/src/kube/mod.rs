//! Kubernetes objects, in the management cluster or the subject's workload cluster.
//!
//! An [`Api`] reads and writes [`Object`]s. An object's body is a type of yours that
//! models the fields you use, or a `serde_json::Value`.
//!
//! A *field path* names a nested field, such as `spec.serverRef.name`. A backslash
//! escapes the next character: `metadata.labels.example\.com/rack`.

mod api;
mod condition;
mod kind;
mod metadata;
mod node;
mod object;
pub(crate) mod path;
mod secret;
pub(crate) mod selector;

pub use api::{Api, Page};
pub use condition::{Condition, Severity};
pub use kind::{Kind, Resource};
pub use metadata::{Metadata, ObjectReference, OwnerReference};
pub use node::{Node, NodeSpec};
pub use object::Object;
pub use path::escape_key;
pub use secret::{Secret, SecretRef};
pub use selector::{LabelRequirement, LabelSelector, Operator};
