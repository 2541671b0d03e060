//! Sends plugins' HTTP requests.

pub mod client;
pub mod origins;
pub mod tls;
