//! `capwasm check`: runs the lifecycle of a plugin's clusters on a disposable control plane, once
//! undisturbed, then with accidents, and then once for each point at which its host could crash.
//!
//! Passes and the stand-ins for other controllers run one at a time on one task, so that the
//! effects of a run come in the same order each time.

mod accidents;
mod backend_inventory;
mod cleanup;
mod command;
mod crash_points;
mod differences;
mod failure;
mod lifecycle;
mod manifests;
mod moving;
mod outage;
mod reader_roles;
mod run;
mod scheduled_object;
mod setup;
mod snapshot;
mod stage;
mod twin;

pub use cleanup::describe_leftovers;
pub use command::{Options, Report, run};
pub use setup::Plugin;
