//! Reads the ISO that a VM booted from with the real xorriso and netplan.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt};

use capwasm_testbed::{process, seed_iso};

use super::world::*;

const FILES: [&str; 4] = ["meta-data", "network-config", "user-data", "vendor-data"];

pub struct Seed(BTreeMap<String, String>);

impl World {
    pub async fn seed(&self, name: &str) -> Seed {
        let iso = self.vm(name).boots.remove(0).iso;
        let files = seed_iso::read(&iso.expect("an ISO in a drive").bytes).await;
        let files = files.unwrap();
        assert_eq!(Vec::from_iter(files.keys()), FILES);
        Seed(files)
    }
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
