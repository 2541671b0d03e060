//! Runs a plugin's passes: the queue, one pass from its gates to its writes, and the host calls.

pub mod calls;
pub mod capacity;
pub mod controller;
pub mod credentials;
pub mod dispatch;
pub mod http;
pub mod layer;
pub mod locks;
pub mod metrics;
mod outages;
pub mod pass;
pub mod process_state;
pub mod queue;
pub mod reader;
pub mod revision;
pub mod sharing;
pub mod supervisor;

pub use calls::host_state::HostState;
pub use capacity::Capacity;
pub use controller::config::ControllerConfig;
pub use credentials::release::HeldSecrets;
pub use dispatch::{ReconcileRequest, Reconciler};
pub use layer::PluginRunner;
pub use pass::{Invocation, ObjectState, Pass, PassOptions, PassResult, PassState, Summary};
pub use process_state::Shared;
pub use queue::{Next, NextPass, Priority, Queue};
pub use revision::Revision;
pub use revision::authorizer::GrantLimit;
pub use revision::settings::Settings;
pub use supervisor::RivalCheck;
