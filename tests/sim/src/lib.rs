//! Simulators of the services that the plugins talk to.
//!
//! Each service has a module. The listener, the call log and the fault plan know
//! nothing of any one of them.

pub mod cloudstack;
mod delay;
mod fault;
mod listener;
mod log;
pub mod proxmox;
mod tls;
pub mod vms;

pub use fault::{Calls, Fault};
pub use listener::{Listener, Service};
pub use log::{Call, Outcome};
