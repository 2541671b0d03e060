//! Builds a project in Rust.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use wasmparser::{Parser, Payload};

use super::rust_dependencies::{Dependencies, TREE_ARGUMENTS};
use super::{Build, CARGO, Purpose, ensure_success, query, try_run};
use crate::author::embedded_files;
use crate::util::merge_patch::items;

const TARGET: &str = "wasm32-unknown-unknown";

/// The profile of `capwasm dev` has a name of its own, so that it and a release keep their caches.
const QUICK_PROFILE: &str = "capwasm-dev";
/// Without any optimization, loading the larger module would take longer than building it.
const QUICK_PROFILE_SETTINGS: &str = r#"[profile.capwasm-dev]
inherits = "release"
opt-level = 1
lto = "off"
codegen-units = 256
incremental = true
"#;

impl Build {
    pub(super) fn rust(self) -> Result<PathBuf> {
        let mut cargo = self.tool(&CARGO)?;
        let mut rustc = self.command("rustc");
        // Without rustc on the PATH, cargo has its own ways to find one.
        if let Some(found) = query(rustc.args(["--print", "target-libdir", "--target", TARGET])) {
            ensure!(
                Path::new(&found).is_dir(),
                "Rust lacks the target {TARGET}; run `rustup target add {TARGET}`"
            );
        }
        cargo.arg("build");
        match self.purpose {
            Purpose::Release => cargo.arg("--release"),
            Purpose::Development { .. } => {
                let config = self.work.join("profile.toml");
                embedded_files::write(&config, QUICK_PROFILE_SETTINGS)?;
                cargo
                    .args(["--profile", QUICK_PROFILE, "--config"])
                    .arg(config)
            }
        };
        // When cargo goes on after a failure, what it has not built shows which crates are at fault.
        cargo.args(["--lib", "--target", TARGET, "--keep-going"]);
        cargo.arg("--message-format=json-render-diagnostics");
        let output = try_run(cargo.stdout(Stdio::piped()))?;
        let messages = String::from_utf8_lossy(&output.stdout);
        let messages = Vec::<Value>::from_iter(messages.lines().flat_map(serde_json::from_str));
        if let Err(error) = ensure_success(&cargo, &output) {
            let problems = self.rust_dependencies().explain_failure(&messages);
            ensure!(problems.is_empty(), "{}", problems.join("\n"));
            return Err(error);
        }

        let files = messages.iter().flat_map(|it| items(&it["filenames"]));
        let module = files
            .filter_map(Value::as_str)
            .rfind(|file| file.ends_with(".wasm"));
        let module = module.context(
            "cargo made no module; Cargo.toml needs crate-type = [\"cdylib\"] under [lib]",
        )?;
        if imports_javascript(&fs::read(module).with_context(|| module.to_owned())?) {
            bail!("{}", self.rust_dependencies().explain_javascript());
        }
        Ok(module.into())
    }

    /// Returns no dependencies if cargo cannot list them.
    fn rust_dependencies(&self) -> Dependencies {
        let mut cargo = self.command(CARGO.program);
        let tree = query(cargo.args(TREE_ARGUMENTS).args(["--target", TARGET]));
        Dependencies::parse(&tree.unwrap_or_default())
    }
}

/// Says whether a module imports functions that wasm-bindgen expects of a JavaScript runtime.
fn imports_javascript(module: &[u8]) -> bool {
    let mut payloads = Parser::new(0).parse_all(module).map_while(Result::ok);
    payloads.any(|payload| match payload {
        Payload::ImportSection(section) => {
            let mut imports = section.into_imports().map_while(Result::ok);
            imports.any(|import| import.module.starts_with("__wbindgen"))
        }
        _ => false,
    })
}
