//! Takes commands from the manual, and runs them as an administrator would.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use tempfile::TempDir;

use crate::{Cluster, process, release, tools};

/// The fenced blocks in this language of one section of a page, and of its subsections. `page` is
/// a path in `docs/`, and `heading` is the whole line, such as `## Installing`.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(tools::source("docs").join(page)).expect("reading a page");
    let mut lines = text.lines();
    let has_heading = lines.any(|line| line == heading);
    assert!(has_heading, "{page} has no heading {heading:?}");
    let level = |line: &str| line.chars().take_while(|&it| it == '#').count();
    let mut blocks = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(its_language) = line.strip_prefix("```") {
            let block = Vec::from_iter(lines.by_ref().take_while(|&line| line != "```"));
            blocks.extend((its_language == language).then(|| block.join("\n") + "\n"));
        } else if (1..=level(heading)).contains(&level(line)) {
            break;
        }
    }
    blocks
}

/// An administrator's shell, in a folder of its own.
pub struct Shell {
    folder: TempDir,
    variables: BTreeMap<&'static str, OsString>,
}

impl Shell {
    /// A shell whose kubectl reaches this cluster.
    pub fn on(cluster: &Cluster) -> Self {
        let folder = process::scratch("shell");
        let here = folder.path().display();
        let inherited = env::var("PATH").expect("reading PATH");
        let path = format!("{here}/bin:{here}/dist:{inherited}");
        let kubectl_cache = folder.path().join("kubectl");
        let variables = BTreeMap::new();
        Self { folder, variables }
            .set("PATH", path)
            .set("KUBECONFIG", cluster.admin_kubeconfig())
            .set("KUBECACHEDIR", kubectl_cache)
    }

    pub fn set(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(variable, value.as_ref().into());
        self
    }

    /// Puts a release into the folder as `dist`, and its programs on the `PATH`.
    pub async fn with_dist(self) -> Self {
        let dist = release::dist().await.expect("laying out a release");
        symlink(dist, self.folder.path().join("dist")).expect("linking the release");
        let cache = tools::compile_cache().expect("finding the cache");
        self.set("CAPWASM_CACHE_DIR", cache)
    }

    /// Puts a shell script on the `PATH`.
    pub fn with_program(self, name: &str, script: &str) -> Self {
        let folder = self.folder.path().join("bin");
        let file = folder.join(name);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&file, format!("#!/bin/sh\n{script}\n")))
            .and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(0o755)))
            .expect("writing a script");
        self
    }

    /// Returns what the commands print, and panics if one of them fails.
    pub async fn run(&self, commands: &str) -> String {
        let mut bash = process::command("bash");
        bash.args(["-euxo", "pipefail", "-c", commands]);
        bash.current_dir(self.folder.path()).envs(&self.variables);
        let output = process::output(bash, "").await;
        output.unwrap_or_else(|error| panic!("{error:#}"))
    }
}
