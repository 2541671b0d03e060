//! The management cluster, as a user's command reaches it.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use kube::config::Kubeconfig;

use crate::kube::client::kubeconfig;

#[derive(Args)]
pub struct ClusterAccess {
    /// The management cluster [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// A context of that file [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterAccess {
    /// Returns `None` unless a flag names a cluster, whatever the environment says.
    pub async fn config_if_named(self) -> anyhow::Result<Option<kube::Config>> {
        if self.kubeconfig.is_none() && self.context.is_none() {
            return Ok(None);
        }
        self.config().await.map(Some)
    }

    pub async fn config(self) -> anyhow::Result<kube::Config> {
        let path = self.kubeconfig;
        let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let mut file = file.context("cannot read the kubeconfig")?;
        file.current_context = self.context.or(file.current_context);
        let config = kubeconfig::config(file).await;
        config.context("cannot use the kubeconfig")
    }
}
