//! The metrics of controllers and of revisions.

pub mod controller;
pub mod revision;
