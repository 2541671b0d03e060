//! Talks to Kubernetes: clients, the fence around writes, the cache and its subscriptions, and events.

pub mod cache;
pub mod client;
pub mod dns;
pub mod error;
pub mod events;
pub mod fence;
pub mod field_path;
pub mod label_selector;
pub mod metadata;
pub mod names;
pub mod protected;
pub mod quota;
pub mod selection;
pub mod shard;
pub mod side;
pub mod tenant;
pub mod trigger;
