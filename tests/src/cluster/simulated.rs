//! The API server simulator, with the credentials and files that a real control plane has.

use std::{fs, path::PathBuf, thread};

use anyhow::Result;
use capwasm_kubernetes_sim::{ApiServer, Options};
use serde_json::json;
use tempfile::TempDir;

use super::{Pki, control_plane::NAMESPACE};
use crate::{Api, process};

pub(super) struct Simulated {
    pub server: ApiServer,
    pub pki: Pki,
    pub guest_token: String,
    admin_token: String,
    folder: TempDir,
}

impl Simulated {
    pub fn start() -> Result<Self> {
        let folder = process::scratch("cluster");
        let file = |name| folder.path().join(name);
        let pki = Pki::generate(folder.path())?;
        let [admin_token, guest_token] = [(); 2].map(|()| format!("t{:032x}", fastrand::u128(..)));
        let server = ApiServer::start(&Options {
            client_ca_pem: &pki.ca_pem(),
            certificate_pem: &fs::read_to_string(file("serving.crt"))?,
            key_pem: &fs::read_to_string(file("serving.key"))?,
            administrators: &[("admin", &admin_token), ("guest", &guest_token)],
            audit_log: &file("audit.log"),
        })?;
        let kubeconfig =
            pki.kubeconfig(server.address(), &json!({"token": admin_token}), NAMESPACE);
        fs::write(file("kubeconfig"), kubeconfig)?;
        Ok(Self {
            server,
            pki,
            guest_token,
            admin_token,
            folder,
        })
    }

    pub fn api(&self) -> Result<Api> {
        let client = self
            .pki
            .client(self.server.address(), Some(&self.admin_token))?;
        Ok(Api::new(client, NAMESPACE))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Simulated {
    /// Fails the test if anyone asked for something that the simulator does not implement.
    fn drop(&mut self) {
        let mut unsupported = self.server.take_unsupported();
        unsupported.dedup();
        if !unsupported.is_empty() {
            eprintln!("{}", unsupported.join("\n"));
            assert!(
                thread::panicking(),
                "this test needs a real API server; use `Flavour::on_real_server`"
            );
        }
    }
}
