//! Reads a NoCloud seed from an ISO with the real xorriso, which shares no code with our writer.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt};

use anyhow::{Result, ensure};

use crate::process;

/// Returns the text of each file by its name. It fails unless NoCloud accepts the volume's label,
/// and Rock Ridge and Joliet show the same files.
pub async fn read(image: &[u8]) -> Result<BTreeMap<String, String>> {
    let rock_ridge = extract(image, "nojoliet").await?;
    let joliet = extract(image, "norock").await?;
    ensure!(rock_ridge == joliet, "Joliet and Rock Ridge differ");
    Ok(rock_ridge)
}

async fn extract(image: &[u8], names: &str) -> Result<BTreeMap<String, String>> {
    let scratch = process::scratch("seed");
    let file = scratch.path().join("seed.iso");
    let folder = scratch.path().join("files");
    fs::write(&file, image)?;
    let mut xorriso = process::command("xorriso");
    xorriso.args(["-return_with", "WARNING", "32", "-osirrox", "on"]);
    xorriso.args(["-read_fs", names, "-indev"]).arg(file);
    xorriso.args(["-pvd_info", "-extract", "/"]).arg(&folder);
    let report = process::output(xorriso, "").await?;
    // It has the root's mode, with which its files could not be removed.
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
    let is_label = |line: &str| line.starts_with("Volume Id") && line.ends_with(": cidata");
    ensure!(
        report.lines().any(is_label),
        "the label is not cidata: {report}"
    );
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        files.insert(name, fs::read_to_string(entry.path())?);
    }
    Ok(files)
}
