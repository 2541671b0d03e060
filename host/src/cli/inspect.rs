//! `capwasm inspect`.

use clap::Args;
use serde_json::json;

use super::findings::Output;
use super::grant_warnings::warnings;
use super::plugin_file::{Opened, PluginFile};
use crate::capi::controller_spec::ControllerSpec;
use crate::kube::names::qualified;
use crate::kube::side::Side;
use crate::sandbox::grants::{Grants, Rule};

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

fn summary(plugin: &Opened) -> String {
    let description = &plugin.description;
    let (name, version) = (&description.name, &description.version);
    let kibibytes = plugin.component.len().div_ceil(1024);
    let mut text = format!("{name} {version}\n{}, {kibibytes} KiB\n", plugin.digest);
    let kinds = (description.kinds.iter())
        .map(|kind| format!("{} {}", qualified(&kind.kind, &kind.group), kind.version));
    for (title, lines) in [
        (
            "Controllers",
            description.controllers.iter().map(controller).collect(),
        ),
        ("Kinds", kinds.collect()),
        ("Needs", grants(&description.required_grants())),
        ("Would also like", grants(&description.optional_permissions)),
        (
            "Stays idle beside the holder of the Lease",
            description.rivals.iter().map(ToString::to_string).collect(),
        ),
        ("Warnings", warnings(&description.wanted_grants())),
    ] {
        if !lines.is_empty() {
            text += &format!("\n{title}\n  {}\n", lines.join("\n  "));
        }
    }
    text
}

fn controller(spec: &ControllerSpec) -> String {
    let finalizer = spec
        .finalizer
        .as_ref()
        .map(|name| format!("\n    finalizer {name}"));
    let (name, versions, role) = (spec.name(), spec.versions.join(" or "), spec.role.as_str());
    format!("{name} {versions}, {role}{}", finalizer.unwrap_or_default())
}

fn grants(grants: &Grants) -> Vec<String> {
    let rules =
        |side, suffix: &'static str| grants.rules(side).iter().map(move |r| rule(r) + suffix);
    rules(Side::Management, "")
        .chain(rules(Side::Workload, " in the workload cluster"))
        .chain(grants.bootstrap_data.then(|| "bootstrap data".into()))
        .chain(
            grants
                .readers
                .iter()
                .map(|user| format!("the reader {user}")),
        )
        .chain(
            grants
                .cluster_readers
                .iter()
                .map(|user| format!("the reader {user} of cluster-scoped subjects")),
        )
        .chain(grants.http.iter().map(|origin| format!("HTTP to {origin}")))
        .chain(
            grants
                .insecure_tls
                .iter()
                .map(|origin| format!("unverified TLS to {origin}")),
        )
        .collect()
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
