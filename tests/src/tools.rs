//! Finds the programs and files that the test bed uses.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::process;

/// A path in the checkout.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    // Checkouts can share a target folder, so the value at run time has priority.
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let mut folders = Path::new(&package).ancestors();
    let root = folders.find(|folder| folder.join("Cargo.lock").is_file());
    root.expect("the package is in a checkout").join(path)
}

/// The `capwasm` binary built with this one, using the shared compile cache.
pub fn capwasm() -> Result<Command> {
    let mut command = process::command(built(profile_folder()?.join("capwasm"))?);
    command.env("CAPWASM_CACHE_DIR", compile_cache()?);
    command.env("NO_COLOR", "1");
    Ok(command)
}

pub fn compile_cache() -> Result<PathBuf> {
    let ours = profile_folder()?.join("capwasm-cache");
    Ok(env::var_os("CAPWASM_CACHE_DIR").map_or(ours, PathBuf::from))
}

/// How many components a host with this `--cache-dir` has compiled.
pub fn count_compiled(cache: &Path) -> usize {
    let files = cache
        .join("compiled")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    files
        .filter(|file| file.path().extension().is_some_and(|end| end == "cwasm"))
        .count()
}

/// The Wasm file of the crate `capwasm-NAME`, of `lxd`, or of the Go, Python or TypeScript
/// plugin whose name ends in that language.
pub(crate) fn module(name: &str) -> Result<PathBuf> {
    built(match name.rsplit('-').next() {
        Some("lxd" | "go" | "python" | "typescript") => in_target(&format!("plugins/{name}.wasm"))?,
        _ => in_target("wasm32-unknown-unknown/plugin")?
            .join(format!("capwasm_{}.wasm", name.replace('-', "_"))),
    })
}

/// A path in cargo's target folder, which is kept between runs.
pub fn in_target(path: &str) -> Result<PathBuf> {
    Ok(profile_folder()?.with_file_name(path))
}

/// etcd or a Kubernetes program, from `KUBEBUILDER_ASSETS` or the `PATH`. One that
/// lies beside the API server wins, as its version is sure to fit.
pub fn kubernetes(name: &str) -> Result<Command> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = assets.into_iter().chain(env::split_paths(&path)).collect();
    let with_server = folders
        .iter()
        .filter(|folder| folder.join("kube-apiserver").is_file());
    with_server
        .chain(&folders)
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
        .map(process::command)
        .with_context(|| {
            format!(
                "{name} is neither in KUBEBUILDER_ASSETS nor on the PATH; `make test` installs it"
            )
        })
}

/// The folder that holds `capwasm` and `capwasm-sim`.
pub fn profile_folder() -> Result<PathBuf> {
    let mut folder = env::current_exe()?;
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    Ok(folder)
}

fn built(path: PathBuf) -> Result<PathBuf> {
    ensure!(
        path.is_file(),
        "{} is missing; `make build` makes it",
        path.display()
    );
    Ok(path)
}
