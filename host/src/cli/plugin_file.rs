//! The arguments and the loading that all commands share which take a plugin's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;

use super::CacheDir;
use crate::plugin::compile::component;
use crate::plugin::load::StandalonePlugin;
use crate::sandbox::{Description, OriginPattern};
use crate::util::Digest;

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

pub struct Opened {
    pub component: Vec<u8>,
    pub digest: Digest,
    pub settings: BTreeMap<String, String>,
    pub description: Description,
}

impl Opened {
    pub fn into_standalone(self, origins: Vec<OriginPattern>) -> StandalonePlugin {
        StandalonePlugin {
            component: Some(self.component),
            ..StandalonePlugin::new(self.description.name, self.settings, origins)
        }
    }
}

impl PluginFile {
    pub async fn open(self) -> anyhow::Result<Opened> {
        self.loading.open(&self.file).await
    }
}

impl Loading {
    /// Loads a file as the host would, so that it fails here rather than there.
    pub async fn open(self, file: &Path) -> anyhow::Result<Opened> {
        let component = component::read(file)?;
        let digest = Digest::of(&component);
        let settings = BTreeMap::from_iter(self.settings);
        let json = serde_json::to_string(&settings)?;
        let compiler = self.cache_dir.compiler()?;
        let describe = async {
            let program = compiler.load(&component, &digest).await?;
            compiler.describe(&program, &json).await
        };
        let description = describe.await.with_context(|| file.display().to_string())?;
        Ok(Opened {
            component,
            digest,
            settings,
            description,
        })
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("expected KEY=VALUE"),
    }
}
