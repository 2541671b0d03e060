//! Cluster API's contract with infrastructure providers, as pure functions.

pub mod conditions;
pub mod core;
pub mod crd;
pub mod gates;
pub mod metadata;
pub mod results;
pub mod schema;
