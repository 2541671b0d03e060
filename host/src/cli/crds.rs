//! `capwasm crds`.

use anyhow::ensure;
use clap::Args;

use super::plugin_file::PluginFile;
use super::print;
use crate::capi::crd;
use crate::util::yaml;

#[derive(Args)]
pub struct Crds {
    #[command(flatten)]
    plugin: PluginFile,
}

impl Crds {
    pub async fn execute(self) -> anyhow::Result<()> {
        let description = self.plugin.open().await?.description;
        let crds: Vec<_> = description
            .kinds
            .iter()
            .flat_map(crd::definitions)
            .collect();
        ensure!(
            !crds.is_empty(),
            "plugin {} brings no kinds of its own",
            description.name
        );
        print(&yaml::write_all(&crds))
    }
}
