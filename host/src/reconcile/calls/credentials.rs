//! Holds the Secrets that a pass has read before it sends an HTTP request.
//!
//! The subject records them, and each gets a finalizer. `controller::credentials` lets a
//! Secret go once no object records it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::host_state::HostState;
use super::kube::CONFLICT_RETRIES;
use crate::capi::core::Relative;
use crate::capi::credentials::{self, CREDENTIALS, HELD_FOR};
use crate::capi::gates::{MACHINE_FIELDS, data_secret_name};
use crate::kube::cache::{Cache, Freshness, Object, Operation, Tracker, Write};
use crate::kube::client::resource::Resource;
use crate::kube::error::{CallResult, Code};
use crate::kube::metadata::{has_finalizer, is_terminating};
use crate::kube::selection::Key;

/// The Secrets of the management cluster that one pass has got by name.
#[derive(Default)]
pub struct Credentials {
    /// Those that it has read since its last request.
    pub(super) read: BTreeSet<Key>,
    /// Those that a request has followed.
    pub used: BTreeSet<Key>,
    /// The subject had not recorded one of those before.
    has_new: bool,
}

/// Has `secret` held for `users`, unless it has changed meanwhile.
pub async fn hold_for(
    users: &BTreeSet<Key>,
    secret: &Object,
    tracker: &mut Tracker,
    cache: &Arc<Cache>,
) -> CallResult<()> {
    let patch = credentials::holding(&secret.value(), users);
    if patch == json!({}) {
        return Ok(());
    }
    let write = Write {
        resource: Resource::secrets().into(),
        key: secret.key.clone(),
        operation: Operation::Patch {
            patch,
            subresource: None,
            version: Some(secret.version),
        },
    };
    tracker.write(cache, write).await.map(drop)
}

impl HostState {
    pub(super) async fn hold_credentials(&mut self) -> CallResult<()> {
        // Without a finalizer nothing is cleaned up, so nothing can be stranded.
        if self.subject.binding.spec.finalizer.is_none() || !self.options.tracks_secret_use {
            return Ok(());
        }
        let mut secrets = std::mem::take(&mut self.credentials.read);
        if secrets.is_empty() {
            return Ok(());
        }
        if let Some(bootstrap_data) = self.bootstrap_secret().await? {
            secrets.remove(&bootstrap_data);
        }
        let mut recorded = credentials::listed(self.subject.staged.wanted(), CREDENTIALS);
        self.credentials.has_new |= !secrets.is_subset(&recorded);
        recorded.extend(secrets.iter().cloned());
        self.subject
            .staged
            .annotate(CREDENTIALS, credentials::list(&recorded));

        for key in &secrets {
            if let Err(error) = self.hold(key).await {
                self.credentials.read = secrets.clone();
                return Err(Code::NotSent.because(format!("holding the Secret {key}: {error}")));
            }
        }
        self.credentials.used.extend(secrets);
        Ok(())
    }

    /// For the end of a pass. One that has used a new Secret shows which ones the subject needs
    /// now. Any other may merely have had no use for some, as a settled pass often has not.
    pub fn forget_replaced_credentials(&mut self) {
        if self.credentials.has_new
            && let Some(used) = credentials::list(&self.credentials.used)
        {
            self.subject.staged.annotate(CREDENTIALS, Some(used));
        }
    }

    async fn hold(&mut self, key: &Key) -> CallResult<()> {
        let cache = Arc::clone(&self.clusters.management);
        let kind = self.subject.binding.spec.name();
        let mut user = self.subject.stored().key.sibling(&kind);
        // One entry serves all other namespaces, since each new entry wakes the Secret's readers.
        if user.namespace != key.namespace && !cache.is_confined() {
            user = Key::new("", &kind);
        }
        let mut retries = 0..CONFLICT_RETRIES;
        loop {
            let Some(secret) = cache.peek(&Resource::secrets(), key) else {
                return Ok(());
            };
            let metadata = secret.value();
            let mut users = credentials::listed(&metadata, HELD_FOR);
            let is_new = users.insert(user.clone());
            match (
                has_finalizer(&metadata, CREDENTIALS),
                is_terminating(&metadata),
            ) {
                (true, false) if !is_new => return Ok(()),
                // The API server takes no new finalizer now.
                (false, true) => return Ok(()),
                // First, or the Secret would be let go for want of a user.
                _ => self.subject.store_records(&mut self.tracker).await?,
            }
            match hold_for(&users, &secret, &mut self.tracker, &cache).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                // To refuse the request as well would strand machines for certain.
                Err(error) if error.code == Code::MissingRbac => {
                    self.warn(
                        "CredentialsNotHeld",
                        format!("{error}; apply the RBAC of this release's host.yaml"),
                    );
                    return Ok(());
                }
                result => return result,
            }
        }
    }

    async fn bootstrap_secret(&mut self) -> CallResult<Option<Key>> {
        let (machine, cached) = (Relative::Machine, Freshness::Cached);
        let machine = self
            .context
            .read(&mut self.tracker, machine, &MACHINE_FIELDS, cached);
        let machine = machine.await?.unwrap_or_default();
        Ok(data_secret_name(&machine).map(|name| self.subject.stored().key.sibling(name)))
    }
}
