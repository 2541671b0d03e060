//! `capwasm run`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, value_parser};

use super::concurrency::Concurrency;
use super::logging::Format;
use super::{CacheDir, dns_label};
use crate::kube::client::throttle::Rate;
use crate::kube::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::kube::{CacheLimits, Shard};
use crate::operator::{self, Address, Endpoints, Options, Timing};
use crate::util::{Period, Positive, Size};

#[derive(Args)]
#[command(after_help = "RUST_LOG sets the log level, as in RUST_LOG=capwasm=debug,plugin=debug.")]
// As in Go, the last of a repeated flag counts.
#[command(args_override_self = true)]
pub struct Run {
    /// The management cluster [default: KUBECONFIG, else the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Where the plugins' ConfigMaps are
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PLUGIN_NAMESPACE, value_parser = dns_label)]
    plugin_namespace: String,

    #[command(flatten)]
    cache_dir: CacheDir,

    /// Compile quickly, to slower code; for the host that `capwasm dev` starts
    #[arg(long, hide = true)]
    baseline_compiler: bool,

    /// Reconcile objects in this namespace only
    #[arg(long, value_name = "NAME", value_parser = optional_dns_label)]
    namespace: Option<String>,

    /// Reconcile only objects whose label cluster.x-k8s.io/watch-filter has this value
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,

    /// Act only while holding a Lease, so that several hosts can stand in for each other
    #[arg(long, value_name = "BOOL", default_value = "false", default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    leader_elect: bool,

    /// How long a standby waits for a leader that no longer renews
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    leader_elect_lease_duration: Positive<Period>,

    /// How long after its last renewal a leader goes on acting
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    leader_elect_renew_deadline: Positive<Period>,

    /// How often a leader renews, and a standby looks
    #[arg(long, value_name = "DURATION", default_value = "2s")]
    leader_elect_retry_period: Positive<Period>,

    /// Give every object a pass at least this often
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    sync_period: Positive<Period>,

    /// Run this many passes at once, and up to a quarter more for namespaces that have few running
    #[arg(long, value_name = "COUNT", default_value = "64", value_parser = value_parser!(u16).range(1..=1024))]
    slots: u16,

    /// Let running passes use this much memory together
    #[arg(long, value_name = "SIZE", default_value = "1Gi")]
    memory_budget: Positive<Size>,

    /// Cache this much of the management cluster's objects, and a quarter of it for one namespace
    #[arg(long, value_name = "SIZE", default_value = "1536Mi")]
    cache_size: Positive<Size>,

    /// Cache this much of all workload clusters' objects, and a quarter of it for one namespace
    #[arg(long, value_name = "SIZE", default_value = "2Gi")]
    workload_cache_size: Positive<Size>,

    /// Connect to at most this many workload clusters, and a quarter of that for one namespace
    #[arg(long, value_name = "COUNT", default_value = "4096", value_parser = value_parser!(u32).range(4..))]
    workload_connections: u32,

    #[command(flatten)]
    concurrency: Concurrency,

    /// Requests a second to the management cluster; a negative number for no limit
    #[arg(long, value_name = "RATE", default_value = "100", allow_negative_numbers = true, value_parser = rate)]
    kube_api_qps: f64,

    /// Requests that may go at once, beyond that rate
    #[arg(long, value_name = "COUNT", default_value = "200")]
    kube_api_burst: NonZeroU32,

    /// Serve /healthz and /readyz here; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":9440")]
    health_addr: Address,

    /// Serve /metrics here, over HTTPS and to those whom RBAC allows; 0 for nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    diagnostics_address: Address,

    /// Serve /metrics over plain HTTP, and to anybody
    #[arg(long, value_name = "BOOL", default_value = "false", default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    insecure_diagnostics: bool,

    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: Format,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let is_usable = |rate: &f64| !rate.is_nan() && !(0.0..0.001).contains(rate);
    let rate = text.parse().ok().filter(is_usable);
    rate.ok_or("use a number from 0.001 up, or a negative one for no limit")
}

/// Manifests pass an empty value to mean none.
fn optional_dns_label(text: &str) -> Result<String, &'static str> {
    if text.is_empty() {
        Ok(String::new())
    } else {
        dns_label(text)
    }
}

impl Run {
    pub async fn execute(self) -> anyhow::Result<()> {
        let format = self.logging_format;
        format.install();
        let result = self.operate().await;
        if let (Err(error), Format::Json) = (&result, format) {
            // The last line, which matters most, is JSON like the others.
            tracing::error!("{error:#}");
            std::process::exit(1);
        }
        result
    }

    async fn operate(self) -> anyhow::Result<()> {
        let timing = Timing::new(
            self.leader_elect_lease_duration.0.0,
            self.leader_elect_renew_deadline.0.0,
            self.leader_elect_retry_period.0.0,
        );
        operator::run(Options {
            kubeconfig: self.kubeconfig,
            plugin_namespace: self.plugin_namespace.into(),
            cache_dir: self.cache_dir.path()?,
            prefers_baseline: self.baseline_compiler,
            shard: Shard::new(self.namespace, self.watch_filter),
            election: self.leader_elect.then_some(timing).transpose()?,
            sync_period: self.sync_period.0.0,
            slots: self.slots,
            memory_budget: self.memory_budget.0,
            cache_limits: CacheLimits {
                management: self.cache_size.0,
                workloads: self.workload_cache_size.0,
                connections: self.workload_connections as usize,
            },
            concurrency: self.concurrency.0,
            rate: (self.kube_api_qps > 0.0).then(|| Rate {
                interval: Duration::from_secs_f64(self.kube_api_qps.recip()),
                burst: self.kube_api_burst,
            }),
            endpoints: Endpoints {
                health: self.health_addr,
                diagnostics: self.diagnostics_address,
                insecure_diagnostics: self.insecure_diagnostics,
            },
        })
        .await
    }
}
