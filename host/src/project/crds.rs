//! A project's `crds.yaml`, which follows the types in its source.

use std::fs;
use std::path::Path;

use super::kit;
use crate::contract::crd;
use crate::model::description::KindSpec;
use crate::model::yaml;

pub const FILE: &str = "crds.yaml";

const HEADER: &str = "# `capwasm build` rewrites this file for as long as this line stays.";

pub(super) fn render(kinds: &[KindSpec]) -> String {
    let crds = Vec::from_iter(kinds.iter().flat_map(crd::definitions));
    format!("{HEADER}\n{}", yaml::write_all(&crds))
}

/// Rewrites the file unless its author has taken it over, and says whether it changed.
pub fn refresh(project: &Path, kinds: &[KindSpec]) -> anyhow::Result<bool> {
    let (path, fresh) = (project.join(FILE), render(kinds));
    let is_stale = fs::read_to_string(&path).is_ok_and(|old| old.contains(HEADER) && old != fresh);
    if is_stale {
        kit::write(&path, &fresh)?;
    }
    Ok(is_stale)
}
