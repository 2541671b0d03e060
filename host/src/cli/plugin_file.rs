//! The arguments and the loading that all commands share which take a plugin's file.

use std::path::{Path, PathBuf};

use clap::Args;

use super::CacheDir;
use crate::plugin::load::OpenedPlugin;

#[derive(Args)]
pub struct PluginFile {
    /// A component, or a core module
    #[arg(value_name = "FILE.wasm")]
    file: PathBuf,

    #[command(flatten)]
    pub loading: Loading,
}

#[derive(Args)]
pub struct Loading {
    /// Give the plugin a setting; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,

    #[command(flatten)]
    pub(super) cache_dir: CacheDir,
}

impl PluginFile {
    pub async fn open(self) -> anyhow::Result<OpenedPlugin> {
        self.loading.open(&self.file).await
    }
}

impl Loading {
    pub async fn open(self, file: &Path) -> anyhow::Result<OpenedPlugin> {
        let compiler = self.cache_dir.compiler()?;
        OpenedPlugin::open(file, self.settings.into_iter().collect(), &compiler).await
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("expected KEY=VALUE"),
    }
}
