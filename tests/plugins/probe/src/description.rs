//! Builds the plugin's description from its settings.

use std::collections::BTreeMap;

use capwasm_sdk::kube::Kind;
use capwasm_sdk::plugin::{ControllerSpec, Gate, Permissions, Role, Rule, Verb};
use capwasm_sdk::{Error, Plugin, Result};
use serde::Deserialize;

use crate::kinds;
use crate::script::Scripted;

/// Any key is accepted, so that the step `settings` can report it.
pub type Settings = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Description {
    controllers: Vec<Controller>,
    needs: WantedGrants,
    optional: WantedGrants,
    cedes: Vec<String>,
    rivals: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Controller {
    kind: String,
    role: Option<String>,
    finalizer: Option<String>,
    gates: Option<Vec<String>>,
    concurrency: Option<u32>,
    while_paused: bool,
    conditions: Vec<String>,
    reports_ready: Option<bool>,
}

/// The permissions to ask for, written like `grants`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct WantedGrants {
    management: Vec<WantedRule>,
    workload: Vec<WantedRule>,
    bootstrap_data: bool,
    readers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WantedRule {
    api_groups: [String; 1],
    resources: Vec<String>,
    verbs: Vec<String>,
}

pub fn plugin(settings: Settings) -> Result<Plugin> {
    let text = settings.get("description").map(String::as_str);
    let description: Description =
        serde_json::from_str(text.unwrap_or(r#"{"controllers": [{"kind": "Probe"}]}"#))?;
    let mut plugin = Plugin::new("probe", settings.get("version").map_or("1", String::as_str))
        .permissions(description.needs.permissions()?)
        .optional_permissions(description.optional.permissions()?);
    for controller in description.controllers {
        plugin = plugin.controller(controller.spec()?);
    }
    let plugin = description
        .cedes
        .into_iter()
        .fold(plugin, Plugin::cede_finalizer);
    let plugin = description.rivals.into_iter().fold(plugin, Plugin::rival);
    Ok(kinds::crds().into_iter().fold(plugin, Plugin::crd))
}

impl Controller {
    fn spec(self) -> Result<ControllerSpec> {
        let kind = Kind::from_api_version(&format!("{}/v1", kinds::GROUP), &self.kind);
        let role = match self.role.as_deref() {
            None => Role::Plain,
            Some("infra-cluster") => Role::InfraCluster,
            Some("infra-machine") => Role::InfraMachine,
            Some(other) => return Err(unknown("role", other)),
        };
        let mut spec = ControllerSpec::for_kind::<Scripted>(kind)
            .role(role)
            .conditions(&as_strs(&self.conditions))
            .reports_ready(self.reports_ready.unwrap_or(true));
        if let Some(name) = self.finalizer {
            spec = spec.finalizer(name);
        }
        if let Some(gates) = self.gates {
            let gates = gates.iter().map(|gate| match gate.as_str() {
                "cluster" => Ok(Gate::Cluster),
                "cluster-infrastructure" => Ok(Gate::ClusterInfrastructure),
                "bootstrap-data" => Ok(Gate::BootstrapData),
                other => Err(unknown("gate", other)),
            });
            spec = spec.gates(&gates.collect::<Result<Vec<_>>>()?);
        }
        if let Some(passes) = self.concurrency {
            spec = spec.concurrency(passes);
        }
        if self.while_paused {
            spec = spec.while_paused();
        }
        Ok(spec)
    }
}

impl WantedGrants {
    fn permissions(self) -> Result<Permissions> {
        let mut permissions = Permissions::new();
        for wanted in self.management {
            permissions = permissions.management(wanted.rule()?);
        }
        for wanted in self.workload {
            permissions = permissions.workload(wanted.rule()?);
        }
        if self.bootstrap_data {
            permissions = permissions.bootstrap_data();
        }
        Ok(self
            .readers
            .into_iter()
            .fold(permissions, Permissions::readers))
    }
}

impl WantedRule {
    fn rule(self) -> Result<Rule> {
        let verbs = self.verbs.iter().map(|verb| match verb.as_str() {
            "get" => Ok(Verb::Get),
            "list" => Ok(Verb::List),
            "create" => Ok(Verb::Create),
            "patch" => Ok(Verb::Patch),
            "delete" => Ok(Verb::Delete),
            other => Err(unknown("verb", other)),
        });
        let verbs = verbs.collect::<Result<Vec<_>>>()?;
        let [group] = &self.api_groups;
        Ok(Rule::new(group, &as_strs(&self.resources), &verbs))
    }
}

pub fn as_strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

pub fn unknown(what: &str, name: &str) -> Error {
    Error::no_retry("InvalidScript", format!("there is no {what} {name}"))
}
