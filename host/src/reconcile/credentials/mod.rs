//! Holds the Secrets that a pass has read before it sends an HTTP request.
//!
//! The subject lists them in an annotation, and each gets a finalizer. [`release`] removes the
//! finalizer once no object lists the Secret.

pub mod release;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::calls::host_state::HostState;
use super::calls::kube::MAX_CONFLICT_RETRIES;
use crate::capi::credentials::{self, CREDENTIALS, HELD_FOR};
use crate::capi::gates::MACHINE_FIELDS;
use crate::kube::cache::{Operation, Write};
use crate::kube::metadata::{has_finalizer, is_terminating};
use crate::kube::{Cache, CallResult, Code, Key, Object, Resource, Tracker};

/// The Secrets of the management cluster that one pass has got by name.
#[derive(Default)]
pub struct Credentials {
    /// The Secrets that the pass has read since its last HTTP request.
    pub read: BTreeSet<Key>,
    /// The Secrets that it read before some request, and so may have used in it.
    pub used: BTreeSet<Key>,
    /// One of the used Secrets was not listed on the subject before.
    has_new: bool,
}

/// Holds `secret` for exactly `users`, or releases it if there are none. This fails with a conflict
/// if the Secret has changed meanwhile.
pub async fn hold_for(
    users: &BTreeSet<Key>,
    secret: &Object,
    tracker: &mut Tracker,
    cache: &Arc<Cache>,
) -> CallResult<()> {
    let patch = credentials::hold_patch(&secret.value(), users);
    if patch == json!({}) {
        return Ok(());
    }
    let operation = Operation::patch(patch, Some(secret.version));
    let write = Write::new(Resource::secrets(), secret.key.clone(), operation);
    tracker.write(cache, write).await.map(drop)
}

impl HostState {
    pub async fn hold_credentials(&mut self) -> CallResult<()> {
        // Without a finalizer nothing is cleaned up, so nothing can be stranded.
        if self.subject.binding.spec.finalizer.is_none() || !self.options.tracks_secret_use {
            return Ok(());
        }
        let mut secrets = std::mem::take(&mut self.credentials.read);
        if secrets.is_empty() {
            return Ok(());
        }
        if let Some(bootstrap_data) = self.bootstrap_secret(&MACHINE_FIELDS).await? {
            secrets.remove(&bootstrap_data);
        }
        let mut recorded = credentials::parse_key_list(self.subject.staged.wanted(), CREDENTIALS);
        self.credentials.has_new |= !secrets.is_subset(&recorded);
        recorded.extend(secrets.iter().cloned());
        let list = credentials::format_key_list(&recorded);
        self.subject.staged.annotate(CREDENTIALS, list);

        for key in &secrets {
            if let Err(error) = self.hold(key).await {
                self.credentials.read = secrets.clone();
                return Err(Code::NotSent.because(format!("holding the Secret {key}: {error}")));
            }
        }
        self.credentials.used.extend(secrets);
        Ok(())
    }

    /// Drops unused Secrets from the subject's list at the end of a pass, but only if the pass has
    /// used a new one. Any other pass may just not have needed them, as is usual once settled.
    pub fn forget_replaced_credentials(&mut self) {
        if self.credentials.has_new
            && let Some(used) = credentials::format_key_list(&self.credentials.used)
        {
            self.subject.staged.annotate(CREDENTIALS, Some(used));
        }
    }

    async fn hold(&mut self, key: &Key) -> CallResult<()> {
        let cache = Arc::clone(&self.clusters.management);
        let kind = self.subject.binding.spec.name();
        let mut user = self.subject.stored().key.sibling(&kind);
        // One entry serves all other namespaces, since each new entry queues the Secret's readers.
        if user.namespace != key.namespace && !cache.is_confined() {
            user = Key::new("", &kind);
        }
        let mut retries = 0..MAX_CONFLICT_RETRIES;
        loop {
            let Some(secret) = cache.peek(&Resource::secrets(), key) else {
                return Ok(());
            };
            let metadata = secret.value();
            let mut users = credentials::parse_key_list(&metadata, HELD_FOR);
            let is_new = users.insert(user.clone());
            let is_held = has_finalizer(&metadata, CREDENTIALS);
            match (is_held, is_terminating(&metadata)) {
                (true, false) if !is_new => return Ok(()),
                // The API server takes no new finalizer now.
                (false, true) => return Ok(()),
                // The subject lists the Secret first, or it would be released as unused.
                _ => self.subject.store_records(&mut self.tracker).await?,
            }
            match hold_for(&users, &secret, &mut self.tracker, &cache).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                // Refusing the request too would strand the very machines that holding protects.
                Err(error) if error.code == Code::MissingRbac => {
                    let message = format!("{error}; apply the RBAC of this release's host.yaml");
                    self.warn("CredentialsNotHeld", message);
                    return Ok(());
                }
                result => return result,
            }
        }
    }
}
