//! Compiles components in a child process, and keeps the results on disk.
//!
//! A hostile or huge component can then exhaust only the child, and the memory that
//! compiling takes goes back to the system.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{Mutex, Semaphore};
use wasmtime::component::Component;

use super::memory_limit::CompilerMemory;
use crate::plugin::error::{LoadResult, Reason};
use crate::sandbox::{Description, Engine, Fault, Program, precompile};
use crate::util::{Digest, WeakMap};

/// The subcommand under which the host's own binary runs [`work`].
pub const WORKER_COMMAND: &str = "compile-worker";

/// Compiling the largest components takes about 15 seconds.
const COMPILE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Each thread takes memory, so without a limit the need would depend on the node.
const MAX_WORKER_THREADS: usize = 4;

/// There are two, so that one slow `describe` keeps no other plugin waiting.
pub const MAX_CONCURRENT_DESCRIBES: usize = 2;
const MAX_CACHED_FILES: usize = 64;

pub struct Compiler {
    engine: Engine,
    directory: PathBuf,
    compiling: Semaphore,
    describing: Semaphore,
    /// Loads of one component wait for each other, so that it is compiled once.
    locks_by_digest: WeakMap<Digest, Mutex<()>>,
}

impl Compiler {
    /// Anyone who can write in `directory` can run code in this process, so it must belong to
    /// this user, and must not be writable by everyone.
    pub fn new(engine: Engine, directory: &Path) -> anyhow::Result<Self> {
        let directory = directory.join("compiled");
        let path = directory.display();
        create_private(&directory)
            .with_context(|| format!("cannot keep compiled plugins in {path}; see --cache-dir"))?;
        Ok(Self {
            engine,
            directory,
            compiling: Semaphore::new(CompilerMemory::detect().workers),
            describing: Semaphore::new(MAX_CONCURRENT_DESCRIBES),
            locks_by_digest: WeakMap::default(),
        })
    }

    /// Whether [`Self::load`] is likely to need no compilation.
    pub fn is_cached(&self, digest: &Digest) -> bool {
        self.path(digest).exists()
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        let compatibility = self.engine.compatibility();
        let name = format!("{}-{compatibility:016x}.cwasm", digest.hex());
        self.directory.join(name)
    }

    /// Compiles `component` unless it is cached. The caller must have verified `digest`.
    pub async fn load(&self, component: &[u8], digest: &Digest) -> LoadResult<Program> {
        let locks = &self.locks_by_digest;
        let lock = locks.get_or_create(digest.clone(), Arc::default);
        let _guard = lock.lock().await;
        if let Some(cached) = self.cached(digest) {
            return cached;
        }
        self.compile(component, &self.path(digest)).await?;
        let mapped = self.map(digest);
        self.link(&mapped.map_err(|error| Reason::CompilationFailed.because(one_line(&error)))?)
    }

    /// Returns `None` if the component has to be compiled.
    pub fn cached(&self, digest: &Digest) -> Option<LoadResult<Program>> {
        Some(self.link(&self.map(digest).ok()?))
    }

    fn map(&self, digest: &Digest) -> anyhow::Result<Component> {
        let path = self.path(digest);
        #[expect(unsafe_code, reason = "Wasmtime cannot check compiled code")]
        // SAFETY: the directory is private, and a file appears in it only by being
        // renamed there once this binary's compiler has written all of it.
        let mapped = unsafe { self.engine.map(&path) }?;
        _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Ok(mapped)
    }

    fn link(&self, component: &Component) -> LoadResult<Program> {
        Program::link(&self.engine, component).map_err(|error| {
            let cause = one_line(&error);
            let message = format!("the component is no capwasm:plugin/plugin: {cause}");
            Reason::WrongInterface.because(message)
        })
    }

    pub async fn describe(&self, program: &Program, settings: &str) -> LoadResult<Description> {
        let _permit = self.describing.acquire().await;
        let failed = |message| Reason::DescribeFailed.because(message);
        match program.describe(settings).await {
            Ok(Ok(json)) => Description::parse(&json)
                .map_err(|error| failed(format!("its description is invalid: {error}"))),
            Ok(Err(why)) => Err(failed(format!("the plugin refuses its settings: {why}"))),
            Err(fault @ Fault::Trap(_)) => Err(failed(format!("describe {fault}"))),
            Err(fault) => Err(failed(format!("describe {fault}")).retry_seldom()),
        }
    }

