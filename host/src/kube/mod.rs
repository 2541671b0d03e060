//! Talks to Kubernetes: clients, the fence around writes, the cache and its subscriptions, and events.

pub mod cache;
pub mod client;
pub mod cluster_side;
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
pub mod retry_after;
pub mod selection;
pub mod shard;
pub mod tenant;
pub mod tls;
pub mod trigger;

pub use cache::{
    Cache, CacheLimits, Freshness, Interceptor, Object, Observer, Quotas, Subscriptions, Tracker,
    WatchState, Watched,
};
pub use client::api::Api;
pub use client::resource::Resource;
pub use cluster_side::Side;
pub use error::{CallError, CallResult, Code};
pub use events::EventRecorder;
pub use fence::Fence;
pub use field_path::{FieldPath, Projection};
pub use label_selector::LabelSelector;
pub use quota::{Account, Charge, Quota};
pub use selection::{Key, Operator, Predicate, Selection, Window};
pub use shard::Shard;
pub use trigger::{Registration, Trigger, TriggerFlag};
