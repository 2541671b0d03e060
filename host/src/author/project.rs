//! A plugin's project, and the files that a build leaves in it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::language::Language;
use super::{WORK_FOLDER, crds};
use crate::plugin::load::OpenedPlugin;

#[derive(Clone)]
pub struct Project {
    pub folder: PathBuf,
    pub language: Language,
}

impl Project {
    /// Makes the folder for the build's own files, and returns its absolute path.
    pub(super) fn work_folder(&self) -> Result<PathBuf> {
        let folder = fs::canonicalize(&self.folder);
        let folder = folder.with_context(|| self.folder.display().to_string())?;
        let work = folder.join(WORK_FOLDER);
        fs::create_dir_all(&work).with_context(|| format!("cannot make {}", work.display()))?;
        Ok(work)
    }

    /// Writes the component to `path`, or else to `NAME.wasm`, and returns where it is.
    pub fn write_component(&self, plugin: &OpenedPlugin, path: Option<PathBuf>) -> Result<PathBuf> {
        let own_name = format!("{}.wasm", plugin.description.name);
        let path = path.unwrap_or_else(|| self.folder.join(own_name));
        fs::write(&path, &plugin.component)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Brings `crds.yaml` up to date, and returns its path if it has changed.
    pub fn write_crds(&self, plugin: &OpenedPlugin) -> Result<Option<PathBuf>> {
        let has_changed = crds::refresh(&self.folder, self.language, &plugin.description.kinds)?;
        Ok(has_changed.then(|| self.folder.join(crds::FILE)))
    }
}
