//! The folders of `src` are layers, in the order in which `lib.rs` lists them.

use std::fs;
use std::path::{Path, PathBuf};

fn source_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(source_files(&path));
        } else {
            files.push(path);
        }
    }
    files
}

#[test]
fn each_folder_imports_only_from_those_below_it() {
    let root = fs::read_to_string("src/lib.rs").unwrap();
    let layers: Vec<_> = root
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    assert_eq!(layers.first(), Some(&"cli"));
    for (position, layer) in layers.iter().enumerate() {
        for file in source_files(&Path::new("src").join(layer)) {
            let source = fs::read_to_string(&file).unwrap();
            for above in &layers[..position] {
                let import = format!("crate::{above}::");
                assert!(!source.contains(&import), "{file:?} uses {import}");
            }
        }
    }
}
