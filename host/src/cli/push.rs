//! `capwasm push`.

use std::path::PathBuf;

use clap::Args;

use super::print;
use crate::plugin::oci::{Reference, push, read_ca};

#[derive(Args)]
#[command(
    after_help = "Without --username, it uses what `docker login` or `oras login` has stored."
)]
pub struct Push {
    /// A component, or a core module
    #[arg(value_name = "FILE.wasm")]
    file: PathBuf,

    /// Where to, as in registry.example.com/team/plugin:1.0
    reference: Reference,

    /// Log in as this user
    #[arg(short, long, value_name = "NAME", requires = "password_stdin")]
    username: Option<String>,

    /// Read that user's password or access token from stdin
    #[arg(long, requires = "username")]
    password_stdin: bool,

    /// Trust the PEM certificates in this file too
    #[arg(long = "ca-file", value_name = "FILE", value_parser = read_ca)]
    ca: Option<String>,

    /// Talk to the registry without TLS
    #[arg(long)]
    plain_http: bool,
}

impl Push {
    pub async fn execute(self) -> anyhow::Result<()> {
        let pushing = push(
            &self.file,
            self.reference,
            self.username,
            self.ca,
            self.plain_http,
        );
        print(&format!("{}\n", pushing.await?))
    }
}
