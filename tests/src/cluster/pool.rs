//! Control planes that tests take turns with, since starting one costs seconds.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    baseline::Baseline,
    control_plane::{ControlPlane, NAMESPACE},
};
use crate::{Api, Flavour, Provider, eventually, kinds, process, tools};

/// Each idle control plane holds about half a gigabyte.
const MAX_IDLE: usize = 8;

/// By then, idling has cost about half the CPU time of a new start.
const MAX_IDLE_TIME: Duration = Duration::from_secs(180);

/// With the time of its return. The longest unused comes first.
static IDLE: Mutex<Vec<(Instant, Pooled)>> = Mutex::new(Vec::new());

/// What a control plane is set up for. Only equals stand in for each other.
#[derive(Clone, PartialEq)]
pub(crate) enum Purpose {
    Management(Flavour, Vec<Provider>),
    /// A management cluster with nothing installed. It is not used again.
    Bare,
    Workload,
}

pub(super) struct Pooled {
    pub plane: ControlPlane,
    purpose: Purpose,
    baseline: Baseline,
}

/// A control plane in its original state, for one user until it is given back.
pub(super) async fn take(purpose: Purpose) -> Result<Pooled> {
    while let Some(pooled) = take_idle(&purpose) {
        match pooled.baseline.restore(&pooled.plane.api()?).await {
            Ok(()) => return Ok(pooled),
            Err(error) => eprintln!("replacing a used control plane: {error:#}"),
        }
    }
    let plane = ControlPlane::start().await?;
    let api = plane.api()?;
    api.try_create(kinds::NAMESPACE, NAMESPACE, json!({}))
        .await?;
    if let Purpose::Management(flavour, providers) = &purpose {
        install_host_manifests(&plane)
            .await
            .context("applying deploy/")?;
        flavour
            .install(&plane, providers)
            .await
            .context("installing CRDs")?;
        wait_for_crds(&api).await;
    }
    if purpose != Purpose::Workload {
        plane.start_controller_manager()?;
    }
    Ok(Pooled {
        baseline: Baseline::take(&api).await?,
        plane,
        purpose,
    })
}

pub(super) fn give_back(pooled: Pooled) {
    if pooled.purpose == Purpose::Bare || pooled.plane.is_spent.load(Ordering::Relaxed) {
        return;
    }
    let mut idle = IDLE.lock();
    idle.retain(|(since, _)| since.elapsed() < MAX_IDLE_TIME);
    idle.push((Instant::now(), pooled));
    if idle.len() > MAX_IDLE {
        idle.remove(0);
    }
}

/// Stops every process and removes every file of the test bed, for good. The same
/// happens by itself just after this process ends, however it does.
pub fn shut_down() {
    IDLE.lock().clear();
    process::end_all();
}

fn take_idle(purpose: &Purpose) -> Option<Pooled> {
    let mut idle = IDLE.lock();
    let position = idle
        .iter()
        .rposition(|(_, pooled)| pooled.purpose == *purpose)?;
    Some(idle.remove(position).1)
}

/// All that ships but the Deployment, whose place the local process takes.
async fn install_host_manifests(plane: &ControlPlane) -> Result<()> {
    let files = ["namespace", "crd", "rbac"].map(|name| {
        format!(
            "--filename={}",
            tools::source(format!("deploy/{name}.yaml")).display()
        )
    });
    plane
        .kubectl(&["apply", &files[0], &files[1], &files[2]], "")
        .await?;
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
