//! The credentials that `docker login` and `oras login` leave for a user.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;

use super::login::{DockerConfig, Login};
use super::reference::{DOCKER_HUB, Reference};

pub fn find(reference: &Reference) -> anyhow::Result<Option<Login>> {
    let set = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    let folder = set
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".docker")));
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
    let mut helper = Command::new(program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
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
