//! The modules of the crate, and those of `machine`, are layers in the order of their declarations.

use std::fs;
use std::path::Path;

/// Returns the source of a file, or of all files in a folder.
fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|it| source(&it.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

/// Returns the first segment of each path that follows `prefix`, in a list in braces too.
fn imports<'a>(source: &'a str, prefix: &str) -> Vec<&'a str> {
    let paths = source.split(prefix).skip(1).flat_map(|rest| {
        let list = rest.strip_prefix('{').and_then(|it| it.split(';').next());
        list.map_or(vec![rest], |list| list.split(',').collect())
    });
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let first = |path: &'a str| path.trim().split(is_separator).next();
    paths.filter_map(first).collect()
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    for (root, prefix) in [("src/lib.rs", "crate::"), ("src/machine/mod.rs", "super::")] {
        let declarations = fs::read_to_string(root).unwrap();
        let lines = declarations.lines();
        let layers =
            Vec::from_iter(lines.filter_map(|it| it.strip_prefix("mod ")?.strip_suffix(';')));
        assert!(layers.len() > 1, "{root} declares no modules");
        for (position, layer) in layers.iter().enumerate() {
            let source = source(&Path::new(root).with_file_name(layer));
            for import in imports(&source, prefix) {
                // `*` is what a unit test imports. The root's own items are above every layer.
                let is_below = import.is_empty() || layers[position..].contains(&import);
                assert!(is_below, "{layer} uses {prefix}{import}");
            }
        }
    }
}
