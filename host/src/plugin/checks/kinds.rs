//! Finds the version and schema in which the cluster serves each of a revision's kinds.

use std::sync::Arc;

use serde_json::Value;

use crate::capi::schema::is_established;
use crate::capi::{Binding, ControllerSpec, Role, ServedKind, core_api};
use crate::kube::names::qualified;
use crate::kube::{Key, Projection, Resource};
use crate::plugin::error::{LoadResult, Reason};
use crate::plugin::plugin_store::PluginStore;
use crate::sandbox::Description;
use crate::util::merge_patch::items;

/// Fails with `MissingCRD` unless the cluster serves the kind of every controller.
pub async fn resolve_all(
    store: &mut PluginStore<'_>,
    description: &Description,
) -> LoadResult<Vec<Arc<Binding>>> {
    let mut kinds = Vec::new();
    for spec in &description.controllers {
        kinds.push(resolve(store, spec).await?);
    }
    Ok(kinds)
}

/// Leaves out the kinds whose CRD is missing. Any other error is returned, since not knowing
/// about a kind is no reason to stop its controller.
pub async fn resolve_installed(
    store: &mut PluginStore<'_>,
    description: &Description,
) -> LoadResult<Vec<Arc<Binding>>> {
    let mut kinds = Vec::new();
    for spec in &description.controllers {
        match resolve(store, spec).await {
            Err(error) if error.reason == Reason::MissingCrd => {}
            kind => kinds.push(kind?),
        }
    }
    Ok(kinds)
}

async fn resolve(store: &mut PluginStore<'_>, spec: &ControllerSpec) -> LoadResult<Arc<Binding>> {
    let cache = store.cache;
    let crds = Resource::crds();
    let core_kinds = match spec.role {
        Role::InfraMachine => &[("Cluster", "clusters"), ("Machine", "machines")][..],
        Role::InfraCluster => &[("Cluster", "clusters")],
        Role::Plain => &[],
    };
    for (kind, resource) in core_kinds {
        let key = Key::new("", &qualified(resource, core_api::GROUP));
        let fields = Projection::metadata(&["uid"]);
        if store.get_fields(&crds, &key, fields).await?.is_none() {
            let message = format!("the CRD {key} is missing; install Cluster API");
            return Err(Reason::MissingCrd.because(message));
        }
        cache
            .discover(core_api::GROUP, kind, &core_api::VERSIONS)
            .await?;
    }

    let name = qualified(&spec.resource, &spec.group);
    let key = Key::new("", &name);
    let crd = store.tracker.value(cache, &crds, &key).await?;
    let is_reserved_group = !spec.group.contains('.') || spec.group.ends_with(".k8s.io");
    let (resource, served_kind) = match &crd {
        Some(crd) => served_by(crd, spec)
            .map_err(|problem| Reason::MissingCrd.because(format!("the CRD {name} {problem}")))?,
        None if is_reserved_group => {
            let versions: Vec<_> = spec.versions.iter().map(String::as_str).collect();
            let found = cache.discover(&spec.group, &spec.kind, &versions).await?;
            (found.resource, ServedKind::built_in(found.has_status))
        }
        None => {
            let message =
                format!("the CRD {name} is missing; `capwasm crds` prints a plugin's CRDs");
            return Err(Reason::MissingCrd.because(message));
        }
    };
    // Grants were checked by the resource, so the kind must not lead elsewhere.
    if resource.plural != spec.resource || resource.kind != spec.kind {
        let message = format!("{name} is not a resource of kind {}", spec.kind);
        return Err(Reason::DescribeFailed.because(message));
    }
    Ok(Arc::new(Binding {
        spec: spec.clone(),
        resource,
        served_kind,
        crd: crd.map(|_| name),
    }))
}

fn served_by(crd: &Value, spec: &ControllerSpec) -> Result<(Arc<Resource>, ServedKind), String> {
    if !is_established(crd) {
        return Err("is not established yet".into());
    }
    let served = |name: &String| {
        let mut versions = items(&crd["spec"]["versions"]).iter();
        versions.find(|version| version["name"] == *name && version["served"] == true)
    };
    // The stored version needs no conversion webhook.
    let understood = spec.versions.iter().filter_map(served);
    let version = understood.min_by_key(|version| version["storage"] != true);
    let version =
        version.ok_or_else(|| format!("does not serve {}", spec.versions.join(" or ")))?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let resource = Resource {
        group: spec.group.clone(),
        version: text(&version["name"]),
        kind: text(&crd["spec"]["names"]["kind"]),
        plural: text(&crd["spec"]["names"]["plural"]),
        namespaced: crd["spec"]["scope"] == "Namespaced",
    };
    Ok((Arc::new(resource), ServedKind::of_crd(crd, version)))
}
