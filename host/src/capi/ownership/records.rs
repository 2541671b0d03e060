//! Records which namespaces use other namespaces' Secrets, where no tenant can read or write it.
//!
//! An entry `NAMESPACE.UID: TIME SECRET` says that the objects which that namespace had at that
//! time may depend on the Secret with that UID. They can still be deleted after it is no longer
//! shared.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::kube::cache::{Operation, Write};
use crate::kube::{Cache, CallResult, Freshness, Key, Projection, Resource, Tracker};

/// The ConfigMap, in the plugin namespace. The first host to become leader creates it.
pub const CONFIG_MAP: &str = "capwasm-records";

/// Objects that are older than the ConfigMap date from when all Secrets were shared. Their Secrets
/// are recorded only for this long, because their references can be edited later.
const MIGRATION_WINDOW: SignedDuration = SignedDuration::from_hours(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Records(pub Value);

/// One namespace's use of another's Secret.
pub struct SecretUse<'a> {
    pub namespace: &'a str,
    pub secret: &'a Key,
    pub secret_uid: &'a str,
}

impl SecretUse<'_> {
    pub fn key(&self) -> String {
        format!("{}.{}", self.namespace, self.secret_uid)
    }

    /// The value of the entry that covers the objects created by `time`.
    pub fn value(&self, time: Timestamp) -> String {
        format!("{time} {}", self.secret)
    }
}

pub fn created(object: &Value) -> Option<Timestamp> {
    let text = object["metadata"]["creationTimestamp"].as_str()?;
    text.parse().ok()
}

impl Records {
    /// The creation time up to which the namespace's objects may use the Secret.
    pub fn covered_until(&self, secret_use: &SecretUse<'_>) -> Option<Timestamp> {
        let (time, _) = self.0["data"][secret_use.key()].as_str()?.split_once(' ')?;
        time.parse().ok()
    }

    /// If an object created at `time` is still in the migration window, the time for its entry.
    pub fn migration_time(&self, time: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let introduced = created(&self.0)?;
        (time < introduced && now < introduced + MIGRATION_WINDOW)
            .then(|| introduced - SignedDuration::from_secs(1))
    }

    /// The keys of the entries for which `is_live` is false.
    pub fn outdated(&self, is_live: impl Fn(&SecretUse<'_>) -> bool) -> Vec<String> {
        let entries = self.0["data"].as_object().into_iter().flatten();
        let outdated = entries.filter_map(|(key, value)| {
            let (namespace, secret_uid) = key.split_once('.')?;
            let (_, secret) = value.as_str()?.split_once(' ')?;
            let secret_use = SecretUse {
                namespace,
                secret: &Key::parse(secret),
                secret_uid,
            };
            (!is_live(&secret_use)).then(|| key.clone())
        });
        outdated.collect()
    }
}

/// Returns once the ConfigMap exists.
pub async fn create_records(cache: Arc<Cache>, plugin_namespace: Arc<str>) {
    let resource = Resource::config_maps();
    let key = Key::new(&plugin_namespace, CONFIG_MAP);
    let attempt = async || {
        if cache.fetch(&resource, &key).await?.is_none() {
            let mut config_map = ConfigMap::default();
            config_map.metadata.name = Some(CONFIG_MAP.into());
            let create = Operation::Create(json!(config_map));
            let write = Write::new(resource.clone(), key.clone(), create);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2027-01-01T{time}Z").parse().unwrap()
    }

    #[test]
    fn only_objects_older_than_the_config_map_are_migrated_and_only_for_an_hour() {
        let records = Records(json!({"metadata": {"creationTimestamp": at("12:00:00")}}));
        for (made, now, expected) in [
            ("11:59:59", "12:59:59", Some("11:59:59")),
            ("03:00:00", "12:00:00", Some("11:59:59")),
            ("12:00:00", "12:00:00", None),
            ("03:00:00", "13:00:00", None),
        ] {
            assert_eq!(records.migration_time(at(made), at(now)), expected.map(at));
        }
    }

    #[test]
    fn an_entry_covers_one_namespace_and_one_secret_uid() {
        let secret = &Key::new("owner", "keys.v2");
        let secret_use = |namespace, secret_uid| SecretUse {
            namespace,
            secret,
            secret_uid,
        };
        let ours = secret_use("a", "1");
        let time = at("12:00:00");
        let records = Records(json!({"data": {ours.key(): ours.value(time)}}));
        assert_eq!(records.covered_until(&ours), Some(time));
        assert_eq!(records.covered_until(&secret_use("b", "1")), None);
        assert_eq!(records.covered_until(&secret_use("a", "2")), None);
        assert!(records.outdated(|it| it.secret == secret).is_empty());
        assert_eq!(records.outdated(|it| it.namespace != "a"), ["a.1"]);
    }
}
