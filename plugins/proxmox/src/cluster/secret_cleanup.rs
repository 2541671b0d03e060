//! Removes the finalizer and owner references that the original provider and earlier releases put
//! on a credentials Secret.
//!
//! They made each cluster an owner, so that the Secret was garbage-collected with the last cluster.
//! The host now protects Secrets with its own finalizer, and does not own them.

use capwasm_sdk::kube::{Api, Object, OwnerReference, Resource, Secret};
use capwasm_sdk::{Code, Result, runtime, time};

use crate::api::credentials::secret_ref;
use crate::kinds::{ProxmoxCluster, Version};
use crate::locations;
use crate::names::SECRET_FINALIZER;

/// This annotation holds the `namespace/name` of a Secret that still has the old finalizer for this
/// cluster, so that it can be released after the reference changes.
const HELD: &str = "proxmox.capwasm.cluster.x-k8s.io/secret";
/// This annotation says when the plugin first saw that finalizer. No newer cluster relies on it.
const HELD_SINCE: &str = "proxmox.capwasm.cluster.x-k8s.io/secret-since";
/// The host's finalizer on a Secret, and its annotation on each object that it holds one for.
const HELD_BY_HOST: &str = "capwasm.cluster.x-k8s.io/credentials";

/// Removes the owner references at once, and the finalizer as soon as no cluster relies on it.
///
/// A Secret that is not shared with the cluster is inaccessible until the cluster is deleted, so
/// its annotation stays until then.
pub fn run(cluster: &mut Object<ProxmoxCluster>) -> Result<()> {
    let held = cluster.metadata.annotations.get(HELD).cloned();
    let referenced = referenced(cluster);
    let mut remaining = None;
    if let Some(earlier) = held.as_ref().filter(|_| held != referenced)
        && clean(cluster, earlier)?.is_none()
    {
        remaining = Some(earlier.clone());
    }
    if let Some(key) = &referenced
        && clean(cluster, key)?.unwrap_or(held == referenced)
    {
        remaining.get_or_insert_with(|| key.clone());
    }
    let annotations = &mut cluster.metadata.annotations;
    if let Some(key) = remaining {
        annotations.insert(HELD.to_owned(), key);
        let since = annotations.entry(HELD_SINCE.to_owned());
        since.or_insert_with(|| time::format(runtime::now()));
    } else {
        annotations.remove(HELD);
        annotations.remove(HELD_SINCE);
    }
    Ok(())
}

fn referenced(cluster: &Object<ProxmoxCluster>) -> Option<String> {
    secret_ref(cluster).map(|it| format!("{}/{}", it.namespace.unwrap_or_default(), it.name))
}

/// Cleans up one Secret. It returns whether the Secret still has the old finalizer, or `None` if
/// the plugin may not access it.
fn clean(cluster: &Object<ProxmoxCluster>, key: &str) -> Result<Option<bool>> {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let secrets = Api::<Secret>::new()
        .namespace(namespace)
        .fields(["metadata.finalizers", "metadata.ownerReferences"]);
    let mut secret = match secrets.get(name) {
        Ok(Some(secret)) => secret,
        Ok(None) => return Ok(Some(false)),
        // Failing the pass would not make the Secret accessible.
        Err(error) if matches!(error.code(), Some(Code::NotGranted | Code::Protected)) => {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    let has = |finalizer: &str| secret.metadata.finalizers.iter().any(|it| it == finalizer);
    let is_needed = has(SECRET_FINALIZER) && is_relied_on(cluster, key, has(HELD_BY_HOST))?;
    secrets.modify(&mut secret, |secret| {
        let metadata = &mut secret.metadata;
        metadata.owner_references.retain(|it| !is_cluster(it));
        if !is_needed {
            metadata.finalizers.retain(|it| it != SECRET_FINALIZER);
        }
        true
    })?;
    Ok(Some(is_needed))
}

fn is_cluster(owner: &OwnerReference) -> bool {
    let kind = ProxmoxCluster::KIND;
    owner.kind == kind.name() && owner.api_version.split('/').next() == Some(kind.group())
}

/// Whether a cluster needs the Secret, and the host does not hold it for that cluster. The host
/// cannot if the cluster has been paused since the upgrade, or the Secret was deleted before it.
fn is_relied_on(cluster: &Object<ProxmoxCluster>, key: &str, host_holds: bool) -> Result<bool> {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let since = cluster.metadata.annotations.get(HELD_SINCE);
    let clusters = Api::of(Version::of(cluster).clusters())
        .all_namespaces()
        .field("spec.credentialsRef.name", name)
        .fields([
            "metadata.annotations",
            "metadata.labels",
            "metadata.ownerReferences",
            "metadata.creationTimestamp",
            "metadata.deletionTimestamp",
            "spec.credentialsRef",
        ]);
    for user in clusters.list()? {
        let record = user.metadata.annotations.get(HELD_BY_HOST);
        let is_covered = host_holds && record.is_some_and(|it| it.split(',').any(|it| it == key));
        // Anyone can name a Secret, and that alone must not keep the finalizer on it.
        let is_newer_cluster = ![namespace, &cluster.metadata.namespace]
            .contains(&&*user.metadata.namespace)
            && since.is_some_and(|since| user.metadata.creation_timestamp.as_ref() > Some(since));
        // Two clusters that are deleted together must not each leave the cleanup to the other.
        if referenced(&user).as_deref() == Some(key)
            && !is_covered
            && !is_newer_cluster
            && (!user.metadata.is_deleting() || locations::machines(&user).any()?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
