//! The scripts, which an agent expands as Go templates and then runs as root in bash.

use std::collections::BTreeMap;

const SCRIPTS: [(&str, &str); 2] = [
    ("install", include_str!("../../scripts/install.sh")),
    ("uninstall", include_str!("../../scripts/uninstall.sh")),
];

const PLACEHOLDER: &str = "'@BUNDLE@'";

/// Both scripts for one bundle, as a Secret's data.
pub fn render(bundle: &str) -> BTreeMap<String, Vec<u8>> {
    let word = quote(bundle);
    let fill =
        |(key, script): (&str, &str)| (key.to_owned(), script.replace(PLACEHOLDER, &word).into());
    SCRIPTS.map(fill).into()
}

/// One word of bash that stands for `text`. All but the characters of an image reference
/// are spelt in hex, which leaves no quote for bash and no brace for the template.
fn quote(text: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"./:_-@".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!(r"\x{byte:02x}"),
    };
    let spelt: String = text.bytes().map(spell).collect();
    match spelt == text {
        true => format!("'{text}'"),
        false => format!("$'{spelt}'"),
    }
}
