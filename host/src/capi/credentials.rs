//! The annotations and the finalizer that keep a Secret for as long as objects need it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::metadata::MOVE;
use crate::kube::Key;
use crate::kube::metadata::{annotation, finalizers, label};
use crate::util::merge_patch;

/// On an object, the annotation that lists its Secrets. On a Secret, the finalizer.
pub const CREDENTIALS: &str = "capwasm.cluster.x-k8s.io/credentials";
/// On a Secret, the annotation that lists who needs it. An entry is `NAMESPACE/KIND.GROUP`, or
/// `KIND.GROUP` for objects in any namespace other than the Secret's.
pub const HELD_FOR: &str = "capwasm.cluster.x-k8s.io/held-for";
/// clusterctl ignores the value of [`MOVE`], so the value can show that the host set the label.
const OUR_MOVE_VALUE: &str = "capwasm";

/// Parses an annotation that holds a comma-separated list of keys.
pub fn parse_key_list(object: &Value, key: &str) -> BTreeSet<Key> {
    let items = annotation(object, key).unwrap_or_default().split(',');
    items.filter(|it| !it.is_empty()).map(Key::parse).collect()
}

/// Writes a list of keys as [`parse_key_list`] reads it.
pub fn format_key_list(keys: &BTreeSet<Key>) -> Option<String> {
    (!keys.is_empty()).then(|| Vec::from_iter(keys.iter().map(Key::to_string)).join(","))
}

/// The patch, possibly empty, that holds `secret` for `users`, or releases it if there are none.
///
/// `clusterctl move` deletes what it has moved, so a Secret gets the move label only if no other
/// namespace needs it.
pub fn hold_patch(secret: &Value, users: &BTreeSet<Key>) -> Value {
    let mut new_finalizers = finalizers(secret).to_vec();
    if users.is_empty() {
        new_finalizers.retain(|finalizer| finalizer != CREDENTIALS);
    } else if !new_finalizers.contains(&CREDENTIALS.into()) {
        new_finalizers.push(CREDENTIALS.into());
    }
    let is_local = |user: &Key| secret["metadata"]["namespace"] == *user.namespace;
    let should_move = !users.is_empty() && users.iter().all(is_local);
    let move_label = label(secret, MOVE).filter(|&value| value != OUR_MOVE_VALUE);
    let wanted = json!({"metadata": {
        "finalizers": new_finalizers,
        "annotations": {HELD_FOR: format_key_list(users)},
        "labels": {MOVE: move_label.or(should_move.then_some(OUR_MOVE_VALUE))},
    }});
    let stored = json!({"metadata": {
        "finalizers": finalizers(secret),
        "annotations": {HELD_FOR: annotation(secret, HELD_FOR)},
        "labels": {MOVE: label(secret, MOVE)},
    }});
    merge_patch::diff(&stored, &wanted).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(secret: &mut Value, namespaces: &[&str]) {
        let users = namespaces.iter().map(|it| Key::new(it, "Machine.acme.io"));
        let users = users.collect();
        merge_patch::apply(secret, &hold_patch(&secret.clone(), &users));
        assert_eq!(parse_key_list(secret, HELD_FOR), users);
        assert_eq!(hold_patch(secret, &users), json!({}));
    }

    #[test]
    fn a_secret_moves_while_only_its_own_namespace_needs_it() {
        let mut secret = json!({"metadata": {"namespace": "a", "finalizers": ["theirs"]}});
        hold(&mut secret, &["a"]);
        assert_eq!(finalizers(&secret), ["theirs", CREDENTIALS]);
        assert_eq!(label(&secret, MOVE), Some(OUR_MOVE_VALUE));

        hold(&mut secret, &["a", "b"]);
        assert_eq!(label(&secret, MOVE), None);

        hold(&mut secret, &["a"]);
        hold(&mut secret, &[]);
        assert_eq!(finalizers(&secret), ["theirs"]);
        assert_eq!(label(&secret, MOVE), None);
    }

    #[test]
    fn a_label_that_the_user_has_set_stays() {
        let mut secret = json!({"metadata": {"namespace": "a", "labels": {MOVE: ""}}});
        for namespaces in [&["a"][..], &["b"], &[]] {
            hold(&mut secret, namespaces);
            assert_eq!(label(&secret, MOVE), Some(""));
        }
    }
}
