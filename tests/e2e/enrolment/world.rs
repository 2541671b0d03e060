//! A host that runs the plugin, and clients that hold its tokens.

use std::{fs, ops::Deref};

use base64::prelude::*;
pub use capwasm_testbed::{
    Api, Bed, Calls, Effect, Flavour, Host, Object, Plugin, Proxy, eventually,
    kinds::{self, SECRET, SIGNING_REQUEST},
    process, scenarios,
    standin::byoh::{BOOTSTRAP_KUBECONFIG, BYO_HOST, BYOH, HOSTS, NewAgent, user_of},
};
pub use serde_json::{Value, json};
use tempfile::TempDir;

pub const KUBECONFIG_DATA: &str = "/status/bootstrapKubeconfigData";

/// A host that runs the plugin behind a proxy. It derefs to the administrator's client.
pub struct World {
    pub host: Host,
    pub proxy: Proxy,
    pub bed: Bed,
}

pub fn plugin() -> Plugin {
    Plugin::built("byoh-enrolment")
}

impl World {
    pub async fn start(flavour: Flavour) -> Self {
        Self::running(flavour, &plugin()).await
    }

    pub async fn running(flavour: Flavour, plugin: &Plugin) -> Self {
        let bed = Bed::lease(flavour.on_real_server(), &[BYOH]).await;
        let digest = bed.install(plugin).await;
        let proxy = bed.proxy();
        let host = bed.host().via(&proxy).start().await;
        bed.wait_running(plugin.name(), &digest).await;
        Self { host, proxy, bed }
    }

    /// Returns a BootstrapKubeconfig for the test's own API server.
    pub fn bootstrap_kubeconfig(&self) -> Value {
        let authority = BASE64_STANDARD.encode(self.bed.authority());
        json!({"spec": {"apiserver": self.bed.url(), "certificate-authority-data": authority}})
    }

    pub async fn wait_kubeconfig(&self, name: &str) -> String {
        let is_settled = |object: &Object| {
            let mut annotations = object["metadata"]["annotations"]
                .as_object()
                .into_iter()
                .flatten();
            !object.text(KUBECONFIG_DATA).is_empty()
                && !annotations.any(|(key, _)| key.ends_with("/pending-token"))
        };
        let object = self.wait(BOOTSTRAP_KUBECONFIG, name, is_settled).await;
        object.text(KUBECONFIG_DATA).into()
    }

    /// Waits for the kubeconfig, and until the API server accepts its token.
    pub async fn holder_of(&self, name: &str) -> TokenHolder<'_> {
        let holder = TokenHolder {
            bed: &self.bed,
            kubeconfig: self.wait_kubeconfig(name).await,
            folder: process::scratch("bootstrap"),
        };
        fs::write(holder.folder.path().join("config"), &holder.kubeconfig).unwrap();
        eventually("the token to be accepted", async || {
            holder.kubectl(&["auth", "whoami"], "").await
        })
        .await;
        holder
    }

    pub async fn new_holder(&self, name: &str) -> TokenHolder<'_> {
        self.create(BOOTSTRAP_KUBECONFIG, name, self.bootstrap_kubeconfig())
            .await;
        self.holder_of(name).await
    }

    pub async fn tokens(&self) -> Vec<Object> {
        let mut secrets = self.list(SECRET).await;
        secrets.retain(|secret| secret["type"] == "bootstrap.kubernetes.io/token");
        secrets
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

/// A client that has a bootstrap kubeconfig. It uses kubectl, which reads the file with the
/// same library as an agent.
pub struct TokenHolder<'a> {
    pub kubeconfig: String,
    bed: &'a Bed,
    folder: TempDir,
}

impl TokenHolder<'_> {
    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let file = format!("--kubeconfig={}/config", self.folder.path().display());
        let arguments = [&[file.as_str()], arguments].concat();
        let output = self.bed.try_kubectl(&arguments, input).await;
        output.map_err(|error| format!("{error:#}"))
    }
}
