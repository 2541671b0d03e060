//! `capwasm check`: a plugin's life on a disposable control plane, once undisturbed and
//! once for each point at which its host could crash.
//!
//! Passes and the stand-ins for Cluster API take turns on one task, so that a run's effects
//! come in the same order each time.

mod capi;
mod crds;
mod garbage;
mod ipam;
mod life;
mod manifests;
mod moving;
mod objects;
mod plane;
mod run;
mod setup;
mod stage;
mod state;
mod subject;
mod tripwire;

pub use life::{Failure, Life};
pub use manifests::Manifests;
pub use plane::ControlPlane;
pub use setup::Check;
pub use stage::Stage;
pub use tripwire::{Moment, Point};
