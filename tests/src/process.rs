//! Child processes and scratch files that cannot outlive this process.
//!
//! Destructors do not run for statics, nor after a signal. So every child joins the
//! process group of a small shell that waits for the end of a pipe from us, then
//! removes the scratch folder and kills its group.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use capwasm_testenv::ProcessGroup;
use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, Resource, getrlimit, kill_process, setrlimit};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::eventually;

struct Watchdog {
    group: Mutex<ProcessGroup>,
    scratch: PathBuf,
}

static WATCHDOG: LazyLock<Watchdog> = LazyLock::new(|| {
    // With several tests at once, the servers and proxies in this process need more than the
    // usual 1,024 descriptors. The limit stays as it is where the system refuses.
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    let _ = setrlimit(Resource::Nofile, descriptors);
    let scratch = TempDir::with_prefix("capwasm-").expect("making a temporary folder");
    let group = ProcessGroup::new(scratch.path()).expect("starting sh");
    Watchdog {
        group: Mutex::new(group),
        scratch: scratch.keep(),
    }
});

/// Kills every child and removes the scratch folder now, instead of when this process ends.
pub(crate) fn end_all() {
    WATCHDOG.group.lock().kill();
}

/// A new folder, removed on drop or with this process.
pub fn scratch(name: &str) -> TempDir {
    TempDir::with_prefix_in(format!("{name}-"), &WATCHDOG.scratch).expect("making a scratch folder")
}

/// A command whose process ends with this one, and that uses no HTTP proxy.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    WATCHDOG.group.lock().command(program)
}

/// The exit code and the output of a command.
#[derive(Debug)]
pub struct Ended {
    /// The exit code, which is `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end and returns its stdout. The error holds its stderr.
pub async fn output(command: Command, input: &str) -> Result<String> {
    let line = line_of(&command);
    let Ended {
        code,
        stdout,
        stderr,
    } = run(command, input).await?;
    let ending = code.map_or("a signal".into(), |code| format!("exit status: {code}"));
    ensure!(code == Some(0), "`{line}` failed ({ending}):\n{stderr}");
    Ok(stdout)
}

fn line_of(command: &Command) -> String {
    let words = Vec::from_iter(
        [command.get_program()]
            .into_iter()
            .chain(command.get_args()),
    );
    words.join(OsStr::new(" ")).display().to_string()
}

/// Runs a command to its end, and does not treat a failure as an error.
pub async fn run(command: Command, input: &str) -> Result<Ended> {
    let line = line_of(&command);
    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("starting `{line}`"))?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // A command that fails early closes the pipe, and its stderr says why.
    let feed = async move { stdin.write_all(input.as_bytes()).await };
    let (_, output) = tokio::join!(feed, child.wait_with_output());
    let output = output?;
    Ok(Ended {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout)?,
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    })
}

/// A long-running child that logs to a file. Dropping it kills it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts a [`command`], appending its stdout and stderr to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self {
            child: child
                .with_context(|| format!("starting {}", command.get_program().display()))?,
            log: log.to_owned(),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The exit status, if the process has ended.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("polling a child process")
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once a child is reaped, its ID may be someone else's.
        if self.status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("signalling a child process");
        }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("a process to exit", async || {
            self.status().ok_or_else(|| self.log_tail())
        })
        .await
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
