//! Turns bootstrap data into CloudStack's user data.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capwasm_sdk::{Error, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use regex_lite::{NoExpand, Regex};

/// No server accepts more encoded bytes. Most accept only 32 KiB, which the plugin cannot know.
const MAX_ENCODED_LENGTH: usize = 1 << 20;

/// Fills in what cloud-init cannot learn from CloudStack. Data that is not text stays as it is.
pub fn personalise(data: &[u8], hostname: &str, domain: &str) -> Result<Vec<u8>> {
    let Ok(text) = str::from_utf8(data) else {
        return Ok(data.to_vec());
    };
    let placeholder = Regex::new(r"\{\{\s*ds\.meta_data\.hostname\s*\}\}")?;
    let text = placeholder.replace_all(text, NoExpand(hostname));
    Ok(text.replace("ds.meta_data.failuredomain", domain).into())
}

pub fn encode(data: &[u8], compress: bool) -> Result<String> {
    let text = if compress {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(data)?;
        BASE64_STANDARD.encode(encoder.finish()?)
    } else {
        BASE64_STANDARD.encode(data)
    };
    if text.len() > MAX_ENCODED_LENGTH {
        let message = format!(
            "the encoded bootstrap data has {} bytes, and CloudStack takes at most {MAX_ENCODED_LENGTH}",
            text.len()
        );
        return Err(Error::no_retry("UserDataTooLarge", message));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_placeholders_are_filled_in() {
        let data = "{{ds.meta_data.hostname}} {{\r\n ds.meta_data.hostname }} ds.meta_data.hostname \
                    {{ ds.meta_data.failuredomain }} {{ ds.meta_data.local_hostname }}";
        let filled = personalise(data.as_bytes(), "$1", "fd").unwrap();
        let expected = "$1 $1 ds.meta_data.hostname {{ fd }} {{ ds.meta_data.local_hostname }}";
        assert_eq!(str::from_utf8(&filled), Ok(expected));
    }

    #[test]
    fn binary_data_passes_unchanged() {
        let data = b"\x1f\x8b\xffds.meta_data.failuredomain";
        assert_eq!(personalise(data, "a", "b").unwrap(), data);
    }

    #[test]
    fn the_limit_counts_the_encoded_text() {
        let data = vec![b'a'; MAX_ENCODED_LENGTH / 4 * 3 + 1];
        assert_eq!(
            encode(&data, false).unwrap_err().reason(),
            "UserDataTooLarge"
        );
        assert!(encode(&data[1..], false).is_ok());
        assert!(encode(&data, true).is_ok());
    }
}
