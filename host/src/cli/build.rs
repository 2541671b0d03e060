//! `capwasm build`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::plugin_file::Loading;
use super::print;
use crate::author::language::Language;
use crate::author::{crds, toolchain};

#[derive(Args)]
pub struct Build {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    project: PathBuf,

    /// The project's language [default: the one whose manifest is there]
    #[arg(long = "lang", value_name = "LANGUAGE", ignore_case = true)]
    language: Option<Language>,

    /// Where to write the component [default: DIR/NAME.wasm, by the plugin's own name]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    loading: Loading,
}

impl Build {
    pub async fn execute(self) -> anyhow::Result<()> {
        let project = self.project;
        let language = self.language.map_or_else(|| Language::of(&project), Ok)?;
        let built = toolchain::build(&project, language)?;
        eprintln!("Loading it as the host would");
        let plugin = self.loading.open(&built).await?;

        let own_name = project.join(format!("{}.wasm", plugin.description.name));
        let output = self.output.unwrap_or(own_name);
        std::fs::write(&output, &plugin.component)
            .with_context(|| format!("cannot write {}", output.display()))?;
        let size = plugin.component.len() as f64 / 1e6;
        print(&format!("Wrote {} ({size:.1} MB)\n", output.display()))?;
        if crds::refresh(&project, language, &plugin.description.kinds)? {
            print(&format!("Wrote {}\n", project.join(crds::FILE).display()))?;
        }
        Ok(())
    }
}
