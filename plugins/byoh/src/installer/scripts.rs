//! Renders the scripts. An agent expands them as Go templates, and then runs them as root in bash.

use std::collections::BTreeMap;

use crate::uninstall_secret;

const INSTALL: &str = include_str!("../../scripts/install.sh");
const UNINSTALL: &str = include_str!("../../scripts/uninstall.sh");

const PLACEHOLDER: &str = "'@BUNDLE@'";

/// Returns both scripts for one bundle, as the data of a Secret.
pub fn render(bundle: &str) -> BTreeMap<String, Vec<u8>> {
    let install = INSTALL.replace(PLACEHOLDER, &quote(bundle));
    BTreeMap::from([
        ("install".to_owned(), install.into()),
        (uninstall_secret::KEY.to_owned(), UNINSTALL.into()),
    ])
}

/// Quotes `text` as one word of bash. Every character that an image reference cannot contain is
/// escaped in hex, so that the word holds no quote for bash and no brace for the template.
fn quote(text: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"./:_-@".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!(r"\x{byte:02x}")
        }
    };
    let escaped: String = text.bytes().map(escape).collect();
    if escaped == text {
        format!("'{text}'")
    } else {
        format!("$'{escaped}'")
    }
}
