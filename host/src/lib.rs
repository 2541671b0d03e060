//! The capwasm host: runs Cluster API infrastructure providers as sandboxed
//! WebAssembly components.
//!
//! The modules are layers, listed from the top. Each imports only from those
//! below it. Four are public for the command, its tests and the benchmark; they are no
//! interface, and may change in any release.

#[doc(hidden)]
pub mod cli;

mod check;

mod project;

mod operator;

mod plugins;

mod controller;

mod calls;

#[doc(hidden)]
pub mod load;

#[doc(hidden)]
pub mod sandbox;

mod write;

mod cache;

mod clients;

mod metrics;

mod contract;

#[doc(hidden)]
pub mod model;
