//! The cache's promises, tested against a model of the API server and no network.

mod quotas;
mod random_runs;
mod server;
mod triggering;
