//! `capwasm pack`.

use clap::Args;

use super::plugin_file::PluginFile;
use super::{dns_label, print};
use crate::contract::crd;
use crate::load::{bundle, chunks, rbac};
use crate::model::grants::Grants;
use crate::model::limits::{LimitOverrides, Positive};
use crate::model::manifest::{Format, Manifest, Setting, Source};
use crate::model::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::model::origin::OriginPattern;
use crate::model::yaml;

#[derive(Args)]
pub struct Pack {
    #[command(flatten)]
    plugin: PluginFile,

    /// The name to install it under [default: the plugin's own]
    #[arg(long, value_parser = dns_label)]
    name: Option<String>,

    /// The host's plugin namespace
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PLUGIN_NAMESPACE, value_parser = dns_label)]
    namespace: String,

    /// Grant HTTP requests to all paths of an origin such as https://example.com:8443; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,
}

impl Pack {
    pub async fn execute(self) -> anyhow::Result<()> {
        let plugin = self.plugin.open().await?;
        let mut grants = plugin.description.wanted_grants();
        grants.add(Grants {
            http: self.allow_http,
            ..Grants::default()
        });
        for warning in rbac::warnings(&grants) {
            eprintln!("warning: {warning}");
        }
        let chunks = chunks::split(&plugin.component)?;
        let settings =
            (plugin.settings.into_iter()).map(|(key, value)| (key, Setting::Value(value.into())));
        let manifest = Manifest {
            format: Format,
            digest: plugin.digest,
            source: Source {
                chunks: Positive(chunks.len()),
            },
            settings: settings.collect(),
            grants,
            limits: LimitOverrides::default(),
        };
        let name = self.name.unwrap_or(plugin.description.name);
        let mut objects = bundle::objects(&name, &self.namespace, &manifest, &chunks);
        objects.extend(
            plugin
                .description
                .kinds
                .iter()
                .flat_map(crd::immutability_policy),
        );
        print(&yaml::write_all(&objects))
    }
}
