//! The test bed with real Pods and real nodes. All of it runs inside a site, which
//! `site/run` makes. `README.md` has the overview.
//!
//! As in the other test bed, helpers panic when something unexpected happens, and those named
//! `try_*` return the error instead.

pub mod cloudstack;
mod cluster_api;
mod guest;
pub mod lxd;
mod management;
pub mod proxmox;
pub mod site;
mod wait;
mod workload;

pub use guest::Guest;
pub use management::Management;
pub use wait::wait_for;
pub use workload::{Member, Workload};
