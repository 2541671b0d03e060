//! Fits the pool of instances into the address space that the process has.
//!
//! The default pool needs about 700 GiB, and many arm64 kernels give a process 512.

use std::sync::Arc;

use anyhow::Context;

use super::Options;
use crate::plugin::compile::compiler::{Baseline, Compiler, MAX_CONCURRENT_DESCRIBES};
use crate::reconcile::Capacity;
use crate::sandbox::Engine;

/// Returns a compiler whose engine has a pool for `--slots`, or for as many as there is room for.
pub fn reserve(options: &Options) -> anyhow::Result<(Compiler, Arc<Capacity>)> {
    let pools = if options.prefers_baseline { 2 } else { 1 };
    let fitting = (1..=options.slots).rev().find_map(|slots| {
        let capacity = Capacity::of_host(slots.into(), options.memory_budget);
        let instances = u32::try_from(capacity.most_passes() + MAX_CONCURRENT_DESCRIBES).ok()?;
        Engine::has_room_for(instances * pools).then_some((slots, instances, capacity))
    });
    let (slots, instances, capacity) =
        fitting.context("the host needs 64 GiB of address space; see `ulimit -v`")?;
    if slots < options.slots {
        tracing::warn!("the address space has room for only {slots} of the --slots");
    }
    let mut compiler = Compiler::new(Engine::pooled(instances)?, &options.cache_dir);
    if options.prefers_baseline {
        compiler = compiler.with_baseline(Baseline::Preferred)?;
    }
    Ok((compiler, capacity))
}
