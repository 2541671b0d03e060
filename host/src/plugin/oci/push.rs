//! Pushes a component to a registry, with the user's own login.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;

use super::artifact::Artifact;
use super::client::{Repository, Transport};
use super::login::{DockerConfig, Login};
use super::reference::{DOCKER_HUB, Reference};
use crate::plugin::compile::component;

/// Pushes the component or core module in `file`, and returns its reference by digest. The
/// password of `username` is read from stdin. Without a user, Docker's stored login is used.
pub async fn push(
    file: &Path,
    reference: Reference,
    username: Option<String>,
    ca: Option<String>,
    plain_http: bool,
) -> anyhow::Result<Reference> {
    ensure!(
        reference.digest.is_none(),
        "leave the digest out of the reference; push prints it"
    );
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let artifact = Artifact::new(component::read(file)?, &file_name)
        .with_context(|| file.display().to_string())?;
    let login = match username {
        Some(username) => Some(Login::Password {
            username,
            password: read_password()?,
        }),
        None => stored_login(&reference)?,
    };
    let transport = Transport::new(reference.url(plain_http), ca);
    let mut repository = Repository::new(&reference, transport, login, "pull,push");
    let tag = reference.tag.as_deref();
    let pushed = artifact.push(&mut repository, tag).await;
    let digest = pushed.with_context(|| format!("pushing to {reference}"))?;
    Ok(Reference {
        tag: None,
        digest: Some(digest),
        ..reference
    })
}

fn read_password() -> anyhow::Result<String> {
    let text = io::read_to_string(io::stdin()).context("cannot read the password from stdin")?;
    let text = text.trim_start_matches('\u{feff}');
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "there is no password on stdin");
    Ok(password.into())
}

/// Finds the credentials that `docker login` or `oras login` has left for this user.
fn stored_login(reference: &Reference) -> anyhow::Result<Option<Login>> {
    let set = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    let default = || Some(env::home_dir()?.join(".docker"));
    let folder = set.map(PathBuf::from).or_else(default);
    let Some(path) = folder.map(|folder| folder.join("config.json")) else {
        return Ok(None);
    };
    let json = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let unusable = |problem| anyhow!("{} {problem}", path.display());
    let config = DockerConfig::read(&json).map_err(unusable)?;
    if let Some(helper) = config.helper(reference) {
        let program = format!("docker-credential-{helper}");
        let login = run_helper(&program, &reference.registry)
            .with_context(|| format!("asking {program}, which {} names", path.display()))?;
        if login.is_some() {
            return Ok(login);
        }
    }
    config.login(reference).map_err(unusable)
}

/// Speaks Docker's protocol for credential helpers.
fn run_helper(program: &str, registry: &str) -> anyhow::Result<Option<Login>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let server = match registry {
        DOCKER_HUB => "https://index.docker.io/v1/",
        other => other,
    };
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut helper = command.arg("get").spawn()?;
    let input = helper.stdin.as_mut().expect("it is piped");
    // If the helper ends early, its output says more than the broken pipe.
    _ = input.write_all(server.as_bytes());
    let output = helper.wait_with_output()?;
    if !output.status.success() {
        let stdout = String::from_utf8_lossy(&output.stdout);
        // The protocol has no other way to tell this from a failure.
        if stdout.contains("credentials not found") {
            return Ok(None);
        }
        bail!("it ended with {}: {}", output.status, stdout.trim());
    }
    let Answer { username, secret } = serde_json::from_slice(&output.stdout)
        .ok()
        .context("its answer lacks a Username or a Secret")?;
    Ok(match &*username {
        _ if secret.is_empty() => None,
        "<token>" => Some(Login::IdentityToken(secret)),
        _ => Some(Login::Password {
            username,
            password: secret,
        }),
    })
}
