//! The document that a plugin's `describe` returns; see `docs/reference/interface.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grants::{Grants, Rule, Verb};
use super::manifest::Format;
use super::names::{is_dns_label, is_dns_subdomain, is_qualified_name, qualified};
use super::protected::{RBAC_GROUP, is_watched_by_metadata};
use super::rollout::Rival;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ControllerSpec {
    pub group: String,
    pub kind: String,
    pub resource: String,
    pub versions: Vec<String>,
    pub role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gates: Option<Vec<Gate>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<NonZeroUsize>,
    #[serde(default)]
    pub while_paused: bool,
    /// The host never writes the subject for this controller.
    #[serde(default)]
    pub read_only: bool,
    /// The plugin itself keeps namespaces off each other's machines, so an equal provider ID
    /// in another namespace makes no copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provider_ids_per_namespace: bool,
    #[serde(default)]
    pub conditions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reports_ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_source: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    InfraCluster,
    InfraMachine,
    #[default]
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Cluster,
    ClusterInfrastructure,
    BootstrapData,
}

/// A kind that the plugin brings along, from which a CRD can be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KindSpec {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub resource: String,
    #[serde(default)]
    pub role: Role,
    #[serde(default)]
    pub cluster_scoped: bool,
    pub schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
    #[serde(default)]
    pub short_names: Vec<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub columns: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Template {
    Mutable,
    Immutable,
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

impl ControllerSpec {
    /// As in `AcmeMachine.infrastructure.cluster.x-k8s.io`.
    pub fn name(&self) -> String {
        qualified(&self.kind, &self.group)
    }

    pub fn waits_for(&self, gate: Gate) -> bool {
        match &self.gates {
            _ if gate == Gate::Cluster && self.role.is_infrastructure() => true,
            Some(gates) => gates.contains(&gate),
            None => self.role == Role::InfraMachine,
        }
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency.map_or(10, NonZeroUsize::get)
    }

    pub fn reports_ready(&self) -> bool {
        self.reports_ready.unwrap_or(self.role.is_infrastructure())
    }

    /// Whether it would get in the way of another such controller of its kind.
    pub fn is_in_charge(&self) -> bool {
        self.finalizer.is_some() || self.role.is_infrastructure() || self.reports_ready()
    }

    /// What the host does to a subject on the plugin's behalf.
    pub fn rules(&self) -> Vec<Rule> {
        let mut rules = vec![Rule::new(
            &self.group,
            &self.resource,
            &[Verb::Get, Verb::List],
        )];
        if !self.read_only {
            let written = [self.resource.clone(), format!("{}/status", self.resource)];
            rules.extend(written.map(|resource| Rule::new(&self.group, &resource, &[Verb::Patch])));
        }
        rules
    }

    fn check(&self) -> Result<(), &'static str> {
        let require = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
        let versions = &self.versions;
        require(
            self.group.is_empty() || is_dns_subdomain(&self.group),
            "has an invalid group",
        )?;
        require(
            is_dns_label(&self.kind.to_ascii_lowercase()) && is_dns_label(&self.resource),
            "has an invalid kind or resource",
        )?;
        require(
            !versions.is_empty() && versions.iter().all(|version| is_dns_label(version)),
            "needs a list of versions",
        )?;
        require(
            self.finalizer.as_deref().is_none_or(is_qualified_name),
            "has a finalizer that Kubernetes would refuse",
        )?;
        require(
            !(self.read_only && self.is_in_charge()),
            "cannot be read-only with a finalizer, a role or reportsReady",
        )?;
        require(
            !is_watched_by_metadata(&self.group, &self.resource) && self.group != RBAC_GROUP,
            "is for a kind that plugins cannot reconcile",
        )
    }
}

impl Role {
    pub fn is_infrastructure(self) -> bool {
        self != Self::Plain
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::InfraCluster => "infra-cluster",
            Self::InfraMachine => "infra-machine",
            Self::Plain => "plain",
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::patch;

    fn controller_json(changes: &Value) -> Value {
        let mut controller = json!({
            "group": "a.io", "kind": "Thing", "resource": "things",
            "versions": ["v1"], "role": "infra-machine",
        });
        patch::apply(&mut controller, changes);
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
