//! The `capwasm` command.

mod build;
mod check;
mod cluster_access;
mod completions;
mod component;
mod concurrency;
mod crds;
mod debug_output;
mod dev;
mod diff;
mod explain;
mod grant_warnings;
mod inspect;
mod logging;
mod new;
mod pack;
mod plugin_file;
mod push;
mod replay;
mod run;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};

use self::debug_output::Finding;
use crate::kube::names::is_dns_label;
use crate::plugin::compile::compiler::{self, Baseline, Compiler};
use crate::sandbox::Engine;

/// Runs Cluster API infrastructure providers as sandboxed WebAssembly components.
#[derive(Parser)]
#[command(name = "capwasm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Run(Box<run::Run>),
    /// Make a folder with a new provider
    New(new::New),
    /// Build, load and follow a plugin on each save
    Dev(Box<dev::Dev>),
    /// Build a plugin with its language's tools
    Build(build::Build),
    /// Print the ConfigMaps, ClusterRole and policies that install a plugin
    Pack(pack::Pack),
    /// Upload a plugin to an OCI registry, and print its reference by digest
    Push(push::Push),
    /// Print the CRDs of a plugin's kinds
    Crds(crds::Crds),
    /// Show what a plugin reconciles and wants to be granted
    Inspect(inspect::Inspect),
    /// Ask the running host why an object is as it is
    Explain(explain::Explain),
    /// Show what a plugin would do to live objects, and change nothing
    Diff(Box<diff::Diff>),
    /// Run recorded passes again, without a cluster
    Replay(replay::Replay),
    /// Test a plugin's conformance and crash safety on a disposable control plane
    Check(check::Check),
    /// Make a component of a core module
    Component(component::Component),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
    #[command(name = compiler::WORKER_COMMAND, hide = true)]
    CompileWorker {
        #[arg(long)]
        baseline: bool,
    },
}

pub fn main() -> ExitCode {
    match Cli::parse().command.execute() {
        Ok(finding) => finding.into(),
        Err(error) => {
            _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn execute(self) -> anyhow::Result<Finding> {
        match self {
            Self::Explain(command) => return block_on(command.execute()),
            Self::Diff(command) => return block_on(command.execute()),
            Self::Replay(command) => return block_on(command.execute()),
            Self::Check(command) => return block_on(command.execute()),
            Self::Run(command) => block_on(command.execute()),
            Self::New(command) => command.execute(),
            Self::Dev(command) => block_on(command.execute()),
            Self::Build(command) => block_on(command.execute()),
            Self::Pack(command) => block_on(command.execute()),
            Self::Push(command) => block_on(command.execute()),
            Self::Crds(command) => block_on(command.execute()),
            Self::Inspect(command) => block_on(command.execute()),
            Self::Component(command) => command.execute(),
            Self::Completions(command) => command.execute(&Cli::command()),
            Self::CompileWorker { baseline } => compiler::work(baseline),
        }?;
        Ok(Finding::Nothing)
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

/// A reader that stops early, as `head` does, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

fn dns_label(text: &str) -> Result<String, &'static str> {
    if is_dns_label(text) {
        Ok(text.into())
    } else {
        Err("use up to 63 lower-case letters, digits and inner hyphens")
    }
}

#[derive(Args)]
struct CacheDir {
    /// Where compiled plugins are kept [default: capwasm in the user's cache directory]
    #[arg(long, env = "CAPWASM_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl CacheDir {
    /// Returns a compiler for a command that makes only a few calls, and so needs no pool of
    /// instances.
    fn compiler(&self) -> anyhow::Result<Compiler> {
        self.compiler_with(Baseline::IfCached)
    }

    fn compiler_with(&self, baseline: Baseline) -> anyhow::Result<Compiler> {
        Compiler::new(Engine::on_demand()?, &self.path()?).with_baseline(baseline)
    }

    fn path(&self) -> anyhow::Result<PathBuf> {
        if let Some(path) = &self.cache_dir {
            return Ok(path.clone());
        }
        let set = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
        let in_home = || Some(std::env::home_dir()?.join(".cache"));
        let user_cache = set.map(PathBuf::from).or_else(in_home);
        let user_cache = user_cache.context("there is no home directory; pass --cache-dir")?;
        Ok(user_cache.join("capwasm"))
    }
}
