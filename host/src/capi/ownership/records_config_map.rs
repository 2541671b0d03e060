//! Creates and reads the ConfigMap that holds the host's [records](super::records).

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::records::CONFIG_MAP;
use crate::kube::cache::{Cache, Freshness, Operation, Tracker, Write};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::field_path::Projection;
use crate::kube::selection::Key;

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Returns once the ConfigMap exists.
pub async fn create_records(cache: Arc<Cache>, plugin_namespace: Arc<str>) {
    let resource = Resource::config_maps();
    let key = Key::new(&plugin_namespace, CONFIG_MAP);
    let attempt = async || {
        if cache.fetch(&resource, &key).await?.is_none() {
            let mut config_map = ConfigMap::default();
            config_map.metadata.name = Some(CONFIG_MAP.into());
            let write = Write::new(
                resource.clone(),
                key.clone(),
                Operation::Create(json!(config_map)),
            );
            Tracker::default().write(&cache, write).await?;
        }
        CallResult::Ok(())
    };
    while let Err(error) = attempt().await {
        tracing::warn!(%error, "the ConfigMap {key} cannot be made yet");
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

/// Returns the ConfigMap's UID, which no tenant knows. This subscribes to nothing else of it.
pub async fn records_uid(
    tracker: &mut Tracker,
    cache: &Arc<Cache>,
    plugin_namespace: &str,
) -> CallResult<Option<Box<str>>> {
    let resource = Resource::config_maps();
    let key = Key::new(plugin_namespace, CONFIG_MAP);
    let uid = Projection::metadata(&["uid"]);
    let found = tracker.get(cache, &resource, &key, uid, Freshness::Cached);
    Ok(found.await?.map(|object| object.uid.clone()))
}
