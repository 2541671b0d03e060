//! What a cluster contains when a test gets it.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::control_plane::NAMESPACE;
use crate::{Api, kinds, manifests, tools};

#[derive(Clone, PartialEq)]
pub(crate) enum Purpose {
    /// A management cluster with these CRDs, and with the host's namespace, CRDs and RBAC.
    Management(Vec<Arc<Value>>),
    /// A management cluster with nothing installed. It is not used again.
    Bare,
    Workload,
}

impl Purpose {
    pub(super) fn crds(&self) -> &[Arc<Value>] {
        match self {
            Self::Management(crds) => crds,
            Self::Bare | Self::Workload => &[],
        }
    }

    /// Fills a new cluster. The host's Deployment is left out, since a local process replaces it.
    pub(super) async fn install(&self, api: &Api) -> Result<()> {
        api.try_create(kinds::NAMESPACE, NAMESPACE, json!({}))
            .await?;
        let Self::Management(crds) = self else {
            return Ok(());
        };
        for name in ["namespace", "crd", "rbac"] {
            let file = format!("deploy/{name}.yaml");
            let objects = manifests::read(&tools::source(&file))?;
            api.try_apply_all(&objects).await.context(file)?;
        }
        api.try_apply_all(crds).await.context("installing CRDs")
    }
}
