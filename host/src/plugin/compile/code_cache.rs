//! The folder in which the native code of one of Wasmtime's compilers is kept.
//!
//! The folder only saves time. What cannot be read from it whole is compiled again, and a plugin
//! that cannot be written to it runs all the same.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{bail, ensure};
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
    pub fn optimized(engine: Engine, directory: &Path) -> Self {
        Self {
            engine,
            directory: directory.join("compiled"),
            is_baseline: false,
        }
    }

    /// Returns the cache of the baseline compiler, which lies beside this one. There is none on
    /// processors that this compiler does not know.
    pub fn baseline(&self) -> anyhow::Result<Option<Self>> {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return Ok(None);
        }
        Ok(Some(Self {
            engine: self.engine.for_baseline()?,
            directory: self.directory.with_file_name("compiled-baseline"),
            is_baseline: true,
        }))
    }

    pub fn has(&self, digest: &Digest) -> bool {
        self.path(digest).is_file()
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        let compatibility = self.engine.compatibility();
        let name = format!("{}-{compatibility:016x}.cwasm", digest.hex());
        self.directory.join(name)
    }

    /// Returns `None` if there is no usable code, and an error if the component is no plugin.
    pub fn load(&self, digest: &Digest) -> Option<LoadResult<Program>> {
        if !self.has(digest) {
            return None;
        }
        let loaded = self.read(digest).and_then(|code| self.link(&code));
        let path = self.path(digest);
        let warn = |error: &_| tracing::warn!("{} is not used: {error:#}", path.display());
        loaded.inspect_err(warn).ok()
    }

    /// Keeps `code`, which the compiler has just made of the component `digest`, and loads it.
    pub fn add(&self, digest: &Digest, code: &[u8]) -> LoadResult<Program> {
        if let Err(error) = self.write(digest, code) {
            let path = self.directory.display();
            tracing::warn!("cannot keep compiled plugins in {path}; see --cache-dir: {error:#}");
        }
        let loaded = self.link(code);
        loaded.map_err(|error| Reason::CompilationFailed.because(one_line(&error)))?
    }

    /// The outer error means that the code is unusable, and the inner one that it is no plugin's.
    fn link(&self, code: &[u8]) -> anyhow::Result<LoadResult<Program>> {
        #[expect(unsafe_code, reason = "Wasmtime cannot check compiled code")]
        // SAFETY: the code comes from this binary's compiler, either directly or through a private
        // folder and under a checksum.
        let component = unsafe { self.engine.load(code) }?;
        Ok(Program::link(&self.engine, &component).map_err(|error| {
            let cause = one_line(&error);
            let message = format!("the component is no capwasm:plugin/plugin: {cause}");
            Reason::WrongInterface.because(message)
        }))
    }

    /// A file has the code's length, a checksum, and the code.
    fn read(&self, digest: &Digest) -> anyhow::Result<Vec<u8>> {
        check_private(&self.directory)?;
        let mut file = File::open(self.path(digest))?;
        let (mut length, mut expected) = ([0; 8], [0; 4]);
        file.read_exact(&mut length)?;
        file.read_exact(&mut expected)?;
        let rest = file.metadata()?.len() - (length.len() + expected.len()) as u64;
        ensure!(rest == u64::from_le_bytes(length), "it has the wrong size");
        let mut code = Vec::new();
        file.read_to_end(&mut code)?;
        ensure!(checksum(digest, &code) == expected, "it is damaged");
        _ = file.set_modified(SystemTime::now());
        Ok(code)
    }

    fn write(&self, digest: &Digest, code: &[u8]) -> anyhow::Result<()> {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700);
        builder.create(&self.directory)?;
        check_private(&self.directory)?;
        let mut file = NamedTempFile::new_in(&self.directory)?;
        file.write_all(&(code.len() as u64).to_le_bytes())?;
        file.write_all(&checksum(digest, code))?;
        file.write_all(code)?;
        file.persist(self.path(digest))?;
        let max_files = if self.is_baseline {
            MAX_BASELINE_FILES
        } else {
            MAX_OPTIMIZED_FILES
        };
        Ok(prune(&self.directory, max_files)?)
    }
}

/// It covers the digest too, so that a file under another's name does not pass.
fn checksum(digest: &Digest, code: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(digest.hex().as_bytes());
    hasher.update(code);
    hasher.finalize().to_le_bytes()
}

/// Anyone who can write in the folder could run code in this process.
fn check_private(directory: &Path) -> anyhow::Result<()> {
    let found = fs::metadata(directory)?;
    if found.uid() != geteuid().as_raw() || found.mode() & 0o002 != 0 {
        bail!("its folder belongs to another user, or anyone may write there");
    }
    Ok(())
}

/// Deletes the files used longest ago.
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
