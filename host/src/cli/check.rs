//! The flags and the text report of `capwasm check`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::debug_output::{Finding, Output, counted};
use super::plugin_file::PluginFile;
use crate::author::check::{self, Options, Plugin, Report, describe_leftovers};
use crate::capi::crd;
use crate::plugin::load::Loader;
use crate::sandbox::OriginPattern;
use crate::util::{Period, Positive};

#[derive(Args)]
#[command(
    after_help = "It needs etcd and kube-apiserver, in KUBEBUILDER_ASSETS or on the PATH, and really \
                        calls the backend. It exits with 3 if the plugin fails, and with 0 if not."
)]
pub struct Check {
    #[command(flatten)]
    plugin: PluginFile,

    /// A Cluster, its Machines, and all that they need; may be repeated
    #[arg(long, value_name = "FILE", required = true)]
    manifests: Vec<PathBuf>,

    /// A shell command that prints a line for each thing in the backend
    #[arg(long, value_name = "COMMAND")]
    inventory: Option<String>,

    /// Grant HTTP requests to an origin; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,

    /// How long each stage may take to settle
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Positive<Period>,

    /// Try only so many of the interruption points [default: all]
    #[arg(long, value_name = "COUNT")]
    sample: Option<NonZeroUsize>,

    /// Picks those points
    #[arg(long, value_name = "NUMBER", default_value = "0", requires = "sample")]
    seed: u64,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

impl Check {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let options = Options {
            manifests: self.manifests,
            inventory: self.inventory,
            timeout: self.timeout.0.0,
            sample: self.sample,
            seed: self.seed,
        };
        let load_plugin = async {
            let loader = Loader::standalone(self.plugin.loading.cache_dir.compiler()?);
            let plugin = self.plugin.open().await?;
            let kinds = plugin.description.kinds.iter();
            Ok(Plugin {
                crds: kinds.flat_map(crd::definitions).collect(),
                standalone: plugin.into_standalone(self.allow_http),
                loader,
            })
        };
        let report = check::run(options, load_plugin).await?;
        self.output.print(&report, text)?;
        Ok(match report.failure {
            None => Finding::Nothing,
            Some(_) => Finding::Something,
        })
    }
}

fn text(report: &Report) -> String {
    let missed = report.missed.iter();
    let mut lines = Vec::from_iter(missed.map(|point| format!("Not reached: {point}")));
    match &report.failure {
        None => {
            lines.push(format!(
                "Passed: it creates, pauses, moves and deletes, and survives a crash at {} of {}.",
                report.survived,
                counted(report.points, "point", "points"),
            ));
            lines.push("It also does no harm when:".into());
            let accidents = report.accidents.iter();
            lines.extend(accidents.map(|stage| format!("  {}", stage.activity())));
        }
        Some(failure) => {
            lines.push(match &report.interruption {
                Some(point) => format!("Failed with a crash {point}."),
                None => "Failed without any crash.".into(),
            });
            lines.push(format!("When {}, {failure}:", failure.stage.activity()));
            lines.extend(failure.details.iter().map(|line| format!("  {line}")));
            lines.extend(failure.advice.map(String::from));
            let left = report.left.as_ref();
            lines.extend(describe_leftovers(left, report.has_inventory));
        }
    }
    if !report.has_inventory {
        lines.push("Without --inventory, duplicates and leaks in the backend go unseen.".into());
    }
    lines.join("\n") + "\n"
}
