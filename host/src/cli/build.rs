//! `capwasm build`.

use std::path::PathBuf;

use clap::Args;

use super::plugin_file::Loading;
use super::print;
use crate::author::language::Language;
use crate::author::progress;
use crate::author::project::Project;
use crate::author::toolchain::{self, Purpose};
use crate::plugin::compile::compiler::Baseline;
use crate::plugin::load::OpenedPlugin;

#[derive(Args)]
pub struct ProjectFolder {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,

    /// The project's language [default: the one whose manifest is there]
    #[arg(long = "lang", value_name = "LANGUAGE", ignore_case = true)]
    language: Option<Language>,
}

impl ProjectFolder {
    pub fn open(self) -> anyhow::Result<Project> {
        let folder = self.folder;
        let language = self.language.map_or_else(|| Language::of(&folder), Ok)?;
        Ok(Project { folder, language })
    }
}

#[derive(Args)]
pub struct Build {
    #[command(flatten)]
    project: ProjectFolder,

    /// Where to write the component [default: DIR/NAME.wasm, by the plugin's own name]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    loading: Loading,
}

impl Build {
    pub async fn execute(self) -> anyhow::Result<()> {
        let project = self.project.open()?;
        let built = toolchain::build(&project, Purpose::Release)?;
        progress::show("Loading it as the host would");
        let compiler = self.loading.cache_dir.compiler_with(Baseline::Preferred)?;
        let settings = self.loading.settings.into_iter().collect();
        let plugin = OpenedPlugin::open(&built, settings, &compiler).await?;

        let output = project.write_component(&plugin, self.output)?;
        let size = plugin.component.len() as f64 / 1e6;
        print(&format!("Wrote {} ({size:.1} MB)\n", output.display()))?;
        if let Some(crds) = project.write_crds(&plugin)? {
            print(&format!("Wrote {}\n", crds.display()))?;
        }
        Ok(())
    }
}
