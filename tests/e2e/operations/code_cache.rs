//! A host runs its plugins whatever the state of `--cache-dir`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use capwasm_testbed::tools;

use super::*;

/// Starts a host with a cache of its own, and returns the file of the plugin that it has compiled.
async fn compiled(bed: &Bed, cache: &Path) -> (Host, PathBuf) {
    let host = bed.host().arg("--cache-dir").arg(cache).start().await;
    bed.wait_running("tiny", &bed.install(&tiny("1")).await)
        .await;
    let mut files = cache.join("compiled").read_dir().unwrap();
    (host, files.next().unwrap().unwrap().path())
}

#[tokio::test]
async fn a_damaged_file_is_compiled_again() {
    let bed = lease(Shape::V1Beta2).await;
    let cache = process::scratch("cache");
    let (mut host, file) = compiled(&bed, cache.path()).await;
    let good = fs::read(&file).unwrap();
    let mut zeroed = good.clone();
    zeroed[4096..8192].fill(0);
    for damaged in [&zeroed, &good[..good.len() / 2], &good[..5], &[]] {
        host.kill();
        fs::write(&file, damaged).unwrap();
        host.restart();
        assert_tiny_serves(&bed).await;
        assert!(fs::read(&file).unwrap() == good);
    }
}

#[tokio::test]
async fn a_running_plugin_needs_no_file_and_none_is_mapped_as_code() {
    let bed = lease(Shape::V1Beta2).await;
    let cache = process::scratch("cache");
    let (mut host, file) = compiled(&bed, cache.path()).await;
    host.restart();
    assert_tiny_serves(&bed).await;
    // A `noexec` mount would refuse such a mapping.
    let mappings = fs::read_to_string(format!("/proc/{}/maps", host.id())).unwrap();
    assert!(!mappings.contains(".cwasm"), "{mappings}");
    fs::write(&file, "").unwrap();
    assert_tiny_serves(&bed).await;

    fs::remove_dir_all(cache.path()).unwrap();
    bed.wait_running("tiny", &bed.install(&tiny("2")).await)
        .await;
    assert_eq!(tools::count_compiled(cache.path()), 1);
}

#[tokio::test]
async fn a_folder_that_cannot_be_used_costs_only_a_compilation() {
    let bed = lease(Shape::V1Beta2).await;
    let cache = process::scratch("cache");
    let (mut host, file) = compiled(&bed, cache.path()).await;
    let folder = file.parent().unwrap();
    let harms: [(&dyn Fn() -> std::io::Result<()>, &str); 3] = [
        (
            &|| fs::set_permissions(folder, Permissions::from_mode(0o777)),
            "is not used: its folder",
        ),
        (
            &|| {
                fs::remove_dir_all(folder)?;
                fs::create_dir_all(&file)
            },
            "Is a directory",
        ),
        (
            &|| {
                fs::remove_dir_all(folder)?;
                fs::write(folder, "")
            },
            "File exists",
        ),
    ];
    for (harm, words) in harms {
        host.kill();
        harm().unwrap();
        host.restart();
        assert_tiny_serves(&bed).await;
        wait_logged(&host, words).await;
    }
}
