//! `capwasm diff`.

use std::path::Path;

use anyhow::{Context, bail};
use clap::Args;
use serde::Serialize;

use super::cluster_access::ClusterAccess;
use super::dns_label;
use super::findings::{Finding, Output, change, counted};
use super::plugin_file::{Loading, read_component};
use crate::debug::dry_run::request_pattern::RequestPattern;
use crate::debug::dry_run::run::{DryRunResult, dry_run};
use crate::debug::explain::explanation::{Conclusion, Note, State};
use crate::kube::cache::Planned;
use crate::kube::client::api::Api;
use crate::kube::error::Code;
use crate::kube::fence::Fence;
use crate::kube::names::{DEFAULT_PLUGIN_NAMESPACE, is_dns_label};
use crate::kube::shard::Shard;
use crate::kube::side::Side;
use crate::plugin::candidate::Candidate;
use crate::plugin::loader::Loader;
use crate::reconcile::shared::Shared;
use crate::sandbox::grants::origin::OriginPattern;
use crate::util::json_diff::Change;
use crate::util::redact::Redactor;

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

#[derive(Serialize)]
struct Report {
    plugin: String,
    revision: String,
    /// How many were looked at.
    total: usize,
    /// Those with a write, a stop, a refused call or a failure, and those that the plugin did not see.
    objects: Vec<Object>,
}

#[derive(Serialize)]
struct Object {
    kind: String,
    object: String,
    writes: Vec<Write>,
    /// The HTTP requests that were sent, and the calls that failed.
    calls: Vec<Note>,
    /// After a stop, the changes to the object that were not yet saved.
    staged: Vec<Change>,
    /// The HTTP request that would come next.
    unsent: Option<String>,
    /// Why it could not go on.
    stop: Option<String>,
    /// None after a stop.
    result: Option<Conclusion>,
}

#[derive(Serialize)]
struct Write {
    verb: &'static str,
    kind: String,
    object: String,
    cluster: Side,
    changes: Vec<Change>,
}

impl Diff {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let loader = Loader::standalone(self.loading.cache_dir.compiler()?);
        let file = Path::new(&self.plugin);
        let candidate = match (file.is_file() || !is_dns_label(&self.plugin), self.name) {
            (true, None) => (self.loading.open(file).await?).into_candidate(self.allow_http),
            // It may not describe itself without that plugin's settings.
            (true, Some(name)) => Candidate {
                component: Some(read_component(file)?),
                is_installed: true,
                ..Candidate::new(name, self.loading.settings, self.allow_http)
            },
            (false, None) => Candidate::new(self.plugin, self.loading.settings, self.allow_http),
            (false, Some(_)) => bail!(
                "--name goes with a file, and there is no file {}",
                self.plugin
            ),
        };

        // No write can leave this client, whatever else goes wrong.
        let api = Api::management(self.cluster.config().await?, Fence::closed())?;
        let shard = Shard::new(self.shard_namespace, self.watch_filter);
        let shared = Shared {
            sendable: Some(self.send.into()),
            ..Shared::standalone(api, shard, self.plugin_namespace.into())
        };

        let mut report = Report {
            plugin: candidate.name.clone(),
            revision: String::new(),
            total: 0,
            objects: Vec::new(),
        };
        for assignment in candidate.load(&shared, &loader).await? {
            let kind = &assignment.binding.spec.kind;
            let passes = dry_run(&shared, &assignment, self.namespace.as_deref()).await;
            let passes = passes.with_context(|| format!("cannot list {kind}"))?;
            report.revision = assignment.revision.digest.short().into();
            report.total += passes.len();
            let objects = passes.into_iter().map(|pass| Object::new(kind, pass));
            (report.objects).extend(objects.filter(|it| it.finding() != Finding::Nothing));
        }
        self.output.print(&report, text)?;
        Ok(report
            .objects
            .iter()
            .map(Object::finding)
            .max()
            .unwrap_or_default())
    }
}

