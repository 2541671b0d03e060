//! Builds a project in Go.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{Build, GO, query, run};
use crate::util::merge_patch::items;

impl Build {
    pub(super) fn go(self) -> Result<PathBuf> {
        let mut go = self.tool(&GO)?;
        go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
        // Go refuses to build a module below a go.work that does not list it.
        if self
            .go_workspace()
            .is_some_and(|it| !it.contains(&self.project))
        {
            go.env("GOWORK", "off");
        }
        go.args(["build", "-trimpath", "-buildmode=c-shared"]);
        go.arg("-ldflags=-s -w");
        run(go.arg("-o").arg(&self.output).arg("."))?;
        Ok(self.output)
    }

    /// Returns the folders of the modules in the workspace that Go would use, if there is one.
    fn go_workspace(&self) -> Option<Vec<PathBuf>> {
        let file = query(self.command(GO.program).args(["env", "GOWORK"]))?;
        let root = Path::new(&file).parent()?;
        let content = query(self.command(GO.program).args(["work", "edit", "-json"]))?;
        let content: Value = serde_json::from_str(&content).ok()?;
        let folder =
            |module: &Value| fs::canonicalize(root.join(module["DiskPath"].as_str()?)).ok();
        Some(items(&content["Use"]).iter().filter_map(folder).collect())
    }
}
