//! Layers around a pass that explain, record, replay, dry-run or crash it.
//!
//! They plug into [`crate::reconcile::layer`] and the tracker's interceptor, so a pass does not
//! know of them.

pub mod call_log;
mod call_summary;
pub mod controller_layer;
pub mod crash_injector;
pub mod dry_run;
pub mod explain;
pub mod record;

/// What a debugging command has found, from the least to the most worth a look.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    #[default]
    Nothing,
    /// Nothing was found, but not everything could be looked at.
    Incomplete,
    Something,
}
