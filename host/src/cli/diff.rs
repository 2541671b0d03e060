//! `capwasm diff`.

use std::path::Path;

use anyhow::bail;
use clap::Args;

use super::cluster_access::ClusterAccess;
use super::debug_output::{Finding, Output, change, counted};
use super::dns_label;
use super::plugin_file::Loading;
use crate::debug::dry_run::report::{ObjectReport, Report};
use crate::debug::dry_run::request_pattern::RequestPattern;
use crate::debug::dry_run::run::DryRun;
use crate::kube::names::{DEFAULT_PLUGIN_NAMESPACE, is_dns_label};
use crate::kube::{Api, Fence, Shard, Side};
use crate::plugin::compile::component;
use crate::plugin::load::{Loader, StandalonePlugin};
use crate::reconcile::process_state::Shared;
use crate::sandbox::OriginPattern;

#[derive(Args)]
#[command(
    after_help = "It exits with 3 if anything would be written or a pass fails, \
                        else with 4 if a pass had to stop or could not begin, and else with 0."
)]
pub struct Diff {
    /// A plugin's file, or the name of an installed plugin for the revision that runs
    #[arg(value_name = "PLUGIN")]
    plugin: String,

    /// Send the HTTP requests that match, as in 'GET https://example.com/api/*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    send: Vec<RequestPattern>,

    /// Take settings and grants from the installed plugin of this name [default: the file's own]
    #[arg(long, value_parser = dns_label)]
    name: Option<String>,

    /// Grant an origin beyond the installed plugin's, which does not yet send anything there
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,

    #[command(flatten)]
    loading: Loading,

    /// Look at objects in this namespace only
    #[arg(short, long, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,

    /// Do as the hosts with this --namespace would
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    shard_namespace: Option<String>,

    /// Do as the hosts with this --watch-filter would
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,

    /// Where the plugins' ConfigMaps are
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PLUGIN_NAMESPACE, value_parser = dns_label)]
    plugin_namespace: String,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

impl Diff {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let loader = Loader::standalone(self.loading.cache_dir.compiler()?);
        let file = Path::new(&self.plugin);
        let standalone = match (file.is_file() || !is_dns_label(&self.plugin), self.name) {
            (true, None) => {
                let opened = self.loading.open(file).await?;
                opened.into_standalone(self.allow_http)
            }
            // The file is not opened here, since it may need that plugin's settings to describe itself.
            (true, Some(name)) => StandalonePlugin {
                component: Some(component::read(file)?),
                is_installed: true,
                ..StandalonePlugin::new(name, self.loading.settings, self.allow_http)
            },
            (false, None) => {
                StandalonePlugin::new(self.plugin, self.loading.settings, self.allow_http)
            }
            (false, Some(_)) => bail!(
                "--name goes with a file, and there is no file {}",
                self.plugin
            ),
        };

        // No write can leave this client, whatever else goes wrong.
        let api = Api::management(self.cluster.config().await?, Fence::closed())?;
        let shard = Shard::new(self.shard_namespace, self.watch_filter);
        let shared = Shared::standalone(api, shard, self.plugin_namespace.into());
        let plugin = standalone.name.clone();
        let configs = standalone.load(&shared, &loader).await?;
        let dry_run = DryRun {
            shared: &shared,
            allowed: self.send.into(),
            namespace: self.namespace.as_deref(),
        };
        let report = dry_run.run(plugin, &configs).await?;
        self.output.print(&report, text)?;
        Ok(report.finding())
    }
}

fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for object in &report.objects {
        lines.push(format!("{} {}", object.kind, object.object));
        lines.extend(object.calls.iter().map(|call| format!("  called {call}")));
        for write in &object.writes {
            let place = match write.cluster {
                Side::Management => "",
                Side::Workload => " in the workload cluster",
            };
            let target = format!("{} {}{place}", write.kind, write.object);
            lines.push(format!("  would {} {target}", write.verb));
            lines.extend(write.changes.iter().map(change));
        }
        if !object.staged.is_empty() {
            lines.push("  has staged".into());
            lines.extend(object.staged.iter().map(change));
        }
        lines.extend(object.unsent.iter().map(|it| format!("  would send {it}")));
        lines.extend(object.stop.iter().map(|why| format!("  stopped: {why}")));
        lines.extend(object.result.iter().map(|result| format!("  {result}")));
        lines.push(String::new());
    }
    let count =
        |test: fn(&ObjectReport) -> bool| report.objects.iter().filter(|it| test(it)).count();
    let failed = count(ObjectReport::has_failed);
    lines.push(format!(
        "With {} ({}), of {}: {} would write, {} stopped, {failed} failed, {} held back. Nothing was written.\n",
        report.plugin,
        report.revision,
        counted(report.total, "object", "objects"),
        count(|it| !it.writes.is_empty()),
        count(|it| it.stop.is_some()),
        count(|it| it.is_held_back() && !it.has_failed()),
    ));
    if count(|it| it.unsent.is_some()) > 0 {
        lines.push("To go past requests that change nothing, allow them with --send.\n".into());
    }
    lines.join("\n")
}
