//! The capwasm host: runs Cluster API infrastructure providers as sandboxed
//! WebAssembly components.
//!
//! The modules are layers, listed from the top. Each imports only from those
//! below it.

pub mod cli;

pub mod check;

pub mod project;

pub mod operator;

pub mod plugins;

pub mod controller;

pub mod calls;

pub mod load;

pub mod sandbox;

pub mod write;

pub mod cache;

pub mod clients;

pub mod metrics;

pub mod contract;

pub mod model;
