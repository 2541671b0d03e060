//! Whether a revision serves any namespace beyond those in which it has failed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::store::PluginStore;
use crate::capi::core;
use crate::capi::gates::why_ignored;
use crate::capi::subject::Binding;
use crate::kube::cache::{Object, Read, Tracker};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::field_path::Projection;
use crate::kube::label_selector::LabelSelector;
use crate::kube::selection::Selection;

/// Whether every subject that has a namespace is in one of `namespaces`. For a canary, only
/// the namespaces with a Cluster that `selector` matches are looked at.
///
/// It subscribes to nothing, and is false if that cannot be told.
pub async fn is_within(
    store: &PluginStore<'_>,
    bindings: &[Arc<Binding>],
    selector: Option<&LabelSelector>,
    namespaces: &BTreeSet<String>,
) -> bool {
    let answer = async {
        let selected = match selector {
            Some(selector) => Some(namespaces_with_cluster(store, selector).await?),
            None => None,
        };
        let filter = store.shard.watch_filter.as_deref();
        for binding in bindings.iter().filter(|it| it.resource.namespaced) {
            let is_outside = |subject: &Arc<Object>| {
                let namespace = &subject.key.namespace;
                !namespaces.contains(&**namespace)
                    && selected.as_ref().is_none_or(|it| it.contains(namespace))
                    && why_ignored(&binding.spec, &subject.value(), filter).is_none()
            };
            if all(store, &binding.resource).await?.iter().any(is_outside) {
                return Ok(false);
            }
        }
        CallResult::Ok(true)
    };
    !namespaces.is_empty()
        && answer.await.unwrap_or_else(|error| {
            tracing::warn!(%error, "it is not known which namespaces the plugin serves");
            false
        })
}

async fn namespaces_with_cluster(
    store: &PluginStore<'_>,
    selector: &LabelSelector,
) -> CallResult<BTreeSet<Arc<str>>> {
    let kind = store
        .cache
        .discover(core::GROUP, "Cluster", &core::VERSIONS);
    let clusters = all(store, &kind.await?.resource).await?;
    let selected = clusters.iter().filter(|it| selector.matches(&it.value()));
    Ok(selected.map(|it| Arc::clone(&it.key.namespace)).collect())
}

async fn all(store: &PluginStore<'_>, resource: &Resource) -> CallResult<Vec<Arc<Object>>> {
    let read = Read::of(Selection {
        fields: Projection::metadata(&["labels"]),
        ..Selection::default()
    });
    Tracker::default().list(store.cache, resource, read).await
}
