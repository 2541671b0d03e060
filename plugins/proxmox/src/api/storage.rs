//! API calls that list, upload and delete ISO images on a node.

use capwasm_sdk::Result;
use capwasm_sdk::http::escape;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::task::Task;
use super::{Form, Proxmox, lenient_numbers, node_path, segment};
use crate::names;

/// The time and size that distinguish a file from a later one with the same name.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub struct FileStamp {
    /// When the file was written, in seconds by its node's clock.
    #[serde(default, deserialize_with = "lenient_numbers::lenient")]
    ctime: u64,
    #[serde(default, deserialize_with = "lenient_numbers::lenient")]
    size: u64,
}

impl FileStamp {
    /// Whether the stamp has a time. Many files can have the same size.
    pub fn is_distinctive(&self) -> bool {
        self.ctime != 0
    }
}

/// Returns the volume of the ISO of the VM with this ID.
pub fn volume(storage: &str, id: u64) -> String {
    format!("{storage}:iso/{}", names::iso(id))
}

fn storage_path(node: &str, storage: &str) -> String {
    format!("{}/storage/{}", node_path(node), segment(storage))
}

impl Proxmox {
    /// Lists the storages that can accept an ISO now, sorted because the server's order varies.
    pub fn iso_storages(&self, node: &str) -> Result<Vec<String>> {
        let path = format!("{}/storage", node_path(node));
        let mut storages: Vec<Value> = self.call("GET", &path, Form::of("content", "iso"))?;
        let is_off = |flag: &Value| lenient_numbers::of(flag) == Some(0);
        storages.retain(|it| !is_off(&it["enabled"]) && !is_off(&it["active"]));
        let names = storages.iter().filter_map(|it| it["storage"].as_str());
        let mut names = Vec::from_iter(names.map(str::to_owned));
        names.sort();
        Ok(names)
    }

    /// Returns the stamp of a VM's ISO, or `None` if there is no such file.
    pub fn iso(&self, node: &str, storage: &str, id: u64) -> Result<Option<FileStamp>> {
        #[derive(Deserialize)]
        struct Content {
            volid: String,
            #[serde(flatten)]
            stamp: FileStamp,
        }
        let path = format!("{}/content", storage_path(node, storage));
        let contents: Vec<Content> = self.call("GET", &path, Form::of("content", "iso"))?;
        let found = contents.iter().find(|it| it.volid == volume(storage, id));
        Ok(found.map(|it| it.stamp))
    }

    /// Starts deleting a VM's ISO. Older servers delete it at once, without a task.
    pub fn delete_iso(&self, node: &str, storage: &str, id: u64) -> Result<Option<Task>> {
        let volume = escape(volume(storage, id));
        let path = format!("{}/content/{volume}", storage_path(node, storage));
        self.call("DELETE", &path, Form::default())
    }

    /// Uploads a VM's ISO over any file with that name.
    pub fn upload_iso(&self, node: &str, storage: &str, id: u64, image: &[u8]) -> Result<Task> {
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
        head += &format!("{}; filename=\"{}\"\r\n", part("filename"), names::iso(id));
        head += "Content-Type: application/octet-stream\r\n\r\n";
        let tail = format!("\r\n--{boundary}--\r\n");

        let path = format!("{}/upload", storage_path(node, storage));
        let type_ = format!("multipart/form-data; boundary={boundary}");
        let body = [head.as_bytes(), image, tail.as_bytes()].concat();
        let request = self.request("POST", &path).header("content-type", type_);
        self.send(&path, request.body(body))
    }
}
