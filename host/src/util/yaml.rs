//! YAML as people write it, and as kubectl reads it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        // A setting such as `country: no` stays text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
    }
}

/// The default wording advises on the library's options.
fn for_users(error: serde_saphyr::Error) -> String {
    error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
}

/// Reads one document. The error is a single line that says where the mistake is.
pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, options()).map_err(for_users)
}

pub fn read_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    serde_saphyr::from_multiple_with_options(text, options()).map_err(for_users)
}

/// Reads a section whose lines are all commented out as empty. Use it with `deserialize_with`.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Writes a list as `[a, b]`. Use it with `serialize_with`.
pub fn on_one_line<S: Serializer>(list: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    serde_saphyr::FlowSeq(list).serialize(serializer)
}

pub fn write(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).expect("the host's own types have string keys only")
}

/// Writes several documents, as `kubectl apply` takes them.
pub fn write_all<T: Serialize>(values: &[T]) -> String {
    let documents: Vec<_> = values.iter().map(write).collect();
    documents.join("---\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn text_that_looks_like_something_else_stays_text() {
        let keywords = ["no", "on", "y", "true", "null", "~", "=", "<<"];
        let numbers = ["007", "0x1f", "1e3", "1_000", "12:30"];
        let syntax = ["a: b", "# c", "*x"];
        let whitespace = ["", " a ", "a\nb\n", " a\n---\n", "a\r\nb"];
        for text in [&keywords[..], &numbers, &syntax, &whitespace].concat() {
            let document = write(&json!({"key": text}));
            assert_ne!(document, format!("key: {text}\n"));
            assert_eq!(read::<Value>(&document).unwrap()["key"], text, "{document}");
        }
    }
}
