//! Layers around a pass that explain, record, replay, dry-run or crash it.

pub mod call_summary;
pub mod crash_injector;
pub mod dry_run;
pub mod effect;
pub mod explain;
pub mod record;
pub mod replay;
