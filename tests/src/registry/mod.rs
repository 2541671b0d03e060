//! A real OCI registry on loopback, and the clients that talk to it.

mod services;

use std::{fs, net::SocketAddr, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use self::services::Services;
use crate::{
    Plugin,
    cluster::{Pki, Port},
    eventually,
    process::{self, Process, Signal},
    tools,
};

pub const USER: &str = "pusher";
pub const PASSWORD: &str = "correct:horse battery";
/// A token that the token service accepts in place of the password.
pub const IDENTITY_TOKEN: &str = "refresh+me/&=";
/// [`PASSWORD`] in bcrypt, at the lowest cost.
const PASSWORD_HASH: &str = "$2b$04$4iE9/2x5gnBZnTOdbD7XheX8TcswHRf3k2dvmWleIdE2q/Kf.SENW";

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    /// Plain HTTP without authentication.
    Open,
    /// TLS and htpasswd.
    Password,
    /// TLS, a token service, and blobs by redirect. Anyone may pull from `public/`.
    Hosted,
}

/// Debian's `docker-registry`. Dropping it kills it.
pub struct Registry {
    process: Process,
    command: Command,
    setup: Setup,
    services: Services,
    port: Port,
    folder: TempDir,
}

impl Registry {
    pub async fn start(setup: Setup) -> Self {
        let registry = Self::launch(setup).await;
        let registry = registry.unwrap_or_else(|error| panic!("{error:#}"));
        registry.wait_listening().await;
        registry
    }

    async fn launch(setup: Setup) -> Result<Self> {
        let folder = process::scratch("registry");
        let port = Port::reserve()?;
        let file = |name: &str| folder.path().join(name);
        let pki = Pki::generate(folder.path())?;
        let services = Services::start(folder.path()).await?;
        fs::write(file("bundle.crt"), pki.ca_pem() + &services.ca_pem())?;
        fs::write(file("htpasswd"), format!("{USER}:{PASSWORD_HASH}\n"))?;

        let mut config = json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
            "http": {"addr": port.address},
        });
        if setup != Setup::Open {
            config["http"]["tls"] =
                json!({"certificate": file("serving.crt"), "key": file("serving.key")});
        }
        match setup {
            Setup::Open => {}
            Setup::Password => {
                config["auth"]["htpasswd"] = json!({"realm": "test", "path": file("htpasswd")});
            }
            Setup::Hosted => {
                config["auth"]["token"] = json!({
                    "realm": services.tokens.origin(), "rootcertbundle": file("ca.crt"),
                    "service": services::NAME, "issuer": services::NAME,
                });
                let options = json!({"baseurl": services.storage.origin()});
                config["middleware"]["storage"] = json!([{"name": "redirect", "options": options}]);
            }
        }
        fs::write(file("registry.yml"), config.to_string())?;
        let mut command = process::command("docker-registry");
        command.arg("serve").arg(file("registry.yml"));
        Ok(Self {
            process: Process::spawn(&mut command, &file("registry.log"))
                .context("`make test` installs the registry")?,
            command,
            setup,
            services,
            port,
            folder,
        })
    }

    async fn wait_listening(&self) {
        eventually("the registry to listen", async || {
            let connection = TcpStream::connect(self.address()).await;
            connection.map_err(|_| self.process.log_tail())
        })
        .await;
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// The reference to `REPOSITORY[:TAG]`.
    pub fn reference(&self, name: &str) -> String {
        format!("{}/{name}", self.address())
    }

    pub fn stop(&mut self) {
        self.process.kill();
    }

    /// Freezes the registry, so that it accepts connections and answers nothing.
    pub fn hang(&mut self) {
        self.process.signal(Signal::STOP);
    }

    /// Starts the registry again after [`Self::stop`] or [`Self::hang`].
    pub async fn restart(&mut self) {
        self.stop();
        let log = self.file("registry.log");
        self.process = Process::spawn(&mut self.command, &log).expect("restarting the registry");
        self.wait_listening().await;
    }

    /// A file in the registry's folder, which is also the clients' `DOCKER_CONFIG`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The file in which the registry stores a manifest or a blob.
    pub fn stored(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        let blobs = "docker/registry/v2/blobs/sha256";
        self.file(&format!("{blobs}/{}/{hex}/data", &hex[..2]))
    }

    /// For each request that was redirected to the storage, whether it had credentials.
    pub fn redirected(&self) -> Vec<bool> {
        self.services.credentials_at_storage()
    }

    /// The flag with which `capwasm` and `oras` reach the registry.
    pub fn flag(&self) -> String {
        match self.setup {
            Setup::Open => "--plain-http".into(),
            _ => format!("--ca-file={}", self.file("bundle.crt").display()),
        }
    }

    /// The body of a pull Secret, as `kubectl create secret docker-registry` makes it.
    pub fn pull_secret(&self, password: &str) -> Value {
        let auth = BASE64_STANDARD.encode(format!("{USER}:{password}"));
        let login = json!({"username": USER, "password": password, "auth": auth});
        let config = json!({"auths": {self.address().to_string(): login}});
        json!({
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": config.to_string()},
        })
    }

    /// `capwasm push`, with neither credentials nor [`Self::flag`].
    pub fn push_command(&self, plugin: &Plugin, name: &str) -> Command {
        let mut push = tools::capwasm().expect("finding capwasm");
        push.env("DOCKER_CONFIG", self.folder.path());
        push.arg("push")
            .arg(plugin.file())
            .arg(self.reference(name));
        push
    }

    /// Pushes a plugin, and returns its reference by digest.
    pub async fn push(&self, plugin: &Plugin, name: &str) -> String {
        let mut push = self.push_command(plugin, name);
        push.args([&self.flag(), "--username", USER, "--password-stdin"]);
        let printed = process::output(push, &format!("{PASSWORD}\r\n")).await;
        printed.expect("pushing").trim_end().into()
    }

    /// Runs `oras` in its folder, with [`PASSWORD`] on stdin, and returns what that prints.
    pub async fn oras(&self, arguments: &[&str]) -> String {
        let mut oras = process::command("oras");
        oras.current_dir(&self.folder).args(arguments);
        oras.args([&self.flag(), "--username", USER, "--password-stdin"]);
        // oras leaves the user's keychain alone only if it is given a file that is not empty.
        let config = self.file("config.json");
        if !config.exists() {
            fs::write(&config, r#"{"auths": {"other.example": {}}}"#).expect("writing a file");
        }
        oras.arg("--registry-config").arg(config);
        process::output(oras, PASSWORD).await.expect("running oras")
    }
}
