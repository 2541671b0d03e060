//! Cluster API's contract with infrastructure providers, as pure functions.

pub mod conditions;
pub mod core;
pub mod crd;
pub mod credentials;
pub mod gates;
pub mod handovers;
pub mod mark;
pub mod metadata;
pub mod ownership;
pub mod reader;
pub mod records;
pub mod results;
pub mod schema;
