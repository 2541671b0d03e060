//! API calls that list a node's storages, and list, upload and delete ISO images.

use std::collections::BTreeMap;

use capwasm_sdk::Result;
use capwasm_sdk::http::escape;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::task::Task;
use super::{Form, Proxmox, lenient_numbers, node_path, segment};

/// In a path, this names whichever node answers the request.
pub const ANSWERING_NODE: &str = "localhost";

/// A storage as one node sees it. Lists leave out what the token may not use or audit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Storage {
    #[serde(rename = "storage")]
    pub name: String,
    #[serde(deserialize_with = "lenient_numbers::flag")]
    pub shared: bool,
    #[serde(deserialize_with = "lenient_numbers::flag")]
    enabled: bool,
    #[serde(deserialize_with = "lenient_numbers::flag")]
    active: bool,
    #[serde(deserialize_with = "lenient_numbers::lenient")]
    total: u64,
    #[serde(deserialize_with = "lenient_numbers::lenient")]
    avail: u64,
}

impl Storage {
    pub fn is_usable(&self) -> bool {
        self.enabled && self.active
    }

    /// Some kinds of storage report no size.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.total == 0 || self.avail >= bytes
    }
}

/// The time and size that distinguish a file from a later one with the same name.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub struct FileStamp {
    /// When the file was written, in seconds by its node's clock.
    #[serde(default, deserialize_with = "lenient_numbers::lenient")]
    ctime: u64,
    #[serde(default, deserialize_with = "lenient_numbers::lenient")]
    size: u64,
}

fn storage_path(node: &str, storage: &str) -> String {
    format!("{}/storage/{}", node_path(node), segment(storage))
}

impl Proxmox {
    /// Lists all storages, including those that this node cannot use.
    pub fn storages(&self, node: &str) -> Result<Vec<Storage>> {
        self.get(&format!("{}/storage", node_path(node)))
    }

    /// Lists the storages that serve ISOs now, sorted because the server's order varies.
    pub fn iso_storages(&self, node: &str) -> Result<Vec<Storage>> {
        let path = format!("{}/storage", node_path(node));
        let mut storages: Vec<Storage> = self.call("GET", &path, Form::of("content", "iso"))?;
        storages.retain(Storage::is_usable);
        storages.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(storages)
    }

    /// Returns the stamp of each ISO by its volume.
    pub fn isos(&self, node: &str, storage: &str) -> Result<BTreeMap<String, FileStamp>> {
        #[derive(Deserialize)]
        struct Content {
            volid: String,
            #[serde(flatten)]
            stamp: FileStamp,
        }
        let path = format!("{}/content", storage_path(node, storage));
        let files: Vec<Content> = self.call("GET", &path, Form::of("content", "iso"))?;
        Ok(files.into_iter().map(|it| (it.volid, it.stamp)).collect())
    }

    /// Starts deleting an ISO. Older servers delete it at once, without a task.
    pub fn delete_iso(&self, node: &str, storage: &str, volume: &str) -> Result<Option<Task>> {
        let path = format!("{}/content/{}", storage_path(node, storage), escape(volume));
        self.call("DELETE", &path, Form::default())
    }

    /// Uploads an ISO over any file with that name.
    pub fn upload_iso(&self, node: &str, storage: &str, file: &str, image: &[u8]) -> Result<Task> {
        // No image can contain its own hash, so the hash is also a safe multipart boundary.
        let checksum = hex::encode(Sha256::digest(image));
        let boundary = format!("capwasm{}", &checksum[..40]);
        // The server reads the parts in this order only, and the file's headers too.
        let mut head = String::new();
        let part =
            |name| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        for (name, value) in [
            ("content", "iso"),
            ("checksum-algorithm", "sha256"),
            ("checksum", &checksum),
        ] {
            head += &format!("{}\r\n\r\n{value}\r\n", part(name));
        }
        head += &format!("{}; filename=\"{file}\"\r\n", part("filename"));
        head += "Content-Type: application/octet-stream\r\n\r\n";
        let tail = format!("\r\n--{boundary}--\r\n");

        let path = format!("{}/upload", storage_path(node, storage));
        let type_ = format!("multipart/form-data; boundary={boundary}");
        let body = [head.as_bytes(), image, tail.as_bytes()].concat();
        let request = self.request("POST", &path).header("content-type", type_);
        self.send(&path, request.body(body))
    }
}
