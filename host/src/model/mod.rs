//! The vocabulary of the host, free of I/O: what a plugin declares, what it is
//! granted, and what it can ask of the host.

pub mod ambient;
pub mod bytes;
pub mod call;
pub mod change;
pub mod clock;
pub mod description;
pub mod digest;
pub mod effect;
pub mod error;
pub mod explanation;
pub mod fair_lru;
pub mod grants;
pub mod label_selector;
pub mod limits;
pub mod login;
pub mod manifest;
pub mod names;
pub mod origin;
pub mod outcome;
pub mod patch;
pub mod path;
pub mod protected;
pub mod recording;
pub mod redact;
pub mod reference;
pub mod request_pattern;
pub mod rollout;
pub mod selection;
pub mod set;
pub mod shard;
pub mod source;
pub mod summary;
pub mod text;
pub mod yaml;
