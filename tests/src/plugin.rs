//! A plugin's file, and the manifests that `capwasm pack` and `capwasm crds` print for it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{process, tools};

/// The output of `capwasm` for one plugin file, by the command's arguments.
type Outputs = Arc<tokio::sync::Mutex<BTreeMap<Vec<String>, String>>>;

/// Most tests pack the same file in the same way. A file's lock is held while the command runs,
/// which also keeps several tests from compiling that file at once.
static OUTPUTS_BY_FILE: Mutex<BTreeMap<PathBuf, Outputs>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Plugin {
    name: String,
    file: PathBuf,
    settings: Vec<String>,
    pack_options: Vec<String>,
    /// The file of manifests that ships with the output of `pack`.
    manifests: Option<PathBuf>,
    _folder: Option<Arc<TempDir>>,
}

impl Plugin {
    /// The plugin with this name that `make build` has built.
    pub fn built(name: &str) -> Self {
        Self::try_built(name).unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub fn try_built(name: &str) -> Result<Self> {
        let manifests = tools::source(format!("plugins/{name}/manifests.yaml"));
        Ok(Self {
            name: name.into(),
            file: tools::module(name)?,
            settings: Vec::new(),
            pack_options: Vec::new(),
            manifests: manifests.is_file().then_some(manifests),
            _folder: None,
        })
    }

    pub fn from_bytes(name: &str, wasm: &[u8]) -> Self {
        let folder = process::scratch("plugin");
        let file = folder.path().join(format!("{name}.wasm"));
        fs::write(&file, wasm).expect("writing a plugin");
        Self {
            name: name.into(),
            file,
            settings: Vec::new(),
            pack_options: Vec::new(),
            manifests: None,
            _folder: Some(Arc::new(folder)),
        }
    }

    /// This plugin as a component with another digest: `tag` goes into a custom
    /// section, so the host must fetch, verify and compile it anew.
    pub async fn revision(&self, tag: &str) -> Result<Self> {
        const SECTION: &str = "revision";
        let mut wasm = self.component().await?;
        let size = 1 + SECTION.len() + tag.len();
        assert!(size < 128, "the section's size must fit one byte of LEB128");
        wasm.extend([0, size as u8, SECTION.len() as u8]);
        wasm.extend(SECTION.bytes().chain(tag.bytes()));
        let Self { file, _folder, .. } = Self::from_bytes(&self.name, &wasm);
        Ok(Self {
            file,
            _folder,
            ..self.clone()
        })
    }

    pub fn named(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.settings.push(format!("--set={key}={value}"));
        self
    }

    pub fn allow_http(self, origin: &str) -> Self {
        self.pack_option(&format!("--allow-http={origin}"))
    }

    pub fn pack_option(mut self, option: &str) -> Self {
        self.pack_options.push(option.into());
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The output of `capwasm component` for this plugin.
    pub async fn component(&self) -> Result<Vec<u8>> {
        let folder = process::scratch("component");
        let component = folder.path().join("component.wasm");
        let mut capwasm = tools::capwasm()?;
        capwasm
            .arg("component")
            .arg(&self.file)
            .arg("-o")
            .arg(&component);
        process::output(capwasm, "").await?;
        Ok(fs::read(component)?)
    }

    pub async fn crds(&self) -> Result<String> {
        self.run("crds", &[]).await
    }

    /// The text that a release has as `NAME.yaml`: the output of `pack`, then the plugin's
    /// own manifests.
    pub async fn pack(&self) -> Result<String> {
        let options = [&[format!("--name={}", self.name)], &self.pack_options[..]].concat();
        let mut yaml = self.run("pack", &options).await?;
        if let Some(manifests) = &self.manifests {
            yaml = format!("{yaml}\n---\n{}", fs::read_to_string(manifests)?);
        }
        Ok(yaml)
    }

    async fn run(&self, command: &str, options: &[String]) -> Result<String> {
        let start = [command.to_owned(), self.file.display().to_string()];
        let arguments = [&start, options, &self.settings].concat();
        let outputs = OUTPUTS_BY_FILE
            .lock()
            .entry(self.file.clone())
            .or_default()
            .clone();
        let mut outputs = outputs.lock().await;
        if !outputs.contains_key(&arguments) {
            let mut capwasm = tools::capwasm()?;
            capwasm.args(&arguments);
            outputs.insert(arguments.clone(), process::output(capwasm, "").await?);
        }
        Ok(outputs[&arguments].clone())
    }
}
