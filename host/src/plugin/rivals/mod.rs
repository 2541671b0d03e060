//! Keeps a plugin idle while a rival, which is another controller that does its job, is active.

mod active;
mod installation;
mod lease_filter;
mod watch_health;
mod watcher;

pub use watcher::RivalWatcher;
