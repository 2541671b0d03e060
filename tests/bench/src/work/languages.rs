//! What the example provider costs to load and to run, in each language.

use std::time::Instant;

use anyhow::Result;
use capwasm_testbed::{
    Host,
    example::{self, LANGUAGES, MACHINE, World},
    process,
};

use super::pass;
use crate::{Setup, contender, results::Figures, usage::Usage};

const MACHINES: usize = 50;

pub async fn run(setup: &Setup) -> Result<Figures> {
    let mut figures = Figures::default();
    for language in LANGUAGES {
        let mut add = |title, value| figures.add(format!("{language}: {title}"), value);
        let plugin = example::example(language);
        let bed = example::lease().await;
        add(
            "component, MB",
            plugin.component().await?.len() as f64 / 1e6,
        );
        let digest = bed.try_install(&plugin).await?;

        let cache = process::scratch("cache");
        let mut hosts = Vec::new();
        for title in ["cold load, s", "warm load, s"] {
            hosts.clear();
            let command = contender::host(&bed).arg("--sync-period=1s");
            let began = Instant::now();
            hosts.push(
                command
                    .arg("--cache-dir")
                    .arg(cache.path())
                    .try_start()
                    .await?,
            );
            wait_until_loaded(&hosts[0], &digest).await;
            add(title, began.elapsed().as_secs_f64());
            bed.wait_running(plugin.name(), &digest).await;
        }
        let host = hosts.remove(0);

        let world = World::around(bed, host).await;
        world.add_cluster(&world.bed.api).await;
        let names = Vec::from_iter((0..setup.scaled(MACHINES)).map(|index| format!("m{index}")));
        for name in &names {
            world.add_machine(name).await;
        }
        for name in &names {
            world.wait_ready(name).await;
        }
        add(
            "CPU time of a settled pass in a host, µs",
            pass::in_host(setup, &world.host).await?,
        );
        add(
            "that host's peak resident memory, MiB",
            Usage::of([world.host.id()])?.peak,
        );
        let recording = pass::record(&world.bed, MACHINE, &names[0]).await?;
        drop(world);
        add(
            "the plugin's part of that pass, µs",
            pass::in_wasm(&recording).await?,
        );
    }
    Ok(figures)
}

/// A revision has metrics from the moment that it serves.
async fn wait_until_loaded(host: &Host, digest: &str) {
    let short = &digest["sha256:".len()..][..12];
    let endpoint = host.endpoint("diagnostics").await;
    endpoint
        .wait_metrics("the plugin to load", |metrics| metrics.mentions(short))
        .await;
}
