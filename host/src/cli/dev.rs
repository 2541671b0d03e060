//! `capwasm dev`.

use clap::Args;

use super::build::ProjectFolder;
use super::cluster_access::ClusterAccess;
use super::dns_label;
use super::plugin_file::Loading;
use crate::author::dev::{self, Options};
use crate::kube::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::plugin::compile::compiler::Baseline;
use crate::sandbox::OriginPattern;
use crate::util::{Period, Positive};

#[derive(Args)]
#[command(
    after_help = "A disposable cluster needs etcd and kube-apiserver, in KUBEBUILDER_ASSETS or on the \
                  PATH. Ctrl-C lets the plugin delete what it has made there, and then removes it.",
    mut_arg("kubeconfig", |flag| flag.help("Install the plugin in this cluster, whose own host runs it [default: a disposable cluster]")),
    mut_arg("context", |flag| flag.help("Install it in this context of that file, or else of KUBECONFIG or ~/.kube/config")),
)]
pub struct Dev {
    #[command(flatten)]
    project: ProjectFolder,

    /// Grant HTTP requests to all paths of an origin such as https://example.com:8443; may be
    /// repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,

    #[command(flatten)]
    loading: Loading,

    #[command(flatten)]
    cluster: ClusterAccess,

    /// The host's plugin namespace
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PLUGIN_NAMESPACE, value_parser = dns_label)]
    plugin_namespace: String,

    /// How long the plugin may take at the end to delete what it has made in a disposable cluster
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Positive<Period>,
}

impl Dev {
    pub async fn execute(self) -> anyhow::Result<()> {
        let cache_dir = self.loading.cache_dir;
        dev::run(Options {
            project: self.project.open()?,
            cluster: self.cluster.config_if_named().await?,
            plugin_namespace: self.plugin_namespace.into(),
            origins: self.allow_http,
            settings: self.loading.settings.into_iter().collect(),
            compiler: cache_dir.compiler_with(Baseline::Preferred)?,
            cache_dir: cache_dir.path()?,
            timeout: self.timeout.0.0,
        })
        .await
    }
}
