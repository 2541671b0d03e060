//! Creates a new project, which is the example provider under another name.

use std::fs;
use std::path::Path;

use anyhow::ensure;

use super::language::Language;
use super::provider_name::ProviderName;
use super::{crds, embedded_files};
use crate::capi::KindSpec;
use crate::util::yaml;

/// The example's kinds, so that a project has CRDs before any toolchain has run.
const KINDS: &str = include_str!("../../kits/kinds.yaml");

/// Writes the files of a new project. The folder `project` must not exist, or must be empty.
pub fn create(project: &Path, name: &ProviderName, language: Language) -> anyhow::Result<()> {
    let is_empty = fs::read_dir(project).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        is_empty || project.symlink_metadata().is_err(),
        "{} exists already; choose another name, or move it away",
        project.display()
    );
    let template = format!("{}/project", language.key());
    for (path, text) in embedded_files::files(&template).chain(embedded_files::files("common")) {
        let text = text.replace("{source}", language.source());
        let text = text.replace("{test}", language.test_command());
        let path = project.join(name.apply(language, path));
        embedded_files::write(&path, &name.apply(language, &text))?;
    }
    let kinds: Vec<KindSpec> =
        yaml::read(&name.apply(language, KINDS)).map_err(anyhow::Error::msg)?;
    embedded_files::write(&project.join(crds::FILE), &crds::render(&kinds))?;
    embedded_files::provide_sdk(project, language).map(drop)
}
