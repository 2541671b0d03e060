//! The programs and the files of a simulated guest.

use serde_json::json;

use super::{CloudInit, System};
use crate::proxmox::{Exit, Guest};

impl Guest {
    pub(in crate::proxmox) fn hostname(&self) -> &str {
        let given = self.seed().and_then(|seed| seed.hostname.as_deref());
        given.unwrap_or("localhost")
    }

    pub(in crate::proxmox) fn file(&self, path: &str) -> Option<String> {
        let (id, version) = self.system.release();
        match path {
            "/etc/hostname" => Some(format!("{}\n", self.hostname())),
            "/etc/os-release" => Some(format!("ID={id}\nVERSION_ID=\"{version}\"\n")),
            "/var/lib/cloud/data/instance-id" | "/run/cloud-init/.instance-id" => {
                self.instance_id().map(|id| format!("{id}\n"))
            }
            _ => self.seed()?.files.get(path).cloned(),
        }
    }

    pub(in crate::proxmox) fn has_program(&self, program: &str) -> bool {
        match program.trim_start_matches("/usr/bin/") {
            "cloud-init" => self.cloud_init_state() != CloudInit::Missing,
            other => other == "cat",
        }
    }

    /// Runs a program that it has, and returns its standard error too. Arguments that are not
    /// simulated give exit code 2.
    pub(in crate::proxmox) fn run(&self, command: &[String]) -> (Exit, String) {
        let mut words = Vec::from_iter(command.iter().map(String::as_str));
        words[0] = words[0].trim_start_matches("/usr/bin/");
        let (code, status) = self.cloud_init_status();
        let printed = |output: Option<String>| output.map_or((1, String::new()), |it| (0, it));
        let (code, output) = match words[..] {
            ["cat", path] => printed(self.file(path)),
            ["cloud-init", "query", "instance_id" | "v1.instance_id"] => {
                printed(self.instance_id().map(|id| format!("{id}\n")))
            }
            ["cloud-init", "status"] => (code, format!("status: {status}\n")),
            ["cloud-init", "status", "--long"] => (
                code,
                format!("status: {status}\ndetail: {}\n", self.source().1),
            ),
            ["cloud-init", "status", "--format=json"]
            | ["cloud-init", "status", "--format", "json"] => {
                let (source, detail) = self.source();
                let report = json!({ "status": status, "datasource": source, "detail": detail });
                (code, format!("{report:#}\n"))
            }
            _ => (2, String::new()),
        };
        let errors = match words[..] {
            ["cat", path] if code != 0 => format!("cat: {path}: No such file or directory\n"),
            _ => String::new(),
        };
        (Exit { code, output }, errors)
    }

    /// A VM that a test has set running, and that no call has started, counts as having a source.
    fn cloud_init_state(&self) -> CloudInit {
        let has_source = self.seed().is_some() || self.has_fallback_source || self.boots.is_empty();
        match self.cloud_init {
            _ if self.system == System::Flatcar => CloudInit::Missing,
            state if has_source || state == CloudInit::Missing => state,
            _ => CloudInit::Disabled,
        }
    }

    fn cloud_init_status(&self) -> (i32, &'static str) {
        match self.cloud_init_state() {
            CloudInit::NotStarted | CloudInit::Missing => (0, "not started"),
            CloudInit::Running => (0, "running"),
            CloudInit::RunningWithWarnings => (2, "running"),
            CloudInit::Done => (0, "done"),
            CloudInit::DoneWithWarnings => (2, "done"),
            CloudInit::Error => (1, "error"),
            CloudInit::Disabled => (0, "disabled"),
        }
    }

    fn instance_id(&self) -> Option<&str> {
        match self.cloud_init_state() {
            CloudInit::NotStarted | CloudInit::Disabled | CloudInit::Missing => None,
            _ => Some(
                self.seed()
                    .map_or("iid-datasource-none", |it| &it.instance_id),
            ),
        }
    }

    /// The data source's short name, and its description.
    fn source(&self) -> (&'static str, &'static str) {
        match (self.instance_id(), self.seed()) {
            (None, _) => ("", ""),
            (_, Some(_)) => ("nocloud", "DataSourceNoCloud [seed=/dev/sr0]"),
            (_, None) => ("none", "DataSourceNone"),
        }
    }
}
