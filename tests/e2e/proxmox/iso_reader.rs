//! Reads the ISO that a VM booted from with the real xorriso and netplan.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::Path};

use capwasm_testbed::process;

use super::world::*;

const FILES: [&str; 3] = ["meta-data", "network-config", "user-data"];

pub struct Seed(BTreeMap<String, String>);

impl World {
    /// Has xorriso check the label, and find the same files by both kinds of names.
    pub async fn seed(&self, name: &str) -> Seed {
        let folder = process::scratch("seed");
        let image = folder.path().join("seed.iso");
        let iso = self.vm(name).boots.remove(0).iso;
        fs::write(&image, iso.expect("an ISO in a drive").bytes).unwrap();
        let rock_ridge = extract(&image, "nojoliet").await;
        assert_eq!(Vec::from_iter(rock_ridge.keys()), FILES);
        assert_eq!(extract(&image, "norock").await, rock_ridge);
        Seed(rock_ridge)
    }
}

async fn extract(image: &Path, names: &str) -> BTreeMap<String, String> {
    let folder = image.with_file_name(names);
    let mut xorriso = process::command("xorriso");
    xorriso.args(["-return_with", "WARNING", "32", "-osirrox", "on"]);
    xorriso.args(["-read_fs", names, "-indev"]).arg(image);
    xorriso.args(["-pvd_info", "-extract", "/"]).arg(&folder);
    let report = process::output(xorriso, "").await.unwrap();
    let is_label = |line: &str| line.starts_with("Volume Id") && line.ends_with(": cidata");
    assert!(report.lines().any(is_label), "{report}");
    // It has the root's mode, with which its files could not be removed.
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)).unwrap();
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files
        .map(|file| {
            let name = file.file_name().into_string().unwrap();
            (name, fs::read_to_string(file.path()).unwrap())
        })
        .collect()
}

impl Seed {
    pub fn text(&self, file: &str) -> &str {
        &self.0[file]
    }

    pub fn yaml(&self, file: &str) -> Value {
        serde_saphyr::from_str(self.text(file)).unwrap()
    }

    /// `network-config`, once netplan has made a unit for each device from it.
    pub async fn netplan(&self) -> Value {
        let root = process::scratch("netplan");
        let file = root.path().join("etc/netplan/50-cloud-init.yaml");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, self.text("network-config")).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        let mut netplan = process::command("netplan-generate");
        netplan.arg("--root-dir").arg(root.path());
        process::output(netplan, "").await.unwrap();

        let config = self.yaml("network-config");
        for (name, device) in config["network"]["ethernets"].as_object().unwrap() {
            let unit = format!("run/systemd/network/10-netplan-{name}.network");
            let unit = fs::read_to_string(root.path().join(unit)).unwrap();
            for address in device["addresses"].as_array().into_iter().flatten() {
                assert_mentions(
                    &unit,
                    &[&format!("Address={}\n", address.as_str().unwrap())],
                );
            }
        }
        config
    }
}
