//! Shortens text to a limit.

/// The longest message of a condition, an event or an error.
pub const MESSAGE_BYTES: usize = 2048;

/// Cuts `text` to at most `bytes`, and marks the cut.
pub fn shorten(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - '…'.len_utf8()));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("ééééé".into(), 8), "éé…");
        assert_eq!(shorten("short".into(), 8), "short");
    }
}
