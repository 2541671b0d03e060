//! Lists the files of `kits/`, for `project::kit` to embed.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What toolchains leave among an SDK's sources.
const LEFTOVERS: [&str; 3] = [".capwasm", "__pycache__", "node_modules"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kits");
    let mut files = Vec::new();
    collect(Path::new("kits"), &mut files)?;
    files.sort();
    let entries = files.iter().map(|file| {
        let name = file.strip_prefix("kits").expect("it was found there");
        format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))),")
    });
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(
        out.join("kits.rs"),
        format!("&[{}]", String::from_iter(entries)),
    )
}

/// Follows symbolic links, which is what most of a kit is.
fn collect(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        files.push(path.into());
    } else if !LEFTOVERS.iter().any(|name| path.ends_with(name)) {
        for entry in fs::read_dir(path)? {
            collect(&entry?.path(), files)?;
        }
    }
    Ok(())
}
