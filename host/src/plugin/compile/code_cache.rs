//! The folder in which the native code of one of Wasmtime's compilers is kept.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};
use rustix::process::geteuid;
use tempfile::NamedTempFile;

use super::one_line;
use crate::plugin::error::{LoadResult, Reason};
use crate::sandbox::{Engine, Program};
use crate::util::Digest;

const MAX_OPTIMIZED_FILES: usize = 64;
/// Each save under `capwasm dev` adds a file of up to 60 MB, and only the latest is used again.
const MAX_BASELINE_FILES: usize = 16;

pub struct CodeCache {
    engine: Engine,
    directory: PathBuf,
    pub is_baseline: bool,
}

impl CodeCache {
    /// Anyone who can write in `directory` can run code in this process, so it must belong to
    /// this user, and must not be writable by everyone.
    pub fn optimized(engine: Engine, directory: &Path) -> anyhow::Result<Self> {
        Self::new(engine, directory.join("compiled"), false)
    }

    /// Returns the cache of the baseline compiler, which lies beside this one. There is none on
    /// processors that this compiler does not know.
    pub fn baseline(&self) -> anyhow::Result<Option<Self>> {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return Ok(None);
        }
        let directory = self.directory.with_file_name("compiled-baseline");
        Self::new(self.engine.for_baseline()?, directory, true).map(Some)
    }

    fn new(engine: Engine, directory: PathBuf, is_baseline: bool) -> anyhow::Result<Self> {
        let path = directory.display();
        create_private(&directory)
            .with_context(|| format!("cannot keep compiled plugins in {path}; see --cache-dir"))?;
        Ok(Self {
            engine,
            directory,
            is_baseline,
        })
    }

    pub fn has(&self, digest: &Digest) -> bool {
        self.path(digest).exists()
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        let compatibility = self.engine.compatibility();
        let name = format!("{}-{compatibility:016x}.cwasm", digest.hex());
        self.directory.join(name)
    }

    /// The outer error means that there is no usable code, and the inner one that the component is
    /// no plugin.
    pub fn load(&self, digest: &Digest) -> anyhow::Result<LoadResult<Program>> {
        let path = self.path(digest);
        #[expect(unsafe_code, reason = "Wasmtime cannot check compiled code")]
        // SAFETY: the directory is private, and a file appears in it only by being
        // renamed there once this binary's compiler has written all of it.
        let component = unsafe { self.engine.map(&path) }?;
        _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Ok(Program::link(&self.engine, &component).map_err(|error| {
            let cause = one_line(&error);
            let message = format!("the component is no capwasm:plugin/plugin: {cause}");
            Reason::WrongInterface.because(message)
        }))
    }

    pub fn new_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.directory)
    }

    /// Makes `file`, which the compiler has written in full, the code of `digest`.
    pub async fn store(&self, digest: &Digest, file: NamedTempFile) -> io::Result<()> {
        let path = self.path(digest);
        let directory = self.directory.clone();
        let max_files = if self.is_baseline {
            MAX_BASELINE_FILES
        } else {
            MAX_OPTIMIZED_FILES
        };
        let store = move || {
            file.as_file().sync_all()?;
            file.persist(path)?;
            prune(&directory, max_files)
        };
        tokio::task::spawn_blocking(store).await?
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

/// Deletes the files used longest ago. One that is mapped lives on until it is unmapped.
fn prune(directory: &Path, max_files: usize) -> io::Result<()> {
    let entries = fs::read_dir(directory)?.flatten();
    let dated =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())));
    let mut files: Vec<_> = dated.collect();
    files.sort();
    for (_, path) in files.iter().rev().skip(max_files) {
        _ = fs::remove_file(path);
    }
    Ok(())
}
