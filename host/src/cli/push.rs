//! `capwasm push`.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, ensure};
use clap::Args;

use super::plugin_file::read_component;
use super::print;
use crate::plugin::oci::artifact::Artifact;
use crate::plugin::oci::client::{self, Access, Intent, Repository};
use crate::plugin::oci::docker_login;
use crate::plugin::oci::login::Login;
use crate::plugin::oci::reference::Reference;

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
        let reference = self.reference;
        ensure!(
            reference.digest.is_none(),
            "leave the digest out of the reference; push prints it"
        );
        let file_name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let artifact = Artifact::new(read_component(&self.file)?, &file_name)
            .with_context(|| self.file.display().to_string())?;
        let access = Access {
            login: match self.username {
                Some(username) => Some(Login::Password {
                    username,
                    password: read_password()?,
                }),
                None => docker_login::find(&reference)?,
            },
            ca: self.ca,
            plain_http: self.plain_http,
        };
        let mut repository = Repository::new(&reference, access, Intent::Push);
        let pushed = artifact.push(&mut repository, reference.tag.as_deref());
        let digest = (pushed.await).with_context(|| format!("pushing to {reference}"))?;
        let by_digest = Reference {
            tag: None,
            digest: Some(digest),
            ..reference
        };
        print(&format!("{by_digest}\n"))
    }
}

fn read_password() -> anyhow::Result<String> {
    let text = io::read_to_string(io::stdin()).context("cannot read the password from stdin")?;
    let password = (text.trim_start_matches('\u{feff}')).trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "there is no password on stdin");
    Ok(password.into())
}

pub fn read_ca(path: &str) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let text = String::from_utf8_lossy(&bytes);
    // `pack` would copy it into a ConfigMap.
    if text.contains("PRIVATE KEY-----") {
        return Err("it holds a private key; give the certificates alone".into());
    }
    if !client::is_ca(&text) {
        return Err("it is not a set of PEM certificates".into());
    }
    let lines = text.trim_start_matches('\u{feff}').trim().lines();
    Ok(lines.flat_map(|line| [line.trim(), "\n"]).collect())
}
