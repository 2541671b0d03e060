//! Parses task IDs and reads the state of Proxmox's asynchronous tasks.

use std::time::Duration;

use capwasm_sdk::operation::Job;
use capwasm_sdk::{Error, Result, secs};
use serde::Deserialize;

use super::{Proxmox, node_path, segment};

/// A task's ID (UPID), and its fields.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Task {
    pub id: String,
    /// The node that runs the task. For an upload, it may differ from the node in the request.
    node: String,
    /// When the task started, by the node's clock.
    pub started: Duration,
    /// The task's type, such as `qmclone`.
    pub type_: String,
}

impl Task {
    pub fn parse(id: &str) -> Option<Self> {
        let ["UPID", node, _, _, started, type_, ..] = Vec::from_iter(id.split(':'))[..] else {
            return None;
        };
        Some(Self {
            id: id.to_owned(),
            node: node.to_owned(),
            started: secs(u32::from_str_radix(started, 16).ok()?.into()),
            type_: type_.to_owned(),
        })
    }
}

impl TryFrom<String> for Task {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        Self::parse(&id).ok_or_else(|| format!("{id:?} is not a task's ID"))
    }
}

impl Proxmox {
    pub fn state_of(&self, task: &Task) -> Result<Job> {
        #[derive(Deserialize)]
        struct Status {
            status: String,
            #[serde(default)]
            exitstatus: String,
        }
        let node = node_path(&task.node);
        let path = format!("{node}/tasks/{}/status", segment(&task.id));
        Ok(match self.get::<Status>(&path) {
            Ok(it) if it.status == "running" => Job::Running,
            Ok(it) if it.exitstatus == "OK" => Job::Succeeded,
            Ok(it) if it.exitstatus.starts_with("WARNINGS:") => Job::Succeeded,
            Ok(it) => {
                let message = format!("the task {} failed: {}", task.type_, it.exitstatus);
                Job::Failed(Error::new("TaskFailure", message))
            }
            Err(error) if error.status() == Some(400) => Job::Unknown,
            Err(error) => return Err(error),
        })
    }
}
