//! The document that a plugin's `describe` returns; see `docs/reference/interface.md`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::grants::{Grants, Rule, Verb};
use super::rival::Rival;
use crate::capi::rules::operation::Timing;
use crate::capi::{ControllerSpec, KindSpec};
use crate::kube::names::is_dns_label;
use crate::util::format_version::Format;

/// Each controller costs the host a watch. This is far more than any provider has.
const MAX_CONTROLLERS: usize = 64;
const MAX_RIVALS: usize = 16;
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Description {
    pub format: Format,
    pub name: String,
    pub version: String,
    pub controllers: Vec<ControllerSpec>,
    #[serde(default)]
    pub permissions: Grants,
    #[serde(default, skip_serializing_if = "Grants::is_empty")]
    pub optional_permissions: Grants,
    /// Finalizers that an earlier revision may have added, and that another controller now removes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceded_finalizers: Vec<String>,
    /// The controllers that the plugin replaces, and must never run at the same time as.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rivals: Vec<Rival>,
    #[serde(default)]
    pub operations: Timing,
    #[serde(default)]
    pub kinds: Vec<KindSpec>,
}

/// Why a description is invalid. Each message continues a sentence about the description.
#[derive(Debug, thiserror::Error)]
pub enum DescriptionError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the name {0:?} is no DNS label")]
    Name(String),
    #[error("the version is longer than 64 bytes")]
    LongVersion,
    #[error("it has more than {MAX_CONTROLLERS} controllers")]
    TooManyControllers,
    #[error("it has more than {MAX_RIVALS} rivals")]
    TooManyRivals,
    #[error("it asks for crossNamespace, which is the administrator's choice")]
    CrossNamespace,
    #[error("operations.pollMs must be from 10 ms to a day, and operations.holdMs up to a day")]
    Timing,
    #[error("controller {0:?} {1}")]
    Controller(String, &'static str),
    #[error("it has two controllers for {0}")]
    DuplicateController(String),
}

impl Description {
    pub fn parse(json: &str) -> Result<Self, DescriptionError> {
        let description: Self = serde_json::from_str(json)?;
        if !is_dns_label(&description.name) {
            return Err(DescriptionError::Name(description.name));
        }
        if description.version.len() > 64 {
            return Err(DescriptionError::LongVersion);
        }
        if description.controllers.len() > MAX_CONTROLLERS {
            return Err(DescriptionError::TooManyControllers);
        }
        if description.rivals.len() > MAX_RIVALS {
            return Err(DescriptionError::TooManyRivals);
        }
        if description.wanted_grants().cross_namespace {
            return Err(DescriptionError::CrossNamespace);
        }
        let Timing { poll_ms, hold_ms } = description.operations;
        if !(10..=DAY_MS).contains(&poll_ms) || hold_ms > DAY_MS {
            return Err(DescriptionError::Timing);
        }
        let mut names = BTreeSet::new();
        for controller in &description.controllers {
            let name = controller.name();
            if let Err(problem) = controller.check() {
                return Err(DescriptionError::Controller(name, problem));
            }
            if let Some(name) = names.replace(name) {
                return Err(DescriptionError::DuplicateController(name));
            }
        }
        Ok(description)
    }

    /// The grants without which the plugin cannot load, including those on its own kinds.
    pub fn required_grants(&self) -> Grants {
        let mut grants = Grants::default();
        let own_kinds = self.controllers.iter().flat_map(ControllerSpec::rules);
        grants.management.extend(own_kinds);
        grants.add(self.permissions.clone());
        grants.condensed()
    }

    pub fn wanted_grants(&self) -> Grants {
        let mut grants = self.required_grants();
        grants.add(self.optional_permissions.clone());
        grants.condensed()
    }
}

impl ControllerSpec {
    /// The grants that the host needs to read and write the controller's subjects for the plugin.
    pub fn rules(&self) -> Vec<Rule> {
        let rule = |resource: &str, verbs| Rule::new(&self.group, resource, verbs);
        let mut rules = vec![rule(&self.resource, &[Verb::Get, Verb::List])];
        if !self.read_only {
            rules.push(rule(&self.resource, &[Verb::Patch]));
            rules.push(rule(&format!("{}/status", self.resource), &[Verb::Patch]));
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::capi::controller_spec::tests::controller_json;

    fn parse(changes: &[Value]) -> Result<Description, DescriptionError> {
        let controllers: Vec<_> = changes.iter().map(controller_json).collect();
        let document =
            json!({"format": 1, "name": "a", "version": "1", "controllers": controllers});
        Description::parse(&document.to_string())
    }

    #[test]
    fn a_controller_requires_grants_on_its_own_kind() {
        let description = parse(&[json!({})]).unwrap();
        let missing = Grants::default().missing(&description.required_grants());
        assert_eq!(missing.len(), 4);
        assert!(missing.iter().any(|line| line.contains("things/status")));
        let reader = parse(&[json!({"role": "plain", "readOnly": true})]).unwrap();
        let only_reading = Rule::new("a.io", "things", &[Verb::Get, Verb::List]);
        assert_eq!(reader.required_grants().management, [only_reading]);
    }

    #[test]
    fn an_invalid_description_says_what_is_wrong() {
        let secrets = json!({"group": "", "resource": "secrets"});
        for (changes, expected) in [
            (vec![json!({}), json!({})], "two controllers for Thing.a.io"),
            (vec![json!({"resource": "a/b"})], "invalid kind or resource"),
            (vec![json!({"versions": []})], "list of versions"),
            (vec![json!({"finalizer": "a b"})], "finalizer"),
            (vec![json!({"finaliser": "a"})], "finaliser"),
            (vec![json!({"concurrency": 0})], "nonzero"),
            (vec![json!({"readOnly": true})], "read-only"),
            (vec![secrets], "cannot reconcile"),
        ] {
            let error = parse(&changes).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
