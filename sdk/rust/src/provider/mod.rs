//! The provider traits, which turn a spec into infrastructure and follow the Cluster API contract.

mod cluster;
mod machine;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use cluster::run as run_cluster;
pub use cluster::{Cluster, ClusterProvider, DeletingCluster, Infrastructure};
pub(crate) use machine::run as run_machine;
pub use machine::{DeletingMachine, Instance, Machine, MachineProvider};

use crate::kube::{Kind, Metadata};
use crate::{Error, Result};

fn default_kind<P: JsonSchema>() -> Kind {
    Kind::from_api_version(
        "infrastructure.cluster.x-k8s.io/v1alpha1",
        &P::schema_name(),
    )
}

fn decode<P: DeserializeOwned>(subject: &Value) -> Result<(Metadata, P)> {
    let spec = P::deserialize(subject.get("spec").unwrap_or(&json!({})))
        .map_err(|error| Error::no_retry("InvalidSpec", format!("cannot decode spec: {error}")))?;
    Ok((Metadata::deserialize(&subject["metadata"])?, spec))
}

/// Fails with `ContextMissing` if the value is absent. The host checks that it exists before a
/// normal pass, but it can be deleted during the pass.
fn require_present<T>(value: Option<T>, what: &str) -> Result<T> {
    value.ok_or_else(|| Error::no_retry("ContextMissing", format!("{what} does not exist")))
}
