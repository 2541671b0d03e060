//! Notices when a project's files are saved.
//!
//! It polls their metadata, which works on every file system, and however an editor replaces a file.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::author::crds;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// In a large project, the pause between two scans is this many times as long as a scan.
const PAUSE_PER_SCAN_TIME: u32 = 20;
/// An editor that saves in several steps, or several files, has this long for the next.
const SETTLE_TIME: Duration = Duration::from_millis(30);

const IGNORED_NAMES: [&str; 3] = ["node_modules", "__pycache__", "nohup.out"];
const IGNORED_ENDINGS: [&str; 6] = ["~", "#", ".wasm", ".log", ".egg-info", ".tsbuildinfo"];
/// Cargo's target folder and Python's environments hold one of these, whatever they are called.
const MARKS_OF_GENERATED_FOLDERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// Both a build and its author write these.
const LOCK_FILES: [&str; 2] = ["Cargo.lock", "package-lock.json"];

/// A device and an inode.
type FileId = (u64, u64);
/// A file's ID, its size, and the seconds and nanoseconds of its last change.
type Stamp = (FileId, u64, i64, i64);

pub struct Sources {
    folder: PathBuf,
    /// The files to which this process's own output is redirected.
    own_output: Vec<FileId>,
    stamps: BTreeMap<PathBuf, Stamp>,
}

pub struct Save {
    /// The path within the project of one of the files that have changed.
    pub file: PathBuf,
    pub seen_at: Instant,
}

impl Sources {
    pub fn new(folder: &Path) -> Self {
        let id_of = |stream: BorrowedFd<'_>| {
            let file = File::from(stream.try_clone_to_owned().ok()?);
            Some(id(&file.metadata().ok()?))
        };
        let streams = [id_of(stdout().as_fd()), id_of(stderr().as_fd())];
        let mut sources = Self {
            folder: folder.into(),
            own_output: streams.into_iter().flatten().collect(),
            stamps: BTreeMap::new(),
        };
        sources.take_change();
        sources
    }

    /// Returns at once if there has been a save since the last call returned.
    pub async fn next_save(&mut self) -> Save {
        loop {
            let seen_at = Instant::now();
            if let Some(file) = self.take_change() {
                tokio::time::sleep(SETTLE_TIME).await;
                self.take_change();
                return Save { file, seen_at };
            }
            let pause = POLL_INTERVAL.max(seen_at.elapsed() * PAUSE_PER_SCAN_TIME);
            tokio::time::sleep(pause).await;
        }
    }

    /// Keeps the lock files that a build has just written from counting as a save.
    pub fn accept_lock_files(&mut self) {
        for name in LOCK_FILES {
            if let Ok(metadata) = fs::metadata(self.folder.join(name)) {
                self.stamps.insert(name.into(), stamp(&metadata));
            }
        }
    }

    /// Returns a file that has been written, added or removed since the last call.
    fn take_change(&mut self) -> Option<PathBuf> {
        let new = self.scan();
        let old = std::mem::replace(&mut self.stamps, new);
        let mut files = self.stamps.keys().chain(old.keys());
        files
            .find(|&file| self.stamps.get(file) != old.get(file))
            .cloned()
    }

    fn scan(&self) -> BTreeMap<PathBuf, Stamp> {
        let mut stamps = BTreeMap::new();
        // Symbolic links are followed, and may lead in a circle.
        let mut visited = HashSet::new();
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            let full_path = self.folder.join(&path);
            let Ok(metadata) = fs::metadata(&full_path) else {
                continue;
            };
            let has_mark = |mark| full_path.join(mark).exists();
            if metadata.is_file() && !self.own_output.contains(&id(&metadata)) {
                stamps.insert(path, stamp(&metadata));
            } else if metadata.is_dir()
                && visited.insert(id(&metadata))
                && !(MARKS_OF_GENERATED_FOLDERS.into_iter().any(has_mark)
                    && path.parent().is_some())
            {
                let entries = fs::read_dir(&full_path).into_iter().flatten().flatten();
                let names = entries.map(|entry| entry.file_name());
                let names = names.filter(|name| !is_ignored(&name.to_string_lossy()));
                pending.extend(names.map(|name| path.join(name)));
            }
        }
        if crds::handwritten(&self.folder).is_none() {
            stamps.remove(Path::new(crds::FILE));
        }
        stamps
    }
}

fn is_ignored(name: &str) -> bool {
    name.starts_with('.')
        || IGNORED_NAMES.contains(&name)
        || IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn id(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

fn stamp(metadata: &Metadata) -> Stamp {
    (
        id(metadata),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::author::embedded_files::write;

    #[test]
    fn what_builds_and_editors_leave_is_no_save() {
        let folder = tempfile::tempdir().unwrap();
        let mut sources = Sources::new(folder.path());
        for file in [
            ".capwasm/built.wasm",
            "target/CACHEDIR.TAG",
            "target/debug/a.d",
            "node_modules/a/index.js",
            "venv/pyvenv.cfg",
            "lib/__pycache__/a.pyc",
            "acme.wasm",
            "service.log",
            ".main.go.swp",
            "main.go~",
            "Cargo.lock",
        ] {
            write(&folder.path().join(file), "text").unwrap();
        }
        write(&folder.path().join(crds::FILE), &crds::render(&[])).unwrap();
        std::os::unix::fs::symlink(".", folder.path().join("circle")).unwrap();
        sources.accept_lock_files();
        assert_eq!(sources.take_change(), None);
    }

    #[test]
    fn adding_changing_and_removing_a_file_each_count_once() {
        let folder = tempfile::tempdir().unwrap();
        let mut sources = Sources::new(folder.path());
        for file in ["main.go", "target/target.go", "Cargo.lock", crds::FILE] {
            let path = folder.path().join(file);
            for text in [Some("first"), Some("the second"), None] {
                match text {
                    Some(text) => write(&path, text).unwrap(),
                    None => fs::remove_file(&path).unwrap(),
                }
                let changes = [sources.take_change(), sources.take_change()];
                assert_eq!(changes, [Some(file.into()), None], "{text:?}");
            }
        }
    }
}
