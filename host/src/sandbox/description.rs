//! The document that a plugin's `describe` returns; see `docs/reference/interface.md`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grants::{Grants, Rule, Verb};
use super::rival::Rival;
use crate::capi::controller_spec::{ControllerSpec, KindSpec};
use crate::kube::names::is_dns_label;
use crate::util::format_version::Format;

/// Far more than any provider has; each costs the host a watch.
const MAX_CONTROLLERS: usize = 64;
const MAX_RIVALS: usize = 16;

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
    /// Finalizers that an earlier revision may have held, and that another
    /// controller goes on releasing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceded_finalizers: Vec<String>,
    /// The controllers that it replaces, and must never act beside.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rivals: Vec<Rival>,
    #[serde(default)]
    pub kinds: Vec<KindSpec>,
}

impl Description {
    pub fn parse(json: &str) -> Result<Self, String> {
        let description: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if !is_dns_label(&description.name) {
            return Err(format!("the name {:?} is no DNS label", description.name));
        }
        if description.version.len() > 64 {
            return Err("the version is longer than 64 bytes".into());
        }
        if description.controllers.len() > MAX_CONTROLLERS {
            return Err(format!("it has more than {MAX_CONTROLLERS} controllers"));
        }
        if description.rivals.len() > MAX_RIVALS {
            return Err(format!("it has more than {MAX_RIVALS} rivals"));
        }
        if description.wanted_grants().cross_namespace {
            return Err("it asks for crossNamespace, which is the administrator's choice".into());
        }
        let mut names = BTreeSet::new();
        for controller in &description.controllers {
            let name = controller.name();
            (controller.check()).map_err(|problem| format!("controller {name:?} {problem}"))?;
            if let Some(name) = names.replace(name) {
                return Err(format!("it has two controllers for {name}"));
            }
        }
        Ok(description)
    }

    /// What the plugin cannot load without, its controllers' own kinds included.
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

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::util::merge_patch;

    fn controller_json(changes: &Value) -> Value {
        let mut controller = json!({
            "group": "a.io", "kind": "Thing", "resource": "things",
            "versions": ["v1"], "role": "infra-machine",
        });
        merge_patch::apply(&mut controller, changes);
        controller
    }

    /// An `infra-machine` controller of `Thing.a.io`, with `changes` merged in.
    pub fn controller(changes: Value) -> ControllerSpec {
        serde_json::from_value(controller_json(&changes)).unwrap()
    }

    fn parse(changes: &[Value]) -> Result<Description, String> {
        let controllers: Vec<_> = changes.iter().map(controller_json).collect();
        let document =
            json!({"format": 1, "name": "a", "version": "1", "controllers": controllers});
        Description::parse(&document.to_string())
    }

    #[test]
    fn a_controller_wants_its_own_kind() {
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
        for (changes, expected) in [
            (vec![json!({}), json!({})], "two controllers for Thing.a.io"),
            (vec![json!({"resource": "a/b"})], "invalid kind or resource"),
            (vec![json!({"versions": []})], "list of versions"),
            (vec![json!({"finalizer": "a b"})], "finalizer"),
            (vec![json!({"finaliser": "a"})], "finaliser"),
            (vec![json!({"concurrency": 0})], "nonzero"),
            (vec![json!({"readOnly": true})], "read-only"),
            (
                vec![json!({"group": "", "resource": "secrets"})],
                "cannot reconcile",
            ),
        ] {
            let error = parse(&changes).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
