//! The client for CloudStack's API.

mod call;
pub mod client_config;
pub mod failure;
mod identity;
pub mod lookup;
pub mod response_types;
mod session;
pub mod tenancy;

use capwasm_sdk::kube::{Metadata, Object};
use capwasm_sdk::{Result, shared};
use serde_json::json;

pub use self::call::Call;
use self::call::Keys;
use self::identity::Identity;
pub use self::identity::Role;
pub use self::session::SIGNATURE_LIFETIME;
use self::session::Session;
use crate::kinds::{FailureDomain, FailureDomainSpec};
use crate::{names, settings};

/// A connection to CloudStack that acts as a failure domain's user.
#[derive(Clone)]
pub struct Cloud {
    pub session: Session,
    pub identity: Identity,
    /// A hash of the namespace, the Secret's content and the identity, for use in the keys of
    /// shared results. It keeps one namespace's results and errors away from every other.
    pub fingerprint: String,
    /// Whether the Secret belongs to another namespace. The cluster's users then cannot call
    /// CloudStack themselves, so forging their objects' annotations could gain them access.
    pub has_borrowed_keys: bool,
    pub domain: FailureDomainSpec,
    pub domain_metadata: Metadata,
    secret: Session,
}

impl Cloud {
    /// Connects as the failure domain's user. Every error counts as unavailability.
    pub fn of(domain: &Object<FailureDomain>) -> Result<Self> {
        Self::connect(domain).map_err(failure::without_identity)
    }

    fn connect(domain: &Object<FailureDomain>) -> Result<Self> {
        let spec = &domain.spec;
        let metadata = &domain.metadata;
        let mut secret = Session::from_secret(&spec.acs_endpoint)?;
        let user = [&spec.account, &spec.domain, &spec.project];
        let fingerprint = names::digest(&json!([metadata.namespace, secret, user]).to_string());
        secret.identity_key = format!("identity/{fingerprint}");
        let identity = Identity::shared(&secret, spec)?;
        Ok(Self {
            session: identity.session(&secret),
            identity,
            fingerprint,
            has_borrowed_keys: borrows_keys(domain)?,
            secret,
            domain: spec.clone(),
            domain_metadata: metadata.clone(),
        })
    }

    /// Returns a connection that uses the Secret's own keys, which may be an administrator's.
    pub fn with_secret_keys(&self) -> Self {
        Self {
            session: self.secret.clone(),
            ..self.clone()
        }
    }

    /// Returns the zone's ID, which is empty until the failure domain has resolved its zone.
    pub fn zone_id(&self) -> &str {
        &self.domain.zone.id
    }

    /// Asks the server for the identity's owner, and drops the cached identity if it differs.
    pub fn current_owner(&self) -> Result<String> {
        let identity = Identity::resolve(&self.secret, &self.domain);
        let owner = identity.map_err(failure::without_identity)?.owner();
        if owner != self.identity.owner() {
            shared::forget(&self.secret.identity_key)?;
        }
        Ok(owner)
    }

    /// Identifies the server, the account or project, and the zone, for use in lock keys. It
    /// includes the URL because any server can return another server's IDs.
    pub fn scope_key(&self) -> String {
        json!([self.secret.url, self.identity.owner(), self.zone_id()]).to_string()
    }

    /// Starts a call, within the project if there is one.
    pub fn call(&self, command: &'static str) -> Call {
        Call::new(command).with_non_empty("projectid", &self.identity.project_id)
    }
}

/// Whether the failure domain's Secret is in another namespace, which may not trust this one.
pub fn borrows_keys(domain: &Object<FailureDomain>) -> Result<bool> {
    let own = &domain.metadata.namespace;
    Ok(domain.spec.acs_endpoint.namespace_or(own) != own && !settings::cross_namespace()?)
}
