//! API calls that list, upload and delete ISO images on a node.

use capwasm_sdk::Result;
use capwasm_sdk::http::escape;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Form, Proxmox, lenient_numbers, node_path, segment};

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

pub fn volume(storage: &str, file: &str) -> String {
    format!("{storage}:iso/{file}")
}

fn storage_path(node: &str, storage: &str) -> String {
    format!("{}/storage/{}", node_path(node), segment(storage))
}

fn isos() -> Form {
    Form::default().with("content", "iso")
}

impl Proxmox {
    /// Lists the storages that can accept an ISO now, sorted because the server's order varies.
    pub fn iso_storages(&self, node: &str) -> Result<Vec<String>> {
        let mut storages: Vec<Value> = self.get(&format!("{}/storage", node_path(node)), isos())?;
        storages.retain(|it| {
            ["enabled", "active"]
                .iter()
                .all(|&flag| lenient_numbers::of(&it[flag]) != Some(0))
        });
        let names = storages.iter().filter_map(|it| it["storage"].as_str());
        let mut names = Vec::from_iter(names.map(str::to_owned));
        names.sort();
        Ok(names)
    }

    /// Returns the stamp of an ISO, or `None` if there is no such file.
    pub fn iso(&self, node: &str, storage: &str, file: &str) -> Result<Option<FileStamp>> {
        #[derive(Deserialize)]
        struct Content {
            volid: String,
            #[serde(flatten)]
            stamp: FileStamp,
        }
        let path = format!("{}/content", storage_path(node, storage));
        let contents: Vec<Content> = self.get(&path, isos())?;
        let found = contents.iter().find(|it| it.volid == volume(storage, file));
        Ok(found.map(|it| it.stamp))
    }

    /// Starts deleting an ISO, and returns the task's ID if there is a task.
    pub fn delete_iso(&self, node: &str, storage: &str, file: &str) -> Result<Option<String>> {
        let volume = escape(volume(storage, file));
        let path = format!("{}/content/{volume}", storage_path(node, storage));
        self.call("DELETE", &path, Form::default())
    }

    /// Uploads an ISO over any file with that name, and returns the task's ID.
    pub fn upload_iso(
        &self,
        node: &str,
        storage: &str,
        file: &str,
        image: &[u8],
    ) -> Result<String> {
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
        let request = self
            .request("POST", &path)
            .header(
                "content-type",
                format!("multipart/form-data; boundary={boundary}"),
            )
            .body([head.as_bytes(), image, tail.as_bytes()].concat());
        self.send(&path, request)
    }
}
