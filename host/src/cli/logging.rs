//! The host's log, on stderr.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn install(self) {
        // Failed requests are logged where their meaning is known.
        let levels = std::env::var("RUST_LOG").unwrap_or_default();
        let log = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::new(format!("info,kube_client=off,{levels}")))
            .with_writer(stderr)
            // Reporting a failed write would panic where stderr has lost its reader.
            .log_internal_errors(false);
        match self {
            Self::Text => log.with_ansi(stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).with_span_list(false).init(),
        }
    }
}
