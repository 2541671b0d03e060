//! Compares lists of lines, each of which stands for an object or for a resource in the backend.

/// This many hex digits in a row are an ID or part of a mark, even if all happen to be letters.
const MIN_HEX_ID_LENGTH: usize = 6;

/// Returns the `lines` that have no match in `others`. A match has the same `key`, and is used once.
pub fn unmatched(lines: &[String], others: &[String], key: fn(&str) -> String) -> Vec<String> {
    let mut candidates = Vec::from_iter(others.iter().map(|line| key(line)));
    let mut lines = lines.to_vec();
    lines.retain(|line| {
        let wanted = key(line);
        let position = candidates.iter().position(|other| *other == wanted);
        position
            .map(|index| candidates.swap_remove(index))
            .is_none()
    });
    lines
}

/// Lists each new line after `+`, each missing line after `-`, and each changed line after `~`.
pub fn differences(found: &[String], expected: &[String]) -> Vec<String> {
    let surplus = unmatched(found, expected, str::to_owned);
    let missing = unmatched(expected, found, str::to_owned);
    format_changes(surplus, missing, found, expected)
}

/// Lists the missing and changed lines, as [`differences`] does.
pub fn losses(found: &[String], expected: &[String]) -> Vec<String> {
    let mut lines = differences(found, expected);
    lines.retain(|line| !line.starts_with('+'));
    lines
}

/// Marks surplus lines with `+` and missing ones with `-`. A surplus and a missing line count as one
/// changed line if they share a word that no other line of `found` or `expected` has. Such a line
/// must not be listed as new, because users delete what is.
pub fn format_changes(
    surplus: Vec<String>,
    mut missing: Vec<String>,
    found: &[String],
    expected: &[String],
) -> Vec<String> {
    let has = |line: &str, word: &str| words(line).any(|other| other == word);
    let is_unique = |word: &&str| {
        let count = |lines: &[String]| lines.iter().filter(|line| has(line, word)).count();
        count(found) == 1 && count(expected) == 1
    };
    let mut lines = Vec::new();
    for line in surplus {
        let find_missing = |word| missing.iter().position(|other| has(other, word));
        let earlier = words(&line).filter(is_unique).find_map(find_missing);
        lines.push(match earlier {
            Some(index) => format!("~ {} → {line}", missing.remove(index)),
            None => format!("+ {line}"),
        });
    }
    lines.extend(missing.into_iter().map(|line| format!("- {line}")));
    lines
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| !c.is_alphanumeric() && !"-./_".contains(c))
        .filter(|word| !word.is_empty())
}

fn is_hex(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_hexdigit())
}

pub fn is_hex_id(text: &str) -> bool {
    text.len() >= MIN_HEX_ID_LENGTH && is_hex(text)
}

/// Replaces each word that has a digit with `#`. A UUID or a hash counts as one word.
pub fn without_numbers(text: &str) -> String {
    let is_id = |part: &str| part.contains(|c: char| c.is_ascii_digit()) || is_hex_id(part);
    let mut result = String::new();
    for piece in text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '-') {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '-');
        let has_id = word.split('-').any(is_id);
        let is_number = |part: &str| is_id(part) || has_id && is_hex(part);
        let mask = |part| if is_number(part) { "#" } else { part };
        let mut parts = Vec::from_iter(word.split('-').map(mask));
        parts.dedup_by(|one, other| (*one, *other) == ("#", "#"));
        result += &(parts.join("-") + &piece[word.len()..]);
    }
    result
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn lines(lines: &[&str]) -> Vec<String> {
        lines.iter().map(|&line| line.to_owned()).collect()
    }

    #[test]
    fn marks_and_the_names_made_from_them_are_alike_in_every_run() {
        let line = |random: &str| without_numbers(&format!("vm web-{random} team/web/{random}"));
        assert_eq!(line("0b7e1c2a77aa4c1d"), "vm web-# team/web/#");
        assert_eq!(line("abcdefabcdefabcd"), "vm web-# team/web/#");
    }

    #[test]
    fn a_vm_that_has_only_changed_is_not_listed_as_new() {
        let before = lines(&["vm 100 running", "vm 101 running", "iso"]);
        let after = lines(&["vm 102 running", "vm 100 stopped", "vm 101 running"]);
        let changed = "~ vm 100 running → vm 100 stopped";
        let expected = ["+ vm 102 running", changed, "- iso"];
        assert_eq!(differences(&after, &before), expected);
        assert_eq!(losses(&after, &before), [changed, "- iso"]);
    }
}
