//! Defaults and validation for ValidatingAdmissionPolicies and their bindings.

use serde_json::{Value, json};

use crate::{json::Json, status::FieldErrors};

pub fn default_policy(policy: &mut Value) {
    policy["spec"].set_default("failurePolicy", "Fail");
    default_criteria(&mut policy["spec"]["matchConstraints"]);
}

pub fn default_binding(binding: &mut Value) {
    if let Some(criteria) = binding["spec"].get_mut("matchResources") {
        default_criteria(criteria);
    }
}

fn default_criteria(criteria: &mut Value) {
    criteria.set_default("matchPolicy", "Equivalent");
    criteria.set_default("namespaceSelector", json!({}));
    criteria.set_default("objectSelector", json!({}));
    for field in ["resourceRules", "excludeResourceRules"] {
        let rules = criteria.get_mut(field).and_then(Value::as_array_mut);
        for rule in rules.into_iter().flatten() {
            rule.set_default("scope", "*");
        }
    }
}

pub fn validate_binding(binding: &Value, _: Option<&Value>, errors: &mut FieldErrors) {
    for field in ["policyName", "validationActions"] {
        if binding["spec"][field].is_null() {
            errors.required(&format!("spec.{field}"));
        }
    }
}
