//! Keeps the values of Secrets out of text that people will read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::base64_bytes::decode;

/// This is shown in place of a value that may be secret.
pub const HIDDEN: &str = "[hidden]";

/// Shorter values are flags and ports, and would blank out ordinary words.
const MIN_SECRET_LENGTH: usize = 6;

/// A safety net against accidents, such as an error that quotes its input. It does
/// not stop a plugin that means to leak.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Redactor {
    /// The longest value comes first, so that a value inside another leaves nothing of it behind.
    values: Vec<String>,
}

impl Redactor {
    pub fn learn(&mut self, value: &[u8]) {
        let text = String::from_utf8_lossy(value);
        let text = text.trim();
        if text.len() < MIN_SECRET_LENGTH || is_plain_url(text) {
            return;
        }
        for form in [text.to_owned(), BASE64_STANDARD.encode(value)] {
            if !self.values.contains(&form) {
                let place = self.values.partition_point(|it| it.len() > form.len());
                self.values.insert(place, form);
            }
        }
    }

    pub fn learn_secret(&mut self, secret: &Value) {
        let keys = secret["data"].as_object().into_iter().flatten();
        // `format` says how to read bootstrap data, and an error may well name it.
        for (_, value) in keys.filter(|(key, _)| *key != "format") {
            self.learn(&decode(value).unwrap_or_default());
        }
    }

    pub fn clean(&self, mut text: String) -> String {
        for value in &self.values {
            if text.contains(value) {
                text = text.replace(value, "[secret]");
            }
        }
        hide_private_keys(text)
    }
}

/// Blanks out the body of every PEM private key. Learned values miss a key that a plugin has cut
/// out of a larger file, or has quoted with its line breaks escaped.
fn hide_private_keys(text: String) -> String {
    const LABEL_END: &str = "PRIVATE KEY-----";
    let Some((before, rest)) = text.split_once(LABEL_END) else {
        return text;
    };
    let mut cleaned = format!("{before}{LABEL_END}");
    for part in rest.split_inclusive(LABEL_END) {
        match part.rsplit_once("-----END ") {
            Some((_, label)) if label.ends_with(LABEL_END) && !label.contains("BEGIN") => {
                cleaned += &format!("[secret]-----END {label}");
            }
            _ => cleaned += part,
        }
    }
    cleaned
}

/// An endpoint often stands beside its keys, and errors need to name it.
fn is_plain_url(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://")) && !text.contains(['@', '?', '#'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_blanked_out_while_flags_and_endpoints_stay() {
        let mut redactor = Redactor::default();
        let keys = ["hunter2", "hunter2-and-more\n"];
        for value in keys.into_iter().chain(["false", "https://a.example"]) {
            redactor.learn(value.as_bytes());
        }
        let text = "https://a.example said false to hunter2-and-more, hunter2 and aHVudGVyMg==";
        let expected = "https://a.example said false to [secret], [secret] and [secret]";
        assert_eq!(redactor.clean(text.into()), expected);
    }

    #[test]
    fn a_private_key_is_blanked_out_without_having_been_learned() {
        let pem =
            |label: &str, body: &str| format!("-----BEGIN {label}-----{body}-----END {label}-----");
        let text = |body: &str| {
            let certificate = pem("CERTIFICATE", "\npublic\n");
            let keys = [pem("EC PRIVATE KEY", body), pem("PRIVATE KEY", body)];
            format!(
                "{} expected -----BEGIN PRIVATE KEY-----",
                keys.join(&certificate)
            )
        };
        for body in ["\nhunter2\n", r"\r\nhunter2\r\n"] {
            assert_eq!(Redactor::default().clean(text(body)), text("[secret]"));
        }
    }
}
