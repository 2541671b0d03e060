//! The SDKs and project files that are embedded in the binary, so that none has to be published.
//!
//! They come from `host/kits`, which mostly links to `sdk/` and `plugins/examples`. A
//! name that ends in `.in` loses that ending; it hides manifests from their toolchains.

use std::path::Path;
use std::{fs, io};

use anyhow::Context;

use super::WORK_FOLDER;
use super::language::Language;
use crate::util::Digest;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kits.rs"));

/// Returns the files below a folder of `kits/`, as their relative paths and their text.
pub fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |&(path, text)| {
        Some(match path.strip_prefix(folder)?.strip_prefix('/')? {
            "gitignore.in" => (".gitignore", text),
            path => (path.strip_suffix(".in").unwrap_or(path), text),
        })
    })
}

/// Returns the folder in which a project's manifest finds the SDK.
fn sdk_folder() -> String {
    format!("{WORK_FOLDER}/sdk")
}

/// Says whether a project's manifest points at the SDK that this binary provides.
pub fn uses_embedded_sdk(project: &Path, language: Language) -> bool {
    let manifest = fs::read(project.join(language.manifest())).unwrap_or_default();
    String::from_utf8_lossy(&manifest).contains(&sdk_folder())
}

/// Updates a project's copy of the SDK to this binary's version, and returns its digest.
pub fn provide_sdk(project: &Path, language: Language) -> anyhow::Result<Digest> {
    let source = format!("{}/sdk", language.key());
    let sdk = Vec::from_iter(files(&source));
    let digest = Digest::of(format!("{sdk:?}").as_bytes());
    let folder = project.join(sdk_folder());
    let stamp = folder.join(".digest");
    if fs::read_to_string(&stamp).is_ok_and(|stored| stored == digest.hex()) {
        return Ok(digest);
    }
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        removed => removed.with_context(|| format!("cannot replace {}", folder.display()))?,
    }
    for (path, text) in sdk {
        write(&folder.join(path), text)?;
    }
    write(&stamp, digest.hex())?;
    Ok(digest)
}

/// Writes a file, and creates its folder if necessary.
pub fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
