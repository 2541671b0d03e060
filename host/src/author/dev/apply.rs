//! Applies CRDs and a plugin's objects, as `kubectl apply --server-side` would.

use std::time::Duration;

use anyhow::{Context, Result};
use capwasm_testenv::Object;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::Cluster;
use crate::author::test_cluster::objects::Objects;
use crate::capi::schema::is_established;
use crate::kube::Key;
use crate::kube::client::api::Request;

const FIELD_MANAGER: &str = "capwasm-dev";
const MAX_CONCURRENT_REQUESTS: usize = 4;
const CRD_TIMEOUT: Duration = Duration::from_secs(30);
const CRD_POLL_INTERVAL: Duration = Duration::from_millis(25);

impl Cluster {
    /// Returns once the API server serves the kinds.
    pub(super) async fn apply_crds(&self, crds: &[Value]) -> Result<()> {
        let paths = self.apply_all(crds).await?;
        for (crd, path) in crds.iter().zip(paths) {
            let established = async {
                while !is_established(&self.cache.api.json(Request::get(&path)).await?) {
                    tokio::time::sleep(CRD_POLL_INTERVAL).await;
                }
                anyhow::Ok(())
            };
            let name = &crd["metadata"]["name"];
            let result = tokio::time::timeout(CRD_TIMEOUT, established).await;
            result.with_context(|| {
                format!("the CRD {name} is not established; see its conditions")
            })??;
        }
        Ok(())
    }

    /// Applies the plugin's own ConfigMap last, so that the host finds the rest in place.
    pub(super) async fn apply_plugin(&self, name: &str, objects: &[Value]) -> Result<()> {
        let is_main = |it: &&Value| it["kind"] == "ConfigMap" && it["metadata"]["name"] == name;
        let (main, others): (Vec<_>, Vec<_>) = objects.iter().partition(is_main);
        self.apply_all(others).await?;
        self.apply_all(main).await.map(drop)
    }

    /// Returns the objects' paths.
    pub(super) async fn apply_all(
        &self,
        objects: impl IntoIterator<Item = &Value>,
    ) -> Result<Vec<String>> {
        let requests = stream::iter(objects).map(|object| self.apply(object));
        requests
            .buffered(MAX_CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    async fn apply(&self, object: &Value) -> Result<String> {
        let named = Object::from(object.clone());
        let apply = async {
            let objects = Objects::beside_host(&self.cache, &self.plugin_namespace);
            let resource = objects.resource_of(object).await?;
            let path = resource.object_path(&Key::new(named.namespace(), named.name()), None);
            let request = Request::apply(path.clone(), object, FIELD_MANAGER);
            self.cache.api.send(request).await.map(|_| path)
        };
        apply
            .await
            .with_context(|| format!("cannot apply {}", named.display_name()))
    }
}