    async fn compile(&self, component: &[u8], path: &Path) -> LoadResult<()> {
        let _permit = self.compiling.acquire().await;
        let failed = |message: String| Reason::CompilationFailed.because(message);
        let unavailable =
            |error: io::Error| Reason::Unavailable.because(format!("compiling: {error}"));
        let file = NamedTempFile::new_in(&self.directory).map_err(unavailable)?;
        let output =
            tokio::time::timeout(COMPILE_TIMEOUT, run_worker(component, file.as_file())).await;
        let output = output.map_err(|_| {
            failed(format!("compiling took more than {COMPILE_TIMEOUT:?}")).retry_seldom()
        })?;
        let output = output.map_err(unavailable)?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(match output.status.code() {
                Some(_) => failed(stderr.trim().trim_start_matches("error: ").into()),
                None => failed(format!(
                    "the compiler ended with {}, perhaps for want of more memory than its {}, \
                     which is its share of the container's memory limit",
                    output.status,
                    CompilerMemory::detect().memory
                ))
                .retry_seldom(),
            });
        }
        let path = path.to_owned();
        let directory = self.directory.clone();
        let store = move || {
            file.as_file().sync_all()?;
            file.persist(path)?;
            prune(&directory)
        };
        let stored = tokio::task::spawn_blocking(store).await;
        let stored = stored.map_err(io::Error::other).flatten();
        stored.map_err(unavailable)
    }
}

fn create_private(directory: &Path) -> anyhow::Result<()> {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700).create(directory)?;
    let found = fs::metadata(directory)?;
    if found.uid() != geteuid().as_raw() || found.mode() & 0o002 != 0 {
        bail!("it belongs to another user, or anyone may write to it");
    }
    Ok(())
}

/// The code goes straight to `file`, so that the host's memory does not grow with it.
async fn run_worker(component: &[u8], file: &File) -> io::Result<std::process::Output> {
    let mut file = tokio::fs::File::from_std(file.try_clone()?);
    let threads = available_parallelism().map_or(1, |cores| MAX_WORKER_THREADS.min(cores.get()));
    // This still names the running binary after an upgrade has replaced its file.
    let binary = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
    let mut worker = Command::new(binary.map_or_else(std::env::current_exe, Ok)?)
        .arg(WORKER_COMMAND)
        .env("RAYON_NUM_THREADS", threads.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut input = worker.stdin.take().expect("it is piped");
    // If the worker dies early, its exit status says more than the broken pipe.
    _ = input.write_all(component).await;
    drop(input);
    let mut code = worker.stdout.take().expect("it is piped");
    let copying = tokio::io::copy(&mut code, &mut file);
    let (_, output) = tokio::try_join!(copying, worker.wait_with_output())?;
    Ok(output)
}

/// Runs in the child process: it reads a component from stdin, and writes native code to stdout.
pub fn work() -> anyhow::Result<()> {
    for (resource, max) in [
        (Resource::Data, CompilerMemory::detect().memory.0 as u64),
        (Resource::Cpu, COMPILE_TIMEOUT.as_secs()),
    ] {
        let maximum = Some(getrlimit(resource).current.map_or(max, |set| set.min(max)));
        let current = maximum;
        setrlimit(resource, Rlimit { current, maximum })?;
    }
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let compiled = precompile(&component).map_err(|error| anyhow::anyhow!(one_line(&error)))?;
    Ok(io::stdout().write_all(&compiled)?)
}

/// Deletes the files used longest ago. One that is mapped lives on until it is unmapped.
fn prune(directory: &Path) -> io::Result<()> {
    let entries = fs::read_dir(directory)?.flatten();
    let dated =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())));
    let mut files: Vec<_> = dated.collect();
    files.sort();
    for (_, path) in files.iter().rev().skip(MAX_CACHED_FILES) {
        _ = fs::remove_file(path);
    }
    Ok(())
}

fn one_line(error: &anyhow::Error) -> String {
    Vec::from_iter(format!("{error:#}").split_whitespace()).join(" ")
}
