//! The NoCloud seed that a guest finds in its drives.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{CloudInit, Link, System, iso9660};
use crate::proxmox::{Datacenter, Guest, properties};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seed {
    /// Whether it came from Proxmox's own cloud-init drive.
    pub is_proxmoxs: bool,
    pub instance_id: String,
    pub hostname: Option<String>,
    /// The settings of the NICs that it names.
    pub links: Vec<Link>,
    /// The files that Ignition wrote, by path.
    pub files: BTreeMap<String, String>,
}

impl Seed {
    /// cloud-init takes the last of two seeds by the kernel's names, which is Proxmox's in its
    /// usual place. Here that one wins wherever it is.
    pub(super) fn read(dc: &Datacenter, vm: &Guest) -> Option<Self> {
        let is_off = matches!(vm.cloud_init, CloudInit::Disabled | CloudInit::Missing);
        if is_off && vm.system != System::Flatcar {
            return None;
        }
        let visible = || vm.drives().filter(|(option, _)| vm.sees(option));
        if visible().any(|(_, drive)| drive.is_cloud_init()) {
            return Some(Self::proxmoxs(vm));
        }
        let files = visible()
            .filter_map(|(_, drive)| iso9660::read(&dc.iso(&vm.node, &drive.file)?.bytes))
            .filter(|image| ["cidata", "CIDATA"].contains(&&*image.label))
            .last()?
            .files;
        let (user_data, meta_data) = (files.get("user-data")?, files.get("meta-data")?);
        if vm.system == System::Flatcar {
            return Self::from_ignition(user_data);
        }
        let network = files.get("network-config");
        Some(Self {
            instance_id: field(meta_data, "instance-id").unwrap_or_else(|| "nocloud".into()),
            hostname: field(meta_data, "local-hostname"),
            links: network.map_or_else(Vec::new, |text| Link::from_netplan(text)),
            ..Self::default()
        })
    }

    /// Proxmox names the guest after the VM, and derives the instance ID from what it generates.
    fn proxmoxs(vm: &Guest) -> Self {
        Self {
            is_proxmoxs: true,
            instance_id: properties::sha1(&format!("{:?}{:?}", vm.name(), vm.get("net0"))),
            hostname: vm.name().map(String::from),
            ..Self::default()
        }
    }

    fn from_ignition(user_data: &str) -> Option<Self> {
        let config: Value = serde_json::from_str(user_data).ok()?;
        let items = |pointer| config.pointer(pointer).and_then(Value::as_array);
        let files = items("/storage/files").into_iter().flatten();
        let files = BTreeMap::from_iter(files.filter_map(|file| {
            let text = data_url(file["contents"]["source"].as_str()?)?;
            Some((file["path"].as_str()?.to_owned(), text))
        }));
        let units = items("/networkd/units").into_iter().flatten();
        let units = units.filter_map(|unit| unit["contents"].as_str());
        Some(Self {
            hostname: files.get("/etc/hostname").map(|it| it.trim_end().into()),
            links: units.filter_map(Link::from_networkd).collect(),
            files,
            ..Self::default()
        })
    }
}

/// A text at the top of a document in JSON, or in YAML of one line a key.
fn field(document: &str, key: &str) -> Option<String> {
    if let Ok(json) = serde_json::from_str::<Value>(document) {
        return json[key].as_str().map(String::from);
    }
    let mut lines = document.lines();
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.trim().trim_matches(['"', '\'']).into())
}

fn data_url(url: &str) -> Option<String> {
    let (kind, data) = url.strip_prefix("data:")?.split_once(',')?;
    let mut bytes = Vec::from_iter(percent_decode_str(data));
    if kind.ends_with(";base64") {
        bytes = BASE64_STANDARD.decode(bytes).ok()?;
    }
    String::from_utf8(bytes).ok()
}
