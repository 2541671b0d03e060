//! Compiles components in a child process, and keeps the results on disk.
//!
//! A hostile or huge component can then exhaust only the child, and the memory that
//! compiling takes goes back to the system.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;

use super::code_cache::CodeCache;
use super::memory_limit::CompilerMemory;
use super::one_line;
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

/// How much use is made of Wasmtime's baseline compiler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Baseline {
    /// Its code is used if an earlier command has left it, so that nothing is compiled twice.
    IfCached,
    /// It compiles each component that it can. Which those are depends on the processor.
    Preferred,
}

pub struct Compiler {
    optimized: Arc<CodeCache>,
    baseline: Option<(Arc<CodeCache>, Baseline)>,
    /// Revisions with the same component share one copy of its code.
    in_use: WeakMap<Digest, Program>,
    compiling: Semaphore,
    /// Code is in memory twice while it is read from a file, so only one is read at a time.
    reading: Mutex<()>,
    describing: Semaphore,
    /// Loads of one component wait for each other, so that it is compiled once.
    locks_by_digest: WeakMap<Digest, Mutex<()>>,
}

impl Compiler {
    /// Returns a compiler that always optimizes, and keeps its results below `directory`.
    pub fn new(engine: Engine, directory: &Path) -> Self {
        Self {
            optimized: CodeCache::optimized(engine, directory).into(),
            baseline: None,
            in_use: WeakMap::default(),
            compiling: Semaphore::new(CompilerMemory::detect().workers),
            reading: Mutex::default(),
            describing: Semaphore::new(MAX_CONCURRENT_DESCRIBES),
            locks_by_digest: WeakMap::default(),
        }
    }

    pub fn with_baseline(mut self, usage: Baseline) -> anyhow::Result<Self> {
        self.baseline = self
            .optimized
            .baseline()?
            .map(|cache| (cache.into(), usage));
        Ok(self)
    }

    fn caches(&self) -> impl Iterator<Item = &Arc<CodeCache>> {
        let baseline = self.baseline.iter().map(|(cache, _)| cache);
        [&self.optimized].into_iter().chain(baseline)
    }

    /// Whether [`Self::load`] is likely to need no compilation.
    pub fn is_cached(&self, digest: &Digest) -> bool {
        self.in_use.get(digest).is_some() || self.caches().any(|cache| cache.has(digest))
    }

    /// Compiles `component` unless it is cached. The caller must have verified `digest`.
    pub async fn load(&self, component: &[u8], digest: &Digest) -> LoadResult<Arc<Program>> {
        let locks = &self.locks_by_digest;
        let lock = locks.get_or_create(digest.clone(), Arc::default);
        let _guard = lock.lock().await;
        if let Some(program) = self.in_use.get(digest) {
            return Ok(program);
        }
        let program = match self.cached(digest).await? {
            Some(program) => program,
            None => self.compile(component, digest).await?,
        };
        Ok(self.in_use.get_or_create(digest.clone(), || program.into()))
    }

    /// Returns `None` if the component has to be compiled.
    pub async fn cached(&self, digest: &Digest) -> LoadResult<Option<Program>> {
        let _turn = self.reading.lock().await;
        let (caches, digest) = (Vec::from_iter(self.caches().cloned()), digest.clone());
        let load = move || caches.iter().find_map(|cache| cache.load(&digest));
        spawn_blocking(load).await?.transpose()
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

    async fn compile(&self, component: &[u8], digest: &Digest) -> LoadResult<Program> {
        if let Some((cache, Baseline::Preferred)) = &self.baseline {
            match self.compile_into(cache, component, digest).await {
                Err(error) if error.reason == Reason::CompilationFailed => {}
                result => return result,
            }
        }
        self.compile_into(&self.optimized, component, digest).await
    }

    async fn compile_into(
        &self,
        cache: &Arc<CodeCache>,
        component: &[u8],
        digest: &Digest,
    ) -> LoadResult<Program> {
        let _permit = self.compiling.acquire().await;
        let failed = |message: String| Reason::CompilationFailed.because(message);
        let unavailable =
            |error: io::Error| Reason::Unavailable.because(format!("compiling: {error}"));
        let worker = run_worker(component, cache.is_baseline);
        let output = tokio::time::timeout(COMPILE_TIMEOUT, worker).await;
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
        let (cache, digest) = (Arc::clone(cache), digest.clone());
        spawn_blocking(move || cache.add(&digest, &output.stdout)).await?
    }
}

async fn run_worker(component: &[u8], is_baseline: bool) -> io::Result<std::process::Output> {
    let threads = available_parallelism().map_or(1, |cores| MAX_WORKER_THREADS.min(cores.get()));
    // This still names the running binary after an upgrade has replaced its file.
    let binary = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
    let mut worker = Command::new(binary.map_or_else(std::env::current_exe, Ok)?)
        .arg(WORKER_COMMAND)
        .args(is_baseline.then_some("--baseline"))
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
    worker.wait_with_output().await
}

/// Runs in the child process: it reads a component from stdin, and writes native code to stdout.
pub fn work(is_baseline: bool) -> anyhow::Result<()> {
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
    let compiled =
        precompile(&component, is_baseline).map_err(|error| anyhow::anyhow!(one_line(&error)))?;
    Ok(io::stdout().write_all(&compiled)?)
}
