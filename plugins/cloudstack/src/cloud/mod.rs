//! CloudStack's API.

mod call;
pub mod client_config;
pub mod failure;
mod identity;
pub mod items;
pub mod lookup;
pub mod memory;
mod session;
pub mod tenancy;

use std::time::Duration;

use capwasm_sdk::kube::{Metadata, Object};
use capwasm_sdk::{Result, runtime};
use serde_json::json;

pub use self::call::Call;
use self::call::Keys;
use self::identity::Identity;
pub use self::identity::Role;
pub use self::session::SIGNATURE_LIFETIME;
use self::session::Session;
use crate::kinds::{FailureDomain, FailureDomainSpec};
use crate::{names, settings};

/// CloudStack as a failure domain's user sees it.
#[derive(Clone)]
pub struct Cloud {
    pub session: Session,
    pub identity: Identity,
    /// Stands for the namespace, the server, the keys and the identity together, in keys of the
    /// memo. What one namespace is told, or fails to be told, thus never reaches another.
    pub fingerprint: String,
    /// The Secret is another namespace's. The cluster's users then cannot ask CloudStack
    /// themselves, and would gain something by forging their objects' records.
    pub has_borrowed_keys: bool,
    pub domain: FailureDomainSpec,
    pub domain_metadata: Metadata,
    secret: Session,
}

impl Cloud {
    /// Every error of this counts as unavailability.
    pub fn of(domain: &Object<FailureDomain>) -> Result<Self> {
        Self::connect(domain).map_err(failure::without_identity)
    }

    fn connect(domain: &Object<FailureDomain>) -> Result<Self> {
        let (spec, metadata) = (&domain.spec, &domain.metadata);
        let namespace = &metadata.namespace;
        let mut secret = Session::from_secret(&spec.acs_endpoint)?;
        let (account, path, project) = (&spec.account, &spec.domain, &spec.project);
        let inputs = json!([namespace, secret.url, secret.keys, account, path, project]);
        let fingerprint = names::digest(&inputs.to_string());
        let key = format!("identity/{fingerprint}");
        secret.remembered_as = Some(key.clone());
        let identity = Identity::of(&secret, spec, &key)?;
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

    /// The same with the Secret's own keys, which may be an administrator's.
    pub fn with_secret_keys(&self) -> Self {
        Self {
            session: self.secret.clone(),
            ..self.clone()
        }
    }

    /// Empty until the failure domain has found its zone.
    pub fn zone_id(&self) -> &str {
        &self.domain.zone.id
    }

    /// The identity's owner by what the server says now, and not from the memo.
    pub fn current_owner(&self) -> Result<String> {
        let identity = Identity::resolve(&self.secret, &self.domain);
        let owner = identity.map_err(failure::without_identity)?.owner();
        if let Some(key) = &self.secret.remembered_as
            && owner != self.identity.owner()
        {
            runtime::memo_set(key, &[], Duration::ZERO);
        }
        Ok(owner)
    }

    /// Stands for the server, the account or project and the zone, in keys of the memo. Any server
    /// can repeat another's IDs, so the URL is part of it.
    pub fn place(&self) -> String {
        json!([self.secret.url, self.identity.owner(), self.zone_id()]).to_string()
    }

    /// A call in the project, if there is one.
    pub fn call(&self, command: &'static str) -> Call {
        Call::new(command).with_any("projectid", &self.identity.project_id)
    }
}

/// Whether the failure domain's Secret is that of a namespace which need not trust it.
pub fn borrows_keys(domain: &Object<FailureDomain>) -> Result<bool> {
    let own = &domain.metadata.namespace;
    Ok(domain.spec.acs_endpoint.namespace_or(own) != own && !settings::cross_namespace()?)
}
