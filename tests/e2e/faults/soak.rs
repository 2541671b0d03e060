//! The same rounds for twenty minutes, with an eye on what the host holds.

use std::time::{Duration, Instant};

use capwasm_testbed::Endpoint;

use super::{
    Disturbance, World,
    hosts::{self, Hosts},
};

const LENGTH: Duration = Duration::from_secs(20 * 60);

/// The title of each figure, its metric and its unit.
const FIGURES: [(&str, &str, f64); 3] = [
    ("MiB", "process_resident_memory_bytes", 1024.0 * 1024.0),
    ("tasks", "capwasm_tasks", 1.0),
    ("descriptors", "process_open_fds", 1.0),
];

/// How far the last third may lie above the first.
const TOLERANCE: f64 = 1.1;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes twenty minutes; `make soak` runs it"]
async fn memory_tasks_and_sockets_stay_flat() {
    let started = Instant::now();
    let mut w = World::start().await;
    let mut disturbances = Vec::from(Disturbance::ALL);
    while started.elapsed() < LENGTH / 5 {
        w.random.shuffle(&mut disturbances);
        for pair in disturbances.chunks(2) {
            w.round(pair).await;
        }
    }

    // Only a process that lives on can show a leak, so from here on it runs alone.
    disturbances.retain(|it| ![Disturbance::KilledLeader, Disturbance::FrozenLeader].contains(it));
    w.hosts.0.clear();
    let command = hosts::sole_host_command(&w.fleet.bed, &w.proxy);
    let host = command.env("RUST_LOG", "info").start().await;
    let id = host.id();
    let endpoint = host.endpoint("diagnostics").await;
    w.hosts = Hosts(vec![host]);
    let mut samples = Vec::new();
    while started.elapsed() < LENGTH {
        w.random.shuffle(&mut disturbances);
        for pair in disturbances.chunks(2) {
            w.round(pair).await;
            let sample = sample(&endpoint).await;
            println!("at {:.0?}: {sample:.0?}", started.elapsed());
            samples.push(sample);
        }
    }
    assert_eq!(w.hosts.0[0].id(), id, "the host was restarted");
    w.tear_down().await;

    // In its first rounds the host has yet to meet every disturbance and revision.
    let samples = &samples[disturbances.len() / 2..];
    let thirds = Vec::from_iter(samples.chunks(samples.len().div_ceil(3)));
    let mut grown = Vec::new();
    for (index, (title, ..)) in FIGURES.into_iter().enumerate() {
        let medians = thirds
            .iter()
            .map(|third| median(third.iter().map(|sample| sample[index])));
        let medians = Vec::from_iter(medians);
        println!("{title}, the median of each third: {medians:.0?}");
        grown.extend((medians[2] > medians[0] * TOLERANCE).then_some(title));
    }
    assert!(grown.is_empty(), "these grew: {grown:?}");
}

async fn sample(endpoint: &Endpoint) -> [f64; 3] {
    let metrics = endpoint.metrics().await;
    FIGURES.map(|(_, name, unit)| metrics.sum(name, &[]).expect(name) / unit)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
