//! `capwasm inspect`.

use clap::Args;
use serde_json::json;

use super::debug_output::Output;
use super::grant_warnings::warnings;
use super::plugin_file::PluginFile;
use crate::capi::{ControllerSpec, KindSpec};
use crate::kube::names::qualified;
use crate::plugin::load::OpenedPlugin;
use crate::sandbox::Grants;
use crate::sandbox::grants::Rule;

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    plugin: PluginFile,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

impl Inspect {
    pub async fn execute(self) -> anyhow::Result<()> {
        let plugin = self.plugin.open().await?;
        let mut document = json!(plugin.description);
        document["digest"] = json!(plugin.digest);
        document["size"] = plugin.component.len().into();
        self.output.print(&document, |_| summary(&plugin))
    }
}

fn summary(plugin: &OpenedPlugin) -> String {
    let description = &plugin.description;
    let name = &description.name;
    let version = &description.version;
    let kibibytes = plugin.component.len().div_ceil(1024);
    let mut text = format!("{name} {version}\n{}, {kibibytes} KiB\n", plugin.digest);
    let kind = |it: &KindSpec| format!("{} {}", qualified(&it.kind, &it.group), it.version);
    let controllers = description.controllers.iter().map(controller).collect();
    let rivals = description.rivals.iter().map(ToString::to_string).collect();
    for (title, lines) in [
        ("Controllers", controllers),
        ("Kinds", description.kinds.iter().map(kind).collect()),
        ("Needs", grants(&description.required_grants())),
        ("Would also like", grants(&description.optional_permissions)),
        ("Stays idle beside the holder of the Lease", rivals),
        ("Warnings", warnings(&description.wanted_grants())),
    ] {
        if !lines.is_empty() {
            text += &format!("\n{title}\n  {}\n", lines.join("\n  "));
        }
    }
    text
}

fn controller(spec: &ControllerSpec) -> String {
    let versions = spec.versions.join(" or ");
    let line = format!("{} {versions}, {}", spec.name(), spec.role.as_str());
    match &spec.finalizer {
        Some(finalizer) => format!("{line}\n    finalizer {finalizer}"),
        None => line,
    }
}

fn grants(grants: &Grants) -> Vec<String> {
    let mut lines = Vec::from_iter(grants.management.iter().map(rule));
    for granted in &grants.workload {
        lines.push(rule(granted) + " in the workload cluster");
    }
    lines.extend(grants.bootstrap_data.then(|| "bootstrap data".into()));
    for user in &grants.readers {
        lines.push(format!("the reader {user}"));
    }
    for user in &grants.cluster_readers {
        lines.push(format!("the reader {user} of cluster-scoped subjects"));
    }
    for origin in &grants.http {
        lines.push(format!("HTTP to {origin}"));
    }
    for origin in &grants.insecure_tls {
        lines.push(format!("unverified TLS to {origin}"));
    }
    lines
}

fn rule(rule: &Rule) -> String {
    let verbs: Vec<_> = rule.verbs.iter().map(|verb| verb.as_str()).collect();
    let mut text = format!("{} on {}", verbs.join(", "), rule.resources.join(", "));
    if rule.api_groups != [""] {
        text += &format!(" of {}", rule.api_groups.join(" and "));
    }
    for (label, names) in [
        ("named", &rule.resource_names),
        ("in namespace", &rule.namespaces),
    ] {
        if let Some(names) = names {
            text += &format!(" {label} {}", names.join(" or "));
        }
    }
    text
}
