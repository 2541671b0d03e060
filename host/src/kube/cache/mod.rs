//! The shared cache, in which every read is a subscription.
//!
//! A [`Cache`] holds one [`Store`] per resource and namespace scope of a cluster,
//! each fed by one watch and by the replies to this host's own requests. A pass
//! goes through a [`Tracker`], which remembers what it read and wrote, and turns
//! into the [`Subscriptions`] that wake it again.

mod accounting;
mod body_cache;
mod cluster;
mod index;
mod latest_objects;
mod named_watch;
mod object;
mod over_quota;
mod quotas;
mod read_set;
mod selection_views;
mod store;
mod subscription_summary;
mod tracker;
mod waiters;
mod watch;
mod workload_clusters;
mod write_through;

#[cfg(test)]
mod tests;

pub use cluster::{Cache, Scope};
pub use latest_objects::Change;
pub use named_watch::NamedWatch;
pub use object::Object;
pub use quotas::{CacheLimits, Quotas};
pub use selection_views::fingerprint;
pub use store::{Observer, Store, WatchState, no_room_for};
pub use subscription_summary::{Interest, Watched};
pub use tracker::{Awaited, Freshness, Interceptor, Read, Subscriptions, Tracker};
pub use workload_clusters::Workloads;
pub use write_through::{Operation, Stored, Write};