impl Object {
    fn new(
        kind: &str,
        DryRunResult {
            key,
            dry_run,
            trace,
        }: DryRunResult,
    ) -> Self {
        let for_reply = trace
            .unsent
            .as_ref()
            .map(|_| "what follows depends on the reply".into());
        let (stop, mut calls) = (dry_run.stop.or(for_reply), trace.calls);
        // The rest are the writes, and the call that it stopped at.
        calls.retain(|note| !["ok", Code::LimitExceeded.as_str()].contains(&&*note.result));
        let writes = dry_run.writes.into_iter();
        Self {
            kind: kind.into(),
            object: key.to_string(),
            writes: writes
                .map(|write| Write::new(write, &trace.secrets))
                .collect(),
            calls,
            staged: (trace.staged.into_iter())
                .map(|change| change.cleaned(&trace.secrets, false))
                .collect(),
            unsent: trace.unsent,
            result: stop.is_none().then_some(trace.result),
            stop,
        }
    }

    fn finding(&self) -> Finding {
        let codes = [
            Code::NotGranted,
            Code::Protected,
            Code::MissingRbac,
            Code::NotSent,
        ]
        .map(Code::as_str);
        let is_refused = |note: &Note| codes.contains(&&*note.result);
        match &self.result {
            _ if !self.writes.is_empty() => Finding::Something,
            _ if self.has_failed() => Finding::Something,
            Some(_) if !self.is_unseen() && !self.calls.iter().any(is_refused) => Finding::Nothing,
            _ => Finding::Incomplete,
        }
    }

    fn has_failed(&self) -> bool {
        (self.result.as_ref()).is_some_and(|it| it.state == State::Failed)
    }

    /// Whether it is the plugin's, and the plugin did not run.
    fn is_unseen(&self) -> bool {
        (self.result.as_ref())
            .is_some_and(|it| it.state == State::Held || it.reason == "NotGranted")
    }
}

impl Write {
    fn new(planned: Planned, redactor: &Redactor) -> Self {
        const GIVEN: [&str; 6] = [
            "apiVersion",
            "kind",
            "metadata.name",
            "metadata.namespace",
            "metadata.resourceVersion",
            "metadata.uid",
        ];
        let is_secret = |change: &Change| {
            planned.resource.is_secrets() && !change.path.starts_with("metadata.")
        };
        let changes = match (planned.verb, planned.after.is_null()) {
            ("delete", _) => Vec::new(),
            // The last finalizer has gone, and the object with it.
            (_, true) => {
                let finalizers = serde_json::json!({"metadata": {"finalizers": planned.before["metadata"]["finalizers"]}});
                Change::all(&finalizers, &planned.after)
            }
            _ => Change::all(&planned.before, &planned.after),
        };
        let changes = changes
            .into_iter()
            .filter(|change| !GIVEN.contains(&&*change.path));
        let cleaned = changes.map(|change| {
            let is_secret = is_secret(&change);
            change.cleaned(redactor, is_secret)
        });
        Self {
            changes: cleaned.collect(),
            verb: planned.verb,
            kind: planned.resource.kind.clone(),
            object: planned.key.to_string(),
            cluster: planned.side,
        }
    }
}

fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for object in &report.objects {
        lines.push(format!("{} {}", object.kind, object.object));
        lines.extend(object.calls.iter().map(|note| format!("  called {note}")));
        for write in &object.writes {
            let place = match write.cluster {
                Side::Management => "",
                Side::Workload => " in the workload cluster",
            };
            lines.push(format!(
                "  would {} {} {}{place}",
                write.verb, write.kind, write.object
            ));
            lines.extend(write.changes.iter().map(|it| format!("    {}", change(it))));
        }
        if !object.staged.is_empty() {
            lines.push("  has staged".into());
            lines.extend(object.staged.iter().map(|it| format!("    {}", change(it))));
        }
        lines.extend(
            object
                .unsent
                .iter()
                .map(|request| format!("  would send {request}")),
        );
        lines.extend(object.stop.iter().map(|why| format!("  stopped: {why}")));
        lines.extend(object.result.iter().map(|result| format!("  {result}")));
        lines.push(String::new());
    }
    let count = |test: fn(&Object) -> bool| report.objects.iter().filter(|it| test(it)).count();
    let failed = count(Object::has_failed);
    lines.push(format!(
        "With {} ({}), of {}: {} would write, {} stopped, {failed} failed, {} held back. Nothing was written.\n",
        report.plugin,
        report.revision,
        counted(report.total, "object", "objects"),
        count(|it| !it.writes.is_empty()),
        count(|it| it.stop.is_some()),
        count(|it| it.is_unseen() && !it.has_failed()),
    ));
    if count(|it| it.unsent.is_some()) > 0 {
        lines.push("To go past requests that change nothing, allow them with --send.\n".into());
    }
    lines.join("\n")
}
