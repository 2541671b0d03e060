//! `capwasm pack`.

use anyhow::anyhow;
use clap::Args;

use super::grant_warnings::warnings;
use super::plugin_file::PluginFile;
use super::{dns_label, print};
use crate::author::progress;
use crate::kube::LabelSelector;
use crate::kube::names::{DEFAULT_PLUGIN_NAMESPACE, check_plugin_name, is_dns_subdomain};
use crate::plugin::manifest::{Manifest, Source};
use crate::plugin::oci::{OciSource, Pinned, read_ca};
use crate::plugin::source::bundle::{self, Bundle};
use crate::plugin::source::chunks;
use crate::sandbox::OriginPattern;
use crate::util::{Positive, yaml};

#[derive(Args)]
pub struct Pack {
    #[command(flatten)]
    plugin: PluginFile,

    /// The name to install it under [default: the plugin's own]
    #[arg(long, value_parser = dns_label)]
    name: Option<String>,

    /// The host's plugin namespace
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PLUGIN_NAMESPACE, value_parser = dns_label)]
    plugin_namespace: String,

    /// Grant HTTP requests to all paths of an origin such as https://example.com:8443; may be
    /// repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,

    /// Install it beside the running revision, for the Clusters whose labels match, as in
    /// env=staging
    #[arg(long, value_name = "SELECTOR")]
    canary: Option<LabelSelector>,

    /// Have the host pull the file from this reference by digest, as `capwasm push` prints it
    #[arg(long, value_name = "REFERENCE")]
    oci: Option<Pinned>,

    /// Have it log in with this kubernetes.io/dockerconfigjson Secret of the plugin namespace
    #[arg(long, value_name = "NAME", requires = "oci", value_parser = secret_name)]
    pull_secret: Option<String>,

    /// Have it trust the PEM certificates in this file for the registry
    #[arg(long = "ca-file", value_name = "FILE", requires = "oci", value_parser = read_ca)]
    ca: Option<String>,

    /// Have it talk to the registry without TLS
    #[arg(long, requires = "oci")]
    plain_http: bool,
}

fn secret_name(text: &str) -> Result<String, &'static str> {
    if is_dns_subdomain(text) {
        Ok(text.into())
    } else {
        Err("expected the name of a Secret, without its namespace")
    }
}

impl Pack {
    pub async fn execute(self) -> anyhow::Result<()> {
        let plugin = self.plugin.open().await?;
        let manifest = plugin.manifest(self.allow_http);
        for warning in warnings(&manifest.grants) {
            progress::show(&format!("warning: {warning}"));
        }
        // A pulled component must fit as well, for the host keeps it in chunks.
        let chunks = chunks::split(&plugin.component)?;
        let (source, chunks) = match self.oci {
            None => (Source::Chunks(Positive(chunks.len())), chunks),
            Some(reference) => {
                let oci = OciSource {
                    reference,
                    pull_secret: self.pull_secret,
                    ca: self.ca,
                    plain_http: self.plain_http,
                };
                (Source::Oci(oci.into()), Vec::new())
            }
        };
        let manifest = Manifest { source, ..manifest };
        let name = self.name.unwrap_or_else(|| plugin.description.name.clone());
        check_plugin_name(&name)
            .map_err(|rule| anyhow!("give another --name than {name}: {rule}"))?;
        let objects = bundle::objects(&Bundle {
            plugin: &name,
            namespace: &self.plugin_namespace,
            manifest: &manifest,
            chunks: &chunks,
            description: &plugin.description,
            canary: self.canary.as_ref(),
        });
        print(&yaml::write_all(&objects))
    }
}
