//! Small helpers that know nothing of Kubernetes or of plugins.

pub mod address;
pub mod base64_bytes;
pub mod clock;
pub mod compact_set;
pub mod digest;
pub mod fair_lru;
pub mod format_version;
pub mod json_diff;
pub mod merge_patch;
pub mod metrics;
pub mod redact;
pub mod text;
pub mod units;
pub mod vital;
pub mod weak_list;
pub mod weak_map;
pub mod yaml;

pub use digest::Digest;
pub use fair_lru::FairLru;
pub use metrics::Scrape;
pub use redact::Redactor;
pub use units::{Period, Positive, Size};
pub use weak_list::WeakList;
pub use weak_map::WeakMap;
