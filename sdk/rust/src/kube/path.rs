//! Field paths.

/// The keys that a path goes through.
pub(crate) fn keys(path: &str) -> Vec<String> {
    let mut keys = Vec::new();
    let mut key = String::new();
    let mut characters = path.chars();
    while let Some(character) = characters.next() {
        match character {
            '.' => keys.push(std::mem::take(&mut key)),
            '\\' => key.extend(characters.next()),
            _ => key.push(character),
        }
    }
    keys.push(key);
    keys
}

/// A key, such as a label's, as one step of a field path.
pub fn escape_key(key: &str) -> String {
    key.replace('\\', r"\\").replace('.', r"\.")
}
