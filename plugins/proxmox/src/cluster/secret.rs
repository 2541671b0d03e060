//! Keeping the credentials Secret for as long as a cluster needs it.

use capwasm_sdk::kube::{Api, Object, Secret};
use capwasm_sdk::{Code, Result};

use super::locations;
use crate::api::credentials::secret_ref;
use crate::kinds::{ProxmoxCluster, Version};
use crate::names::SECRET_FINALIZER;

/// The `namespace/name` of the Secret that is held, to let go of when the reference changes.
const HELD: &str = "proxmox.capwasm.cluster.x-k8s.io/secret";

fn wanted(cluster: &Object<ProxmoxCluster>) -> Option<String> {
    secret_ref(cluster).map(|it| format!("{}/{}", it.namespace.unwrap_or_default(), it.name))
}

pub fn hold(cluster: &mut Object<ProxmoxCluster>) -> Result<()> {
    let wanted = wanted(cluster);
    if let Some(held) = cluster.metadata.annotations.get(HELD)
        && Some(held) != wanted.as_ref()
    {
        release(cluster, held)?;
        cluster.metadata.annotations.remove(HELD);
    }
    let Some(key) = wanted else {
        return Ok(());
    };
    cluster
        .metadata
        .annotations
        .insert(HELD.to_owned(), key.clone());
    edit(&key, |secret| {
        let metadata = &mut secret.metadata;
        if !metadata.is_deleting() && !metadata.finalizers.iter().any(|it| it == SECRET_FINALIZER) {
            metadata.finalizers.push(SECRET_FINALIZER.to_owned());
        }
        // The garbage collector takes an owner in another namespace for gone.
        let is_owned = (metadata.owner_references.iter()).any(|it| it.uid == cluster.metadata.uid);
        if metadata.namespace == cluster.metadata.namespace && !is_owned {
            metadata.owner_references.push(cluster.as_owner());
        }
    })
}

pub fn release_all(cluster: &Object<ProxmoxCluster>) -> Result<()> {
    let held = cluster.metadata.annotations.get(HELD).cloned();
    let mut keys = Vec::from_iter(held.into_iter().chain(wanted(cluster)));
    keys.dedup();
    keys.iter().try_for_each(|key| match release(cluster, key) {
        // It was never within reach, and so never held.
        Err(error) if matches!(error.code(), Some(Code::NotGranted | Code::Protected)) => Ok(()),
        result => result,
    })
}

fn release(cluster: &Object<ProxmoxCluster>, key: &str) -> Result<()> {
    let clusters = Api::of(Version::of(cluster).clusters())
        .all_namespaces()
        .fields([
            "metadata.labels",
            "metadata.ownerReferences",
            "metadata.deletionTimestamp",
            "spec.credentialsRef",
        ]);
    let mut is_shared = false;
    for other in clusters.list()? {
        if other.metadata.uid != cluster.metadata.uid && wanted(&other).as_deref() == Some(key) {
            // Two that are deleted together must not each leave it to the other.
            is_shared |= !other.metadata.is_deleting() || locations::has_machines(&other)?;
        }
    }
    // The last cluster stays an owner, and the Secret goes with it.
    let stays_owner = !is_shared && wanted(cluster).as_deref() == Some(key);
    edit(key, |secret| {
        let metadata = &mut secret.metadata;
        (metadata.finalizers).retain(|it| is_shared || it != SECRET_FINALIZER);
        (metadata.owner_references).retain(|it| stays_owner || it.uid != cluster.metadata.uid);
    })
}

fn edit(key: &str, edit: impl Fn(&mut Object<Secret>)) -> Result<()> {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let secrets = Api::new().namespace(namespace).fields([
        "metadata.finalizers",
        "metadata.ownerReferences",
        "metadata.deletionTimestamp",
    ]);
    if let Some(mut secret) = secrets.get(name)? {
        secrets.modify(&mut secret, |secret| {
            edit(secret);
            true
        })?;
    }
    Ok(())
}
