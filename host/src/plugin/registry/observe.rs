//! Gathers what the plan of a rollout starts from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use crate::capi::gates::why_ignored;
use crate::capi::{Binding, core_api};
use crate::kube::cache::Read;
use crate::kube::{CallResult, LabelSelector, Object, Projection, Resource, Selection, Tracker};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::rollout::history::PartialRollback;
use crate::plugin::rollout::{CanarySpec, Checked, Failures, Observed, Rollout};
use crate::plugin::source::config_maps::{PluginConfigMaps, cluster_selector};
use crate::plugin::source::last_good;
use crate::util::clock::since_epoch;

pub async fn observe(
    store: &mut PluginStore<'_>,
    config_maps: &PluginConfigMaps,
    rollout: &Rollout,
) -> CallResult<Observed> {
    let history = &rollout.history;
    let canary = rollout.canary.as_ref();
    let running_canary = canary.and_then(|it| it.running.as_ref());
    let selector = canary.and_then(|it| it.selector.as_ref());
    let stable = rollout.stable.as_ref();
    Ok(Observed {
        wanted: config_maps.manifest(&config_maps.main),
        canary: config_maps.canary.as_ref().map(|canary| CanarySpec {
            manifest: config_maps.manifest(canary),
            selector: cluster_selector(canary),
        }),
        last_good: last_good::read(store).await?.map(|record| record.revision),
        stable_failures: failures(store, stable, None, &history.partial).await,
        canary_failures: failures(store, running_canary, selector, &history.partial_canary).await,
        progress: BTreeMap::new(),
        rivals: None,
        saved: None,
        now: Instant::now(),
        unix_time: since_epoch(),
    })
}

async fn failures(
    store: &PluginStore<'_>,
    running: Option<&Checked>,
    selector: Option<&LabelSelector>,
    partial: &Option<PartialRollback>,
) -> Failures {
    let Some(Checked { revision, kinds }) = running else {
        return Failures::default();
    };
    let counted = &revision.code.runtime.repeated_failures;
    let limit = revision.manifest.rollback.failure_limit();
    let mut failures = Failures {
        has_faulted: counted.has_faulted(),
        at_limit: limit.map_or_else(BTreeMap::new, |it| counted.at_least(it)),
        namespaces: counted.at_least(1).into_keys().collect(),
        served: None,
    };
    if partial.is_some() || !failures.namespaces.is_empty() {
        let served = served_namespaces(store, kinds, selector).await;
        if let Err(error) = &served {
            tracing::warn!(%error, "it is not known which namespaces the plugin serves");
        }
        failures.served = served.ok();
    }
    failures
}

/// Returns the namespaces that have a subject of these kinds. For a canary, only those with a
/// Cluster that `selector` matches count.
async fn served_namespaces(
    store: &PluginStore<'_>,
    kinds: &[Arc<Binding>],
    selector: Option<&LabelSelector>,
) -> CallResult<BTreeSet<String>> {
    let watch_filter = store.shard.watch_filter.as_deref();
    let mut served = BTreeSet::new();
    for kind in kinds.iter().filter(|kind| kind.resource.namespaced) {
        for subject in list_untracked(store, &kind.resource).await? {
            if !served.contains(&*subject.key.namespace)
                && why_ignored(&kind.spec, &subject.value(), watch_filter).is_none()
            {
                served.insert(subject.key.namespace.to_string());
            }
        }
    }
    if let Some(selector) = selector {
        let cache = store.cache;
        let kind = cache.discover(core_api::GROUP, "Cluster", &core_api::VERSIONS);
        let clusters = list_untracked(store, &kind.await?.resource).await?;
        let matching = clusters.iter().filter(|it| selector.matches(&it.value()));
        let selected = BTreeSet::from_iter(matching.map(|it| &*it.key.namespace));
        served.retain(|namespace| selected.contains(namespace.as_str()));
    }
    Ok(served)
}

/// Lists without subscribing, so that changes to subjects do not reconcile the plugin.
async fn list_untracked(
    store: &PluginStore<'_>,
    resource: &Resource,
) -> CallResult<Vec<Arc<Object>>> {
    let read = Read::of(Selection::all(None, Projection::metadata(&["labels"])));
    Tracker::default().list(store.cache, resource, read).await
}
