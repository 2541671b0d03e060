//! Cluster API's contract with infrastructure providers: a subject's context, gates, conditions
//! and ownership, and the order in which its changes are written.

pub mod conditions;
pub mod context;
pub mod controller_spec;
pub mod core_api;
pub mod crd;
pub mod credentials;
pub mod gates;
pub mod manager_role;
pub mod metadata;
pub mod outcome;
pub mod ownership;
pub mod provider_results;
pub mod rules;
pub mod schema;
pub mod staged_changes;
pub mod subject_writer;

pub use conditions::Condition;
pub use context::Context;
pub use controller_spec::{ControllerSpec, KindSpec, Role};
pub use core_api::CoreKind;
pub use outcome::{Cause, Outcome, Phase};
pub use ownership::lookup::{Ownership, Refusal};
pub use provider_results::ContractResult;
pub use schema::ServedKind;
pub use subject_writer::{Binding, Subject};
