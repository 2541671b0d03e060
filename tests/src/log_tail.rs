//! Reads a growing log file without reading any part of it twice.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
};

pub(crate) struct Tail {
    path: PathBuf,
    offset: u64,
}

impl Tail {
    /// Skips what the file holds now. The file need not exist yet.
    pub fn from_end(path: PathBuf) -> Self {
        let offset = fs::metadata(&path).map_or(0, |file| file.len());
        Self { path, offset }
    }

    /// The lines that have been completed since the last call.
    pub fn new_lines(&mut self) -> String {
        let mut bytes = Vec::new();
        let read = File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_to_end(&mut bytes)
        });
        read.unwrap_or_else(|error| panic!("reading {}: {error}", self.path.display()));
        let last_newline = bytes.iter().rposition(|&byte| byte == b'\n');
        let complete = &bytes[..last_newline.map_or(0, |position| position + 1)];
        self.offset += complete.len() as u64;
        String::from_utf8_lossy(complete).into_owned()
    }
}
