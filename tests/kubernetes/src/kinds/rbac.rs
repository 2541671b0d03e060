//! Defaults and validation for roles and their bindings.

use serde_json::Value;

use super::{BuiltIn, RBAC_GROUP};
use crate::{json::Json, metadata, status::FieldErrors};

pub const fn role(typed: BuiltIn) -> BuiltIn {
    BuiltIn {
        apply_defaults: default_role,
        is_valid_name: metadata::is_path_segment,
        validate: validate_role,
        ..typed
    }
}

pub const fn binding(typed: BuiltIn) -> BuiltIn {
    BuiltIn {
        apply_defaults: default_binding,
        is_valid_name: metadata::is_path_segment,
        validate: validate_binding,
        ..typed
    }
}

fn default_role(role: &mut Value) {
    role.omit_empty(&["rules"]);
    // Indexing adds the field, which a role without rules has as null.
    for rule in role["rules"].as_array_mut().into_iter().flatten() {
        rule.omit_empty(&["apiGroups", "nonResourceURLs", "resourceNames", "resources"]);
    }
}

fn validate_role(role: &Value, _: Option<&Value>, errors: &mut FieldErrors) {
    for (index, rule) in role["rules"].items().iter().enumerate() {
        let required: &[&str] = match rule.get("nonResourceURLs") {
            Some(_) => &["verbs"],
            None => &["verbs", "apiGroups", "resources"],
        };
        for field in required
            .iter()
            .filter(|field| rule[field].items().is_empty())
        {
            errors.required(&format!("rules[{index}].{field}"));
        }
    }
}

fn default_binding(binding: &mut Value) {
    binding["roleRef"].set_default("apiGroup", RBAC_GROUP);
    binding.omit_empty(&["subjects"]);
    let subjects = binding.get_mut("subjects").and_then(Value::as_array_mut);
    for subject in subjects.into_iter().flatten() {
        if subject["kind"] != "ServiceAccount" {
            subject.set_default("apiGroup", RBAC_GROUP);
        }
        subject.omit_empty(&["apiGroup", "namespace"]);
    }
}

fn validate_binding(binding: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    let reference = &binding["roleRef"];
    if old.is_some_and(|old| old["roleRef"] != *reference) {
        errors.invalid("roleRef", reference.clone(), "cannot change roleRef");
    }
    if reference["name"] == "" {
        errors.required("roleRef.name");
    }
    for (index, subject) in binding["subjects"].items().iter().enumerate() {
        let path = |field| format!("subjects[{index}].{field}");
        let kinds = ["ServiceAccount", "User", "Group"].map(Value::from);
        if !kinds.contains(&subject["kind"]) {
            errors.not_supported(&path("kind"), &subject["kind"], &kinds);
        }
        if subject["name"] == "" {
            errors.required(&path("name"));
        }
        if subject["kind"] == "ServiceAccount"
            && subject["namespace"].is_null()
            && binding.namespace().is_empty()
        {
            errors.required(&path("namespace"));
        }
    }
}
