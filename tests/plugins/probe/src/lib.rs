//! A plugin that does what its subject's spec tells it to, and reports what it saw.
//!
//! The setting `description` says which controllers it has and what it wants, so that
//! one binary serves as many plugins. The setting `version` tells revisions apart.

mod description;
mod http;
mod kinds;
mod kube;
mod script;
mod step;
mod vm;

capwasm_sdk::plugin!(description::plugin);
