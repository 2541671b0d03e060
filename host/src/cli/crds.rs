//! `capwasm crds`.

use anyhow::ensure;
use clap::Args;

use super::plugin_file::PluginFile;
use super::print;
use crate::capi::crd;
use crate::sandbox::Description;
use crate::util::yaml;

#[derive(Args)]
pub struct Crds {
    #[command(flatten)]
    plugin: PluginFile,
}

impl Crds {
    pub async fn execute(self) -> anyhow::Result<()> {
        let Description { name, kinds, .. } = self.plugin.open().await?.description;
        let crds = Vec::from_iter(kinds.iter().flat_map(crd::definitions));
        ensure!(!crds.is_empty(), "plugin {name} brings no kinds of its own");
        print(&yaml::write_all(&crds))
    }
}
