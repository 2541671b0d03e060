//! Splits and escapes field paths.

/// Splits a field path into its keys.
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

/// Escapes a key, such as a label's, so that it is one segment of a field path.
pub fn escape_key(key: &str) -> String {
    key.replace('\\', r"\\").replace('.', r"\.")
}
