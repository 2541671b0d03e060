//! The test bed: a simulated or real Kubernetes API server on loopback, and the real `capwasm`
//! binary that runs against it. A test starts from [`Bed`]. `tests/README.md` has the overview.
//!
//! Helpers panic when something unexpected happens, as a test would. Those named
//! `try_*` return the error instead.

mod api;
mod bed;
mod clouds;
pub mod cloudstack;
mod cluster;
pub mod example;
mod flavour;
mod fleet;
mod host;
mod log_tail;
mod manifests;
pub mod manual;
pub mod originals;
mod plugin;
pub mod process;
pub mod proxmox;
mod proxy;
pub mod registry;
pub mod release;
mod scrape;
pub mod screen;
pub mod seed_iso;
pub mod standin;
pub mod template;
pub mod tools;
mod wait;

pub use api::{Api, ApiError, Kind, Object, kinds};
pub use bed::{Bed, PLUGIN_NAMESPACE};
pub use clouds::Clouds;
pub use cluster::{Audit, Cluster, EtcdBackup, Request, Revision, WatchCache, shut_down};
pub use flavour::{ApiServer, Flavour, Origin, Provider, Shape, upstream};
pub use fleet::{Backend, Fleet, Role};
pub use host::{Host, HostCommand, Pass};
pub use plugin::Plugin;
pub use proxy::{Calls, Effect, Fault, Proxy};
pub use scrape::{Endpoint, Metrics};
pub use wait::{eventually, eventually_within};

/// Returns `CAPWASM_SEED`, or 0. It prints the seed so that a failed test can be repeated.
pub fn seed() -> u64 {
    let seed = std::env::var("CAPWASM_SEED")
        .ok()
        .filter(|seed| !seed.is_empty());
    let seed = seed.map_or(0, |seed| {
        seed.parse().expect("CAPWASM_SEED is a whole number")
    });
    println!("CAPWASM_SEED={seed}");
    seed
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| text.contains(word)),
        "{text:?} should mention {words:?}"
    );
}

/// The README's provider must compile.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
