//! Parses task IDs and reads the state of Proxmox's asynchronous tasks.

use std::time::Duration;

use capwasm_sdk::{Result, secs};
use serde::Deserialize;

use super::{Form, Proxmox, node_path, segment};

/// The fields of a task's ID (UPID).
pub struct Task<'a> {
    upid: &'a str,
    /// The node that runs the task. For an upload, it may differ from the node in the request.
    node: &'a str,
    /// When the task started, by the node's clock.
    pub started: Duration,
    /// The task's type, such as `qmclone`.
    pub type_: &'a str,
}

pub enum State {
    Running,
    Succeeded,
    Failed(String),
    /// Proxmox no longer has a record of the task.
    Unknown,
}

impl<'a> Task<'a> {
    pub fn parse(upid: &'a str) -> Option<Self> {
        let ["UPID", node, _, _, started, type_, ..] = Vec::from_iter(upid.split(':'))[..] else {
            return None;
        };
        let started = secs(u64::from_str_radix(started, 16).ok()?);
        Some(Self {
            upid,
            node,
            started,
            type_,
        })
    }
}

impl Proxmox {
    pub fn state_of(&self, task: &Task) -> Result<State> {
        #[derive(Deserialize)]
        struct Status {
            status: String,
            #[serde(default)]
            exitstatus: String,
        }
        let path = format!(
            "{}/tasks/{}/status",
            node_path(task.node),
            segment(task.upid)
        );
        Ok(match self.get::<Status>(&path, Form::default()) {
            Ok(task) if task.status == "running" => State::Running,
            Ok(task) if task.exitstatus == "OK" || task.exitstatus.starts_with("WARNINGS:") => {
                State::Succeeded
            }
            Ok(task) => State::Failed(task.exitstatus),
            Err(error) if error.status() == Some(400) => State::Unknown,
            Err(error) => return Err(error),
        })
    }
}
