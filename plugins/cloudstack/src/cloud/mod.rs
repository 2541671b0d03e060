//! CloudStack's API.

mod call;
pub mod client_config;
pub mod failure;
mod identity;
pub mod items;
pub mod lookup;
pub mod memory;
mod session;

use std::time::Duration;

use capwasm_sdk::kube::{Metadata, Object};
use capwasm_sdk::{Error, Result, pass, runtime};
use serde_json::json;

pub use self::call::Call;
use self::call::Keys;
use self::identity::Identity;
pub use self::identity::Role;
pub use self::session::SIGNATURE_LIFETIME;
use self::session::Session;
use crate::kinds::{FailureDomain, FailureDomainSpec};
use crate::{Settings, names};

/// CloudStack as a failure domain's user sees it.
#[derive(Clone)]
pub struct Cloud {
    pub session: Session,
    pub identity: Identity,
    /// Stands for the server, the keys and the identity together, in keys of the memo.
    pub fingerprint: String,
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
        let namespace = spec.acs_endpoint.namespace_or(&metadata.namespace);
        if namespace != metadata.namespace && !pass::settings::<Settings>()?.cross_namespace {
            let message = format!("the Secret is in {namespace}, and crossNamespace is false");
            return Err(Error::no_retry("ForeignSecret", message));
        }
        let mut secret = Session::from_secret(&spec.acs_endpoint)?;
        let (account, domain, project) = (&spec.account, &spec.domain, &spec.project);
        let inputs = json!([secret.url, secret.keys, account, domain, project]);
        let fingerprint = names::digest(&inputs.to_string());
        let key = format!("identity/{fingerprint}");
        secret.remembered_as = Some(key.clone());
        let identity = Identity::of(&secret, spec, &key)?;
        Ok(Self {
            session: identity.session(&secret),
            identity,
            fingerprint,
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

    /// A call in the project, if there is one.
    pub fn call(&self, command: &'static str) -> Call {
        Call::new(command).with_any("projectid", &self.identity.project_id)
    }
}
