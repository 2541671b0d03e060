//! Child processes and files that cannot outlive this process.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A process group that is killed, and whose folder is removed, when this value is dropped or this
/// process ends in any way.
///
/// Its leader is a shell that waits for the end of a pipe from this process. The group does not get
/// a terminal's Ctrl-C, so its processes are still there for the cleanup after that.
pub struct ProcessGroup {
    leader: Child,
}

impl ProcessGroup {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let leader = Command::new("sh")
            .args(["-c", r#"read -r _; rm -rf "$0"; kill -s KILL 0"#])
            .arg(folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { leader })
    }

    pub fn id(&self) -> i32 {
        self.leader.id().cast_signed()
    }

    /// Returns a command whose process joins the group, has no input and uses no HTTP proxy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.id());
        command.stdin(Stdio::null());
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(name);
        }
        command
    }

    /// Removes the folder and kills the group now.
    pub fn kill(&mut self) {
        // Waiting closes the pipe first.
        _ = self.leader.wait();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
