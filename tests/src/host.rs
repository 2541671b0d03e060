//! The real `capwasm run`, under the ServiceAccount and RBAC that we ship.

use std::{
    ffi::OsStr,
    fs,
    net::SocketAddr,
    path::PathBuf,
    process::{Command, ExitStatus},
    thread,
};

use anyhow::Result;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tempfile::TempDir;

use crate::{
    Cluster, Kind, PLUGIN_NAMESPACE, Proxy, eventually,
    log_tail::Tail,
    process::{self, Process, Signal},
    tools,
};

/// The command that starts a host. A test can add flags and variables to it.
pub struct HostCommand {
    cluster: Cluster,
    server: SocketAddr,
    account: &'static str,
    command: Result<Command>,
}

impl HostCommand {
    pub(crate) fn new(cluster: Cluster) -> Self {
        let command = tools::capwasm().map(|mut command| {
            command.arg("run").env("RUST_LOG", "info,capwasm=debug");
            // A test's own flags come later, and so win.
            command.args([
                "--health-addr=0",
                "--diagnostics-address=0",
                "--kube-api-qps=-1",
            ]);
            command
        });
        Self {
            server: cluster.address(),
            account: "capwasm",
            cluster,
            command,
        }
    }

    pub fn via(self, proxy: &Proxy) -> Self {
        Self {
            server: proxy.address(),
            ..self
        }
    }

    /// Runs the host as another ServiceAccount of the plugin namespace, which the test creates.
    pub fn account(self, account: &'static str) -> Self {
        Self { account, ..self }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        if let Ok(command) = &mut self.command {
            command.arg(argument);
        }
        self
    }

    /// Has bash start the host, with a script that gets its command line as `"$@"`.
    pub fn through(mut self, script: &str) -> Self {
        self.command = self.command.map(|host| {
            let mut bash = process::command("bash");
            bash.args(["-c", script, "-"]).arg(host.get_program());
            let variables = host
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?)));
            bash.args(host.get_args()).envs(variables);
            bash
        });
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        if let Ok(command) = &mut self.command {
            command.env(name, value);
        }
        self
    }

    pub async fn start(self) -> Host {
        self.try_start()
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_start(self) -> Result<Host> {
        let folder = process::scratch("host");
        let kubeconfig = folder.path().join("kubeconfig");
        let text = self
            .cluster
            .kubeconfig_of(PLUGIN_NAMESPACE, self.account, self.server);
        fs::write(&kubeconfig, text.await?)?;
        let mut command = self.command?;
        command.arg("--kubeconfig").arg(kubeconfig);
        let log = folder.path().join("host.log");
        let log_tail = Tail::from_end(log.clone());
        let process = Process::spawn(&mut command, &log)?;
        Ok(Host {
            process,
            command,
            passes: Mutex::new((log_tail, Vec::new())),
            folder,
            cluster: self.cluster,
        })
    }
}

/// A running host. Dropping it kills it, and in a failing test prints its log's tail.
pub struct Host {
    process: Process,
    command: Command,
    /// The unread part of the log, and the passes in the part before it.
    passes: Mutex<(Tail, Vec<Pass>)>,
    folder: TempDir,
    cluster: Cluster,
}

/// The log line of one finished pass.
#[derive(Clone, Debug)]
pub struct Pass {
    line: String,
    kind: String,
    object: String,
}

impl Pass {
    fn parse(line: &str) -> Self {
        let controller = field(line, "controller").unwrap_or_default();
        Self {
            line: line.into(),
            kind: controller.split('.').next().unwrap_or_default().into(),
            object: field(line, "object").unwrap_or_default().into(),
        }
    }

    /// The value of a field such as `plugin`, `controller` or `object`, to its first space.
    pub fn field(&self, name: &str) -> Option<&str> {
        field(&self.line, name)
    }
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let mut words = line.split([' ', '{', '}']);
    let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='))?;
    Some(value.trim_matches('"'))
}

impl Host {
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.status().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Sends SIGTERM as a kubelet does, and waits until the host has exited.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.process.exit().await
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the host if it still runs, and starts it again with the same log file.
    pub fn restart(&mut self) {
        self.kill();
        let log = self.log_file();
        self.process = Process::spawn(&mut self.command, &log).expect("restarting the host");
    }

    pub fn log_file(&self) -> PathBuf {
        self.folder.path().join("host.log")
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn log_tail(&self) -> String {
        self.process.log_tail()
    }

    /// Every pass of a plugin that has finished so far.
    pub fn passes(&self) -> Vec<Pass> {
        self.read_passes().clone()
    }

    fn read_passes(&self) -> MappedMutexGuard<'_, Vec<Pass>> {
        MutexGuard::map(self.passes.lock(), |(log, passes)| {
            let text = log.new_lines();
            let lines = text.lines().filter(|line| line.contains("pass finished"));
            passes.extend(lines.map(Pass::parse));
            passes
        })
    }

    /// The passes over one object, which is cluster-scoped or in the test's namespace.
    pub fn passes_of(&self, kind: Kind, name: &str) -> Vec<Pass> {
        let qualified = format!("{}/{name}", self.cluster.api.namespace());
        let object = if kind.namespaced { &qualified } else { name };
        let passes = self.read_passes();
        let matching = passes
            .iter()
            .filter(|pass| pass.kind == kind.kind && pass.object == object);
        matching.cloned().collect()
    }

    /// Runs a pass, and checks that it ends in a wait that no timer could end.
    pub async fn assert_waits_without_timer(&self, kind: Kind, name: &str) {
        self.run_pass(kind, name).await;
        let last = self.passes_of(kind, name).pop().expect("a pass has run");
        assert_eq!(
            (last.field("outcome"), last.field("requeue")),
            (Some("wait"), Some("none")),
            "{last:?}"
        );
    }

    /// Returns once a pass over the object has both begun and ended after this call. It changes an
    /// annotation to cause that pass.
    pub async fn run_pass(&self, kind: Kind, name: &str) {
        // The first pass to end may have begun earlier. Passes never overlap, so the
        // second has not.
        for _ in 0..2 {
            let before = self.passes_of(kind, name).len();
            let nonce = fastrand::u64(..).to_string();
            self.cluster
                .api
                .annotate(kind, name, "testbed/nudge", Some(&nonce))
                .await;
            eventually(&format!("a pass over {} {name}", kind.kind), async || {
                let passes = self.passes_of(kind, name);
                if passes.len() > before {
                    Ok(())
                } else {
                    Err(format!("{:?}", passes.last()))
                }
            })
            .await;
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            let state = self
                .process
                .status()
                .map_or("running".into(), |status| status.to_string());
            eprintln!(
                "--- the end of the host's log ({state}) ---\n{}",
                self.process.log_tail()
            );
        }
    }
}
