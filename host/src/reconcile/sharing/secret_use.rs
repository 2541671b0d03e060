//! Notes in the host's [records](crate::capi::ownership::records) which namespaces use a shared
//! Secret, so that their objects can still be deleted once it is no longer shared.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::capi::ownership::records::{CONFIG_MAP, Records, SecretUse, created};
use crate::kube::cache::{Operation, Write};
use crate::kube::{Cache, CallResult, Key, Object, Resource, Tracker};
use crate::reconcile::calls::host_state::HostState;

impl HostState {
    /// Records that the subject depends on another namespace's `secret` if that is open to it, or
    /// was before there were records. Returns whether the records now cover the subject.
    pub(super) async fn record_secret_use(
        &mut self,
        secret: &Object,
        is_open: bool,
    ) -> CallResult<bool> {
        let cache = Arc::clone(&self.clusters.management);
        let resource = Resource::config_maps();
        let key = Key::new(&self.environment.authorizer.plugin_namespace, CONFIG_MAP);
        let namespace = Arc::clone(&self.subject.stored().key.namespace);
        let secret_use = SecretUse {
            namespace: &namespace,
            secret: &secret.key,
            secret_uid: &secret.uid,
        };
        let made = created(self.subject.staged.base()).unwrap_or_else(Timestamp::now);
        // A subscription would give every user of a shared Secret a pass for each new entry.
        let mut tracker = Tracker::default();
        let Some(records) = tracker.value(&cache, &resource, &key).await?.map(Records) else {
            return Ok(is_open);
        };
        let covered = records.covered_until(&secret_use);
        let now = Timestamp::now();
        if covered >= Some(made) {
            return Ok(true);
        }
        let until = is_open.then_some(made.max(now));
        // Any later pass may follow an edit that points the subject at another Secret.
        let migration = records.migration_time(made, now);
        let Some(until) = until.or(migration.filter(|_| self.is_first_pass)) else {
            return Ok(false);
        };
        let mut patch = json!({"data": {secret_use.key(): secret_use.value(until)}});
        if covered.is_none() {
            for key in records.outdated(|secret_use| still_exists(&cache, secret_use)) {
                patch["data"][key] = json!(null);
            }
        }
        let write = Write::new(resource, key, Operation::patch(patch, None));
        // Nothing needs the entry yet, and a later pass tries again.
        if self.options.tracks_secret_use
            && let Err(error) = self.tracker.write(&cache, write).await
        {
            tracing::warn!(%error, secret = %secret.key, "the use of the Secret was not recorded");
        }
        Ok(true)
    }
}

/// The caller has just read a Namespace and a Secret, so the cache is watching both kinds.
fn still_exists(cache: &Cache, secret_use: &SecretUse<'_>) -> bool {
    let namespace = cache.peek(&Resource::namespaces(), &Key::new("", secret_use.namespace));
    let has_secret = || {
        let secrets = Resource::secrets();
        let key = secret_use.secret;
        let is_left_out = cache.store(&secrets, None).check_not_left_out(key).is_err();
        let secret = cache.peek(&secrets, key);
        is_left_out || secret.is_some_and(|it| *it.uid == *secret_use.secret_uid)
    };
    namespace.is_some() && (cache.is_confined() || has_secret())
}
