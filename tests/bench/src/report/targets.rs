//! What capwasm aims at, as far as the results can tell.

use clap::ValueEnum;

use crate::{
    contender::{FLOOR, OURS, OURS_AT_DEFAULTS},
    results::Results,
    work::{CPU, MEMORY, PASSES, Work, life, pass, swap, waiters},
};

pub struct Target {
    pub measure: String,
    pub work: Work,
    pub value: f64,
    pub most: f64,
}

/// Our median, and that of the peer which did best at this figure.
pub fn against_peer(results: &Results, work: Work, title: &str) -> Option<(f64, f64)> {
    let mut peers = results.contenders(work);
    peers.retain(|name| ![OURS, OURS_AT_DEFAULTS, FLOOR].contains(name));
    let medians = peers
        .iter()
        .filter_map(|peer| median(results, work, peer, title));
    Some((
        median(results, work, OURS, title)?,
        medians.reduce(f64::min)?,
    ))
}

fn median(results: &Results, work: Work, contender: &str, title: &str) -> Option<f64> {
    Some(results.spread(work, contender, title)?.median)
}

pub fn all(results: &Results) -> Vec<Target> {
    let ours = |work, title: &str| median(results, work, OURS, title);
    let of_peer = |work, title: &str| against_peer(results, work, title).map(|(a, b)| a / b);
    let mut targets = Vec::new();
    let mut add = |measure: &str, most, value: &dyn Fn(Work) -> Option<f64>| {
        targets.extend(Work::value_variants().iter().filter_map(|&work| {
            let measure = measure.into();
            let value = value(work)?;
            Some(Target {
                measure,
                work,
                value,
                most,
            })
        }));
    };
    add("Time to all Ready, of the peer's", 0.5, &|work| {
        of_peer(work, life::TIME)
    });
    add("Time to all Ready, of the floor's", 1.3, &|work| {
        Some(ours(work, life::TIME)? / median(results, work, FLOOR, life::TIME)?)
    });
    add("Writes per machine, of the peer's", 0.6, &|work| {
        of_peer(work, life::WRITES).or_else(|| of_peer(work, waiters::WRITES))
    });
    add(life::SETTLED_WRITES, 0.0, &|work| {
        ours(work, life::SETTLED_WRITES)
    });
    add(
        "Host freed to machine bound, p99, of the peer's",
        0.02,
        &|work| of_peer(work, &format!("{}, p99", waiters::LATENCY)),
    );
    add("CPU time, of the peer's", 0.5, &|work| of_peer(work, CPU));
    add("Memory, of the four peers'", 1.0 / 3.0, &|work| {
        of_peer(work, MEMORY).filter(|_| work == Work::Together)
    });
    add("A settled pass in Wasm, of the native one", 2.0, &|work| {
        Some(ours(work, pass::WASM)? / ours(work, pass::NATIVE)?)
    });
    for (measure, titles) in [
        ("time", &[life::TIME, waiters::TIME][..]),
        ("memory", &[MEMORY]),
        ("passes", &[PASSES]),
    ] {
        add(
            &format!("Ten times the machines: {measure}"),
            12.0,
            &|work| {
                let (small, _) = Work::TENFOLD
                    .into_iter()
                    .find(|(_, large)| *large == work)?;
                titles
                    .iter()
                    .find_map(|title| Some(ours(work, title)? / ours(small, title)?))
            },
        );
    }
    add("Lists in a swap", 0.0, &|work| ours(work, swap::LISTS));
    add("Writes in a swap", 0.0, &|work| ours(work, swap::WRITES));
    targets
}
