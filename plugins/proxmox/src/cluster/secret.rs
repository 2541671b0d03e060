//! Taking back what the original provider and earlier releases have put on a credentials Secret.
//!
//! They gave it a finalizer, and made each cluster an owner, so that the garbage collector
//! deleted it with the last. The host holds Secrets now, and without owning them.

use capwasm_sdk::kube::{Api, Object, OwnerReference, Resource, Secret};
use capwasm_sdk::{Code, Result};

use super::locations;
use crate::api::credentials::secret_ref;
use crate::kinds::{ProxmoxCluster, Version};
use crate::names::SECRET_FINALIZER;

/// The `namespace/name` of a Secret that still has the old finalizer for this cluster, to let go
/// of when the reference changes.
const HELD: &str = "proxmox.capwasm.cluster.x-k8s.io/secret";
/// The host's finalizer on a Secret, and its annotation on each object that it holds one for.
const HELD_BY_HOST: &str = "capwasm.cluster.x-k8s.io/credentials";

/// Removes the owner references at once, and the finalizer as soon as no cluster relies on it.
pub fn take_back(cluster: &mut Object<ProxmoxCluster>) -> Result<()> {
    let referenced = referenced(cluster);
    if let Some(held) = cluster.metadata.annotations.get(HELD)
        && Some(held) != referenced.as_ref()
    {
        clean(cluster, held)?;
    }
    match referenced {
        Some(key) if clean(cluster, &key)? => {
            cluster.metadata.annotations.insert(HELD.to_owned(), key)
        }
        _ => cluster.metadata.annotations.remove(HELD),
    };
    Ok(())
}

fn referenced(cluster: &Object<ProxmoxCluster>) -> Option<String> {
    secret_ref(cluster).map(|it| format!("{}/{}", it.namespace.unwrap_or_default(), it.name))
}

/// Returns whether the Secret still has the old finalizer.
fn clean(cluster: &Object<ProxmoxCluster>, key: &str) -> Result<bool> {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let secrets = Api::<Secret>::new()
        .namespace(namespace)
        .fields(["metadata.finalizers", "metadata.ownerReferences"]);
    let mut secret = match secrets.get(name) {
        Ok(Some(secret)) => secret,
        Ok(None) => return Ok(false),
        // What is out of the plugin's reach cannot be helped by failing.
        Err(error) if matches!(error.code(), Some(Code::NotGranted | Code::Protected)) => {
            return Ok(false);
        }
        Err(error) => return Err(error),
    };
    let has = |finalizer: &str| secret.metadata.finalizers.iter().any(|it| it == finalizer);
    let is_needed = has(SECRET_FINALIZER) && is_relied_on(cluster, key, has(HELD_BY_HOST))?;
    secrets.modify(&mut secret, |secret| {
        let metadata = &mut secret.metadata;
        metadata.owner_references.retain(|it| !is_cluster(it));
        (metadata.finalizers).retain(|it| is_needed || it != SECRET_FINALIZER);
        true
    })?;
    Ok(is_needed)
}

fn is_cluster(owner: &OwnerReference) -> bool {
    owner.kind == ProxmoxCluster::KIND.name()
        && (owner.api_version).starts_with("infrastructure.cluster.x-k8s.io/")
}

/// Whether a cluster needs the Secret, and the host does not hold it for that cluster. The host
/// cannot if the cluster has been paused since the upgrade, or the Secret was deleted before it.
fn is_relied_on(cluster: &Object<ProxmoxCluster>, key: &str, host_holds: bool) -> Result<bool> {
    let clusters = Api::of(Version::of(cluster).clusters())
        .all_namespaces()
        .fields([
            "metadata.annotations",
            "metadata.labels",
            "metadata.ownerReferences",
            "metadata.deletionTimestamp",
            "spec.credentialsRef",
        ]);
    for user in clusters.list()? {
        let record = user.metadata.annotations.get(HELD_BY_HOST);
        let is_covered = host_holds && record.is_some_and(|it| it.split(',').any(|it| it == key));
        // Two that are deleted together must not each leave it to the other.
        if referenced(&user).as_deref() == Some(key)
            && !is_covered
            && (!user.metadata.is_deleting() || locations::has_machines(&user)?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
