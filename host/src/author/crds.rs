//! Keeps a project's `crds.yaml` in step with the types in its source.

use std::fs;
use std::path::Path;

use super::embedded_files;
use super::language::Language;
use crate::capi::{KindSpec, crd};
use crate::util::yaml;

pub const FILE: &str = "crds.yaml";

const HEADER: &str = "# `capwasm build` rewrites this file for as long as this line stays.";

pub fn render(kinds: &[KindSpec]) -> String {
    let crds = Vec::from_iter(kinds.iter().flat_map(crd::definitions));
    format!("{HEADER}\n{}", yaml::write_all(&crds))
}

/// Returns the text of the file, if its author has taken it over.
pub fn handwritten(project: &Path) -> Option<String> {
    let text = fs::read_to_string(project.join(FILE)).ok()?;
    (!text.contains(HEADER)).then_some(text)
}

/// Rewrites the file unless its author has taken it over, and says whether it changed.
pub fn refresh(project: &Path, language: Language, kinds: &[KindSpec]) -> anyhow::Result<bool> {
    let path = project.join(FILE);
    let fresh = render(kinds);
    let is_stale = match fs::read_to_string(&path) {
        Ok(old) => old.contains(HEADER) && old != fresh,
        Err(_) => {
            !path.exists()
                && !kinds.is_empty()
                && embedded_files::uses_embedded_sdk(project, language)
        }
    };
    if is_stale {
        embedded_files::write(&path, &fresh)?;
    }
    Ok(is_stale)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::author::scaffold;

    #[test]
    fn the_file_follows_the_kinds_until_its_author_takes_it_over() {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path();
        let file = project.join(FILE);
        scaffold::create(project, &"acme".parse().unwrap(), Language::Go).unwrap();
        let kinds =
            "[{group: a.test, version: v1, kind: Rack, resource: racks, schema: {type: object}}]";
        let kinds: Vec<KindSpec> = yaml::read(kinds).unwrap();
        let refresh = || refresh(project, Language::Go, &kinds).unwrap();
        assert_eq!([refresh(), refresh()], [true, false]);
        assert!(fs::read_to_string(&file).unwrap().contains("racks.a.test"));

        fs::write(&file, "mine").unwrap();
        assert!(!refresh() && fs::read(&file).unwrap() == b"mine");
        fs::remove_file(&file).unwrap();
        assert!(refresh() && file.exists());
    }
}
