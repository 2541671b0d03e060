//! Restores a used control plane to its state before the first test.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::{Api, Kind, Object, kinds::*};

/// The built-in kinds that tests and plugins make. Namespaces stay, emptied, because
/// deleting one takes seconds.
const BUILT_IN: [Kind; 14] = [
    ADMISSION_POLICY_BINDING,
    ADMISSION_POLICY,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    CRD,
    EVENT,
    LEASE,
    NODE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    SIGNING_REQUEST,
];

/// The objects that a control plane had before its first test.
pub(super) struct Baseline {
    kinds: Vec<Kind>,
    fingerprints_by_uid: HashMap<String, Value>,
}

impl Baseline {
    pub async fn take(api: &Api) -> Result<Self> {
        let crds = api.try_list(CRD).await?;
        let kinds: Vec<_> = BUILT_IN
            .into_iter()
            .chain(crds.iter().map(Kind::defined_by))
            .collect();
        let objects = list_all(api, &kinds).await?;
        let fingerprints_by_uid = objects
            .iter()
            .map(|o| (o.uid().to_owned(), fingerprint(o)))
            .collect();
        Ok(Self {
            kinds,
            fingerprints_by_uid,
        })
    }

    /// Removes every object that is not in the baseline. It fails if an object of the baseline was
    /// changed or a new one cannot be removed, and the control plane must then be discarded.
    pub async fn restore(&self, api: &Api) -> Result<()> {
        for round in 0..20 {
            let (original, added): (Vec<_>, Vec<_>) = list_all(api, &self.kinds)
                .await?
                .into_iter()
                .partition(|object| self.fingerprints_by_uid.contains_key(object.uid()));
            ensure!(
                original.len() == self.fingerprints_by_uid.len(),
                "an original object is gone"
            );
            for object in &original {
                let unchanged = self.fingerprints_by_uid[object.uid()] == fingerprint(object);
                ensure!(unchanged, "{} was changed", object.name());
            }
            if added.is_empty() {
                return Ok(());
            }
            for batch in added.chunks(16) {
                try_join_all(batch.iter().map(|object| remove(api, object))).await?;
            }
            tokio::time::sleep(round * Duration::from_millis(20)).await;
        }
        bail!("some objects do not go away")
    }
}

async fn list_all(api: &Api, kinds: &[Kind]) -> Result<Vec<Object>> {
    let lists = try_join_all(kinds.iter().map(|&kind| api.try_list_metadata(kind))).await?;
    Ok(lists.into_iter().flatten().collect())
}

async fn remove(api: &Api, object: &Object) -> Result<()> {
    if object.kind == CRD {
        // Stripping a CRD's own finalizer would leave its objects in etcd, to come
        // back with the next CRD of that name.
        if let Some(crd) = api.try_get(CRD, object.name()).await? {
            for instance in api
                .try_list_metadata(Kind::defined_by(&crd))
                .await
                .unwrap_or_default()
            {
                api.try_destroy(&instance).await?;
            }
        }
        api.try_delete(object).await?;
        return Ok(());
    }
    let removed = if object.finalizers().is_empty() {
        api.try_delete(object).await
    } else {
        api.try_destroy(object).await
    };
    match removed {
        // A deleted policy stays in force for a moment, so a later round tries again.
        Err(refusal) if refusal.message.contains("ValidatingAdmissionPolicy") => Ok(()),
        removed => Ok(removed?),
    }
}

/// The parts of an object that a test must not change. Kubernetes itself rewrites Leases and aggregated roles.
fn fingerprint(object: &Object) -> Value {
    let metadata = &object["metadata"];
    let is_binding_or_role = [ROLE, ROLE_BINDING, CLUSTER_ROLE_BINDING].contains(&object.kind);
    let version = is_binding_or_role.then(|| object.resource_version());
    json!([metadata["generation"], metadata["labels"], version])
}
