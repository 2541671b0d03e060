//! An in-memory Kubernetes API server that starts in milliseconds and listens on loopback.
//!
//! It answers as kube-apiserver does, and includes the garbage collector, the namespace
//! controller and role aggregation. A request for something that it does not implement gets the
//! status 501 and is listed in [`ApiServer::take_unsupported`]. `tests/README.md` has its limits.
//!
//! A request goes through `server`, `request` and `router`, and then to `read` or `write`.

mod admission;
mod audit;
mod auth;
mod controllers;
mod delete;
mod discovery;
mod expression;
mod json;
mod kinds;
mod metadata;
mod patch;
mod read;
mod request;
mod resource;
mod router;
mod schema;
mod selector;
mod server;
mod state;
mod status;
mod store;
mod watch;
mod write;

pub use server::{ApiServer, Options};
