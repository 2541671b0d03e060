//! Pushes a component to a registry.

use std::io;
use std::path::Path;

use anyhow::{Context, ensure};

use super::artifact::Artifact;
use super::client::{Access, Intent, Repository};
use super::docker_login;
use super::login::Login;
use super::reference::Reference;
use crate::plugin::compile::component;

pub struct Push {
    pub reference: Reference,
    /// This user's password is read from stdin. Without a user, Docker's stored login is used.
    pub username: Option<String>,
    pub ca: Option<String>,
    pub plain_http: bool,
}

impl Push {
    /// Pushes the component or core module in `file`, and returns its reference by digest.
    pub async fn run(self, file: &Path) -> anyhow::Result<Reference> {
        let reference = self.reference;
        ensure!(
            reference.digest.is_none(),
            "leave the digest out of the reference; push prints it"
        );
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let artifact = Artifact::new(component::read(file)?, &file_name)
            .with_context(|| file.display().to_string())?;
        let login = match self.username {
            Some(username) => Some(Login::Password {
                username,
                password: read_password()?,
            }),
            None => docker_login::find(&reference)?,
        };
        let access = Access {
            login,
            ca: self.ca,
            plain_http: self.plain_http,
        };
        let mut repository = Repository::new(&reference, access, Intent::Push);
        let pushed = artifact
            .push(&mut repository, reference.tag.as_deref())
            .await;
        let digest = pushed.with_context(|| format!("pushing to {reference}"))?;
        Ok(Reference {
            tag: None,
            digest: Some(digest),
            ..reference
        })
    }
}

fn read_password() -> anyhow::Result<String> {
    let text = io::read_to_string(io::stdin()).context("cannot read the password from stdin")?;
    let password = text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "there is no password on stdin");
    Ok(password.into())
}
