//! The rules for `metadata`, which all kinds share.

use serde_json::Value;

use crate::{json::Json, status::FieldErrors};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub const ORPHAN_FINALIZER: &str = "orphan";
pub const FOREGROUND_FINALIZER: &str = "foregroundDeletion";

pub fn now() -> Value {
    let now = jiff::Timestamp::now();
    now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into()
}

pub fn new_uid() -> Value {
    let uid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes());
    uid.into_uuid().to_string().into()
}

pub fn generate_name(prefix: &str) -> String {
    let letters = || fastrand::choice("bcdfghjklmnpqrstvwxz2456789".as_bytes());
    let suffix = (0..5).filter_map(|_| letters()).copied().map(char::from);
    prefix.chars().take(58).chain(suffix).collect()
}

/// Removes empty fields, and owner references that repeat an earlier one.
pub fn normalize(metadata: &mut Value) {
    let mut owners = Vec::new();
    for owner in metadata["ownerReferences"].items() {
        if !owners.contains(owner) {
            owners.push(owner.clone());
        }
    }
    metadata["ownerReferences"] = owners.into();
    metadata.set("managedFields", Value::Null);
    metadata.omit_empty(&[
        "annotations",
        "finalizers",
        "generateName",
        "generation",
        "labels",
        "name",
        "namespace",
        "ownerReferences",
        "resourceVersion",
        "uid",
    ]);
}

/// Checks everything but the form of the name, which depends on the kind.
pub fn validate(metadata: &Value, errors: &mut FieldErrors) {
    const NAME_RULE: &str = "name part must consist of at most 63 alphanumeric characters, \
        '-', '_' or '.', and must start and end with an alphanumeric character";
    for (key, value) in metadata["labels"].entries() {
        if !is_qualified_name(key) {
            errors.invalid("metadata.labels", &**key, NAME_RULE);
        }
        if value.text().len() > 63 {
            errors.invalid(
                "metadata.labels",
                value.text(),
                "must be no more than 63 characters",
            );
        } else if !is_label_value(value.text()) {
            let rule = "a valid label must be an empty string or consist of alphanumeric \
                characters, '-', '_' or '.', and must start and end with an alphanumeric character";
            errors.invalid("metadata.labels", value.text(), rule);
        }
    }
    let mut annotation_bytes = 0;
    for (key, value) in metadata["annotations"].entries() {
        annotation_bytes += key.len() + value.text().len();
        if !is_qualified_name(&key.to_lowercase()) {
            errors.invalid("metadata.annotations", &**key, NAME_RULE);
        }
    }
    if annotation_bytes > MAX_ANNOTATION_BYTES {
        errors.too_long("metadata.annotations", MAX_ANNOTATION_BYTES);
    }
    for finalizer in metadata["finalizers"].texts() {
        if !is_qualified_name(finalizer) {
            errors.invalid("metadata.finalizers", finalizer, NAME_RULE);
        }
    }
    validate_owners(&metadata["ownerReferences"], errors);
}

fn validate_owners(owners: &Value, errors: &mut FieldErrors) {
    for owner in owners.items() {
        for field in ["apiVersion", "kind", "name", "uid"] {
            if owner[field].text().is_empty() {
                let path = format!("metadata.ownerReferences.{field}");
                errors.invalid(&path, "", "must not be empty");
            }
        }
    }
    let controllers = owners.items().iter().filter(|it| it["controller"] == true);
    if controllers.count() > 1 {
        let why = "Only one reference can have Controller set to true";
        errors.invalid("metadata.ownerReferences", owners.clone(), why);
    }
}

pub fn validate_update(metadata: &Value, old: &Value, errors: &mut FieldErrors) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        if metadata[field] != old[field] {
            let path = format!("metadata.{field}");
            errors.invalid(&path, metadata[field].clone(), "field is immutable");
        }
    }
    let finalizers = metadata["finalizers"].texts();
    let added = Vec::from_iter(finalizers.filter(|it| !old["finalizers"].has(it)));
    if old["deletionTimestamp"].is_string() && !added.is_empty() {
        let why = format!(
            "no new finalizers can be added if the object is being deleted, \
             found new finalizers {added:?}"
        );
        errors.forbidden("metadata.finalizers", why);
    }
}

/// Whether `text` starts and ends with a letter or digit, and has only those and `inner` between.
fn is_word(text: &str, inner: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|it| is_alphanumeric(it) || inner.contains(it))
}

pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253
        && !name.contains(|character: char| character.is_ascii_uppercase())
        && name.split('.').all(|label| is_word(label, "-"))
}

pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

pub fn is_path_segment(name: &str) -> bool {
    name != "." && name != ".." && !name.contains(['/', '%'])
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= 63 && is_word(value, "-_.")
}

pub fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unzip();
    let name = name.unwrap_or(key);
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}
