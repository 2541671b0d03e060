//! API calls to a VM's guest agent. Each holds a worker of the node for three seconds if the agent
//! is silent.

use std::net::IpAddr;

use capwasm_sdk::Result;
use serde::Deserialize;
use serde_json::Value;

use super::guests::missing_field;
use super::vm::Vm;
use super::{Form, lenient_numbers};

/// The result of a command that ran in the guest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Exit {
    #[serde(deserialize_with = "lenient_numbers::flag")]
    exited: bool,
    #[serde(deserialize_with = "lenient_numbers::lenient")]
    pub exitcode: u64,
    #[serde(rename = "out-data")]
    pub output: String,
}

/// An address that the guest has on one of its interfaces.
pub struct GuestAddress {
    pub mac: String,
    pub address: IpAddr,
    pub prefix: u64,
}

impl Vm<'_> {
    /// Whether the VM has the device through which Proxmox reaches the agent.
    pub fn has_agent(&self) -> bool {
        let option = self.option("agent");
        let mut flags = option
            .split(',')
            .map(|it| it.trim_start_matches("enabled="));
        flags.any(|flag| matches!(flag, "1" | "on" | "yes" | "true"))
    }

    fn ask(&self, command: &str) -> Result<Value> {
        let mut reply: Value = self.api.get(&self.path(&format!("/agent/{command}")))?;
        Ok(reply.get_mut("result").map(Value::take).unwrap_or_default())
    }

    pub fn ping_agent(&self) -> Result<()> {
        self.ask("get-osinfo").map(drop)
    }

    pub fn host_name(&self) -> Result<String> {
        let reply = self.ask("get-host-name")?;
        Ok(reply["host-name"].as_str().unwrap_or_default().to_owned())
    }

    pub fn addresses(&self) -> Result<Vec<GuestAddress>> {
        let parse = |interface: &Value, entry: &Value| {
            Some(GuestAddress {
                mac: interface["hardware-address"].as_str()?.to_lowercase(),
                address: entry["ip-address"].as_str()?.parse().ok()?,
                prefix: lenient_numbers::of(&entry["prefix"])?,
            })
        };
        let interfaces = self.ask("network-get-interfaces")?;
        let mut addresses = Vec::new();
        for interface in interfaces.as_array().into_iter().flatten() {
            let entries = interface["ip-addresses"].as_array().into_iter().flatten();
            addresses.extend(entries.filter_map(|entry| parse(interface, entry)));
        }
        Ok(addresses)
    }

    /// Starts a command in the guest, and returns its process ID.
    pub fn execute(&self, command: &[&str]) -> Result<u64> {
        let add_word = |form: Form, word| form.with("command", word);
        let form = command.iter().fold(Form::default(), add_word);
        let started: Value = self.api.call("POST", &self.path("/agent/exec"), form)?;
        lenient_numbers::of(&started["pid"]).ok_or_else(|| missing_field("the process ID"))
    }

    /// Returns a process's result, or `None` while it runs. The agent reports a result only once.
    pub fn exit_of(&self, process: u64) -> Result<Option<Exit>> {
        let path = self.path("/agent/exec-status");
        let exit: Exit = self.api.call("GET", &path, Form::of("pid", process))?;
        Ok(exit.exited.then_some(exit))
    }
}
