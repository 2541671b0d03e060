//! The real control planes. Tests use them one after another, because a start costs seconds.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Purpose, baseline::Baseline, control_plane::ControlPlane};
use crate::{Api, eventually, kinds, process};

/// After this long, idling has cost about half the CPU time of a new start.
const MAX_IDLE_TIME: Duration = Duration::from_secs(180);

/// The idle control planes with the time at which each was returned, the oldest first.
static IDLE: Mutex<Vec<(Instant, Pooled)>> = Mutex::new(Vec::new());

pub(super) struct Pooled {
    pub plane: ControlPlane,
    purpose: Purpose,
    baseline: Baseline,
}

/// Returns a control plane that has nothing but what `purpose` asks for. It starts a new one only
/// if no idle one can be cleaned and given the right CRDs.
pub(super) async fn take(purpose: Purpose) -> Result<Pooled> {
    while let Some(pooled) = take_idle(&purpose) {
        match pooled.reuse(&purpose).await {
            Ok(pooled) => return Ok(pooled),
            Err(error) => eprintln!("replacing a used control plane: {error:#}"),
        }
    }
    let plane = ControlPlane::start().await?;
    purpose.install(&plane.api()?).await?;
    Pooled::finish_setup(plane, purpose).await
}

impl Pooled {
    async fn reuse(self, purpose: &Purpose) -> Result<Self> {
        let api = self.plane.api()?;
        self.baseline.restore(&api).await?;
        if self.purpose == *purpose {
            return Ok(self);
        }
        replace_crds(&api, self.purpose.crds(), purpose.crds()).await?;
        Self::finish_setup(self.plane, purpose.clone()).await
    }

    /// Starts a new controller manager, whose garbage collector then knows all the CRDs.
    async fn finish_setup(plane: ControlPlane, purpose: Purpose) -> Result<Self> {
        let api = plane.api()?;
        wait_for_crds(&api).await;
        if purpose != Purpose::Workload {
            plane.start_controller_manager()?;
        }
        Ok(Self {
            baseline: Baseline::take(&api).await?,
            plane,
            purpose,
        })
    }
}

pub(super) fn give_back(pooled: Pooled) {
    if pooled.purpose == Purpose::Bare || pooled.plane.must_be_discarded.load(Ordering::Relaxed) {
        return;
    }
    let mut idle = IDLE.lock();
    idle.retain(|(since, _)| since.elapsed() < MAX_IDLE_TIME);
    idle.push((Instant::now(), pooled));
}

/// Stops every process and removes every file of the test bed, which cannot be used afterwards.
/// The same happens by itself just after this process ends, however it ends.
pub fn shut_down() {
    IDLE.lock().clear();
    process::end_all();
}

/// Takes the idle control plane of the same role whose CRDs need the fewest changes.
fn take_idle(purpose: &Purpose) -> Option<Pooled> {
    let changes = |other: &Purpose| {
        missing_from(other.crds(), purpose.crds()).count()
            + missing_from(purpose.crds(), other.crds()).count()
    };
    let mut idle = IDLE.lock();
    let purposes = idle.iter().map(|(_, pooled)| &pooled.purpose).enumerate();
    let (position, _) = purposes
        .rev()
        .filter(|(_, other)| std::mem::discriminant(*other) == std::mem::discriminant(purpose))
        .min_by_key(|(_, other)| changes(other))?;
    Some(idle.remove(position).1)
}

fn missing_from<'a>(
    set: &'a [Arc<Value>],
    wanted: &'a [Arc<Value>],
) -> impl Iterator<Item = &'a Arc<Value>> {
    wanted.iter().filter(|crd| !set.contains(crd))
}

async fn replace_crds(api: &Api, old: &[Arc<Value>], new: &[Arc<Value>]) -> Result<()> {
    let unwanted = missing_from(new, old).filter_map(|crd| crd["metadata"]["name"].as_str());
    let unwanted = Vec::from_iter(unwanted);
    for name in &unwanted {
        api.delete(kinds::CRD, name).await;
    }
    for name in unwanted {
        api.wait_gone(kinds::CRD, name).await;
    }
    for crd in missing_from(old, new) {
        api.try_apply(crd).await?;
    }
    Ok(())
}

pub(super) async fn wait_for_crds(api: &Api) {
    eventually("CRDs to be established", async || {
        let crds = api.list(kinds::CRD).await;
        let pending = crds.iter().find(|crd| !crd.holds("Established"));
        pending.map_or(Ok(()), |crd| {
            Err(format!("{}: {}", crd.name(), crd["status"]))
        })
    })
    .await;
}
