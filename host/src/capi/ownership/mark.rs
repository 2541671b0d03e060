//! The mark, which a plugin puts on every resource that it creates for one object.

use std::fmt;

use crate::kube::Key;
use crate::kube::names::is_object_name;
use crate::util::Digest;

/// The length of a 64-bit hash in hexadecimal.
const HASH_DIGITS: usize = 16;
/// The room that is left in a DNS label beside a hyphen and a hash.
const MAX_PREFIX_LENGTH: usize = 63 - 1 - HASH_DIGITS;

/// Identifies one object, and is written as `NAMESPACE/NAME/RANDOM`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The object that it was made for.
    pub owner: Key,
    random: String,
}

impl Mark {
    /// The random part comes from the UID, so an object gets the same mark again if a
    /// restore of etcd takes it back to the time before it had one.
    pub fn derive(owner: Key, uid: &str) -> Self {
        let random = short_hash(uid);
        Self { owner, random }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, rest) = text.trim().split_once('/')?;
        let (name, random) = rest.split_once('/')?;
        let is_valid = namespace.len() <= 63
            && is_object_name(name)
            && random.len() == HASH_DIGITS
            && random.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_valid.then(|| Self {
            owner: Key::new(namespace, name),
            random: random.into(),
        })
    }

    /// The mark as a DNS label that begins with a letter. It ends in a hash of the whole mark, so
    /// nobody can get the name of another namespace's object by choosing a random part.
    pub fn name(&self) -> String {
        let label = self.owner.name.to_ascii_lowercase();
        let mut label = label.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        if !label.starts_with(|c: char| c.is_ascii_alphabetic()) {
            label.insert(0, 'm');
        }
        let hash = short_hash(&self.to_string());
        format!("{label:.MAX_PREFIX_LENGTH$}-{hash}")
    }

    /// Whether `found`, which was read from a backend, is this mark as text or as a name.
    pub fn is(&self, found: &str) -> bool {
        Self::parse(found).as_ref() == Some(self) || found.trim() == self.name()
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Key { namespace, name } = &self.owner;
        write!(f, "{namespace}/{name}/{}", self.random)
    }
}

fn short_hash(text: &str) -> String {
    Digest::of(text.as_bytes()).hex()[..HASH_DIGITS].into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::names::is_dns_label;

    /// Backends hold these, so no release may compute them differently.
    #[test]
    fn the_text_and_the_name_of_a_mark_never_change() {
        let mark = Mark::derive(Key::new("team", "web.1"), "uid");
        assert_eq!(mark.to_string(), "team/web.1/17b788a70eeccbdc");
        assert_eq!(mark.name(), "web-1-fefbafd3fe49bc0d");
        assert!(mark.is(&mark.name()) && mark.is(&format!("{mark}\n")));
    }

    #[test]
    fn any_objects_name_gives_a_dns_label_that_begins_with_a_letter() {
        for name in ["a", "7", "a.b", "system:Node", &"long-".repeat(50)] {
            let name = Mark::derive(Key::new("a", name), "uid").name();
            assert!(is_dns_label(&name), "{name}");
            assert!(name.starts_with(char::is_alphabetic), "{name}");
        }
    }

    #[test]
    fn marks_with_the_same_random_part_in_two_namespaces_differ_in_both_forms() {
        let [ours, theirs] = ["a", "b"].map(|it| Mark::derive(Key::new(it, "web"), "uid"));
        assert!(!ours.is(&theirs.to_string()) && !ours.is(&theirs.name()));
    }

    #[test]
    fn malformed_marks_are_not_parsed() {
        for text in ["", "web", "a/web", "a/web/xyz", "a//0123456789abcdef"] {
            assert_eq!(Mark::parse(text), None, "{text}");
        }
    }
}
