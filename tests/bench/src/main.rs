//! The benchmark. `tests/bench/README.md` has its method, and
//! `docs/reference/performance.md` its figures.

mod contender;
mod floor;
mod report;
mod results;
mod stage;
mod timeline;
mod usage;
mod work;

use std::{fs, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use capwasm_testbed::{Flavour, Origin, Shape, tools};
use clap::{Parser, ValueEnum};

use crate::{contender::Contender, results::Results, work::Work};

/// Runs the same work on capwasm, on other controllers and on a bare client, and prints
/// the figures as Markdown.
#[derive(Parser)]
struct Options {
    /// [default: all]
    #[arg(value_name = "WORK")]
    works: Vec<Work>,

    /// Only these, of capwasm, capwasm-defaults, floor and the peers' labels
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,

    /// Another controller for a provider (metal, byoh, cloudstack or proxmox). Those with
    /// one label run together. sh runs the command, with KUBECONFIG, PROXMOX_URL,
    /// PROXMOX_TOKEN and PROXMOX_SECRET set, and with a certificate in
    /// $TMPDIR/k8s-webhook-server/serving-certs
    #[arg(long, num_args = 3, value_names = ["LABEL", "PROVIDER", "COMMAND"])]
    peer: Vec<String>,

    #[arg(long, value_name = "COUNT", default_value = "3")]
    repeats: usize,

    #[command(flatten)]
    setup: Setup,

    /// Where results.jsonl and chart.svg go [default: bench, in cargo's target folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Keep the results that are there, and run only the repeats that they lack
    #[arg(long)]
    resume: bool,
}

/// What is the same for every contender.
#[derive(clap::Args)]
struct Setup {
    /// Of the usual number of machines, for a quick look
    #[arg(long, value_name = "NUMBER", default_value = "100")]
    percent: usize,

    /// How long a settled system is watched
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    settled: Duration,

    /// Give up on a contender that gets no machine further for this long
    #[arg(long, value_name = "DURATION", default_value = "6m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Setup {
    fn scaled(&self, count: usize) -> usize {
        (count * self.percent).div_ceil(100)
    }

    /// Upstream's CRDs where they are at hand, in the version that all four peers know.
    fn flavour(&self) -> Flavour {
        let origin = match capwasm_testbed::upstream("") {
            Ok(_) => Origin::Upstream,
            Err(_) => Origin::Ours,
        };
        Flavour::new(origin, Shape::V1Beta1).on_real_server()
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = run(Options::parse()).await;
    capwasm_testbed::shut_down();
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(options: Options) -> Result<()> {
    let contenders = Contender::all(&options.peer, &options.only)?;
    ensure!(
        options.peer.is_empty() || options.setup.flavour().origin == Origin::Upstream,
        "peers need their own CRDs; see UPSTREAM in tests/README.md"
    );
    let out = options.out.map_or_else(|| tools::in_target("bench"), Ok)?;
    fs::create_dir_all(&out).with_context(|| format!("making {}", out.display()))?;
    let mut results = Results::open(&out.join("results.jsonl"), options.resume)?;
    let works = match &*options.works {
        [] => Work::value_variants(),
        some => some,
    };
    let mut failures = 0;
    for &work in works {
        // In turns, so that a machine which slows down does so for everybody.
        for repeat in 1..=options.repeats {
            for contender in contenders.iter().filter(|&it| work.suits(it)) {
                if results.count(work, contender.name()) >= repeat {
                    continue;
                }
                eprintln!("· {work} on {}, repeat {repeat}", contender.name());
                let figures = work.run(&options.setup, contender).await;
                match &figures {
                    Ok(figures) => eprintln!("  {figures}"),
                    Err(error) => eprintln!("  failed: {error:#}"),
                }
                failures += usize::from(figures.is_err());
                results.add(work, contender.name(), figures)?;
            }
        }
    }
    print!("{}", report::markdown(&results));
    fs::write(out.join("chart.svg"), report::chart(&results))?;
    ensure!(failures == 0, "{failures} of the runs failed");
    Ok(())
}
