//! `capwasm check`: a plugin's life on a disposable control plane, once undisturbed, then with
//! accidents, and then once for each point at which its host could crash.
//!
//! Passes and the stand-ins for Cluster API take turns on one task, so that a run's effects
//! come in the same order each time.

mod accidents;
mod capi;
mod cleanup;
mod copies;
mod crash_points;
mod crds;
mod differences;
mod failure;
mod garbage;
mod inventory;
mod ipam;
mod life;
mod manifests;
mod moving;
mod objects;
mod outage;
mod plane;
pub mod progress;
mod readers;
mod run;
mod setup;
mod stage;
mod state;
mod subject;
mod twin;

pub use cleanup::Leftovers;
pub use crash_points::Point;
pub use failure::Failure;
pub use manifests::Manifests;
pub use plane::ControlPlane;
pub use setup::Check;
pub use stage::Stage;
