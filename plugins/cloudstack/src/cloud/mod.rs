//! CloudStack's API.

mod call;
pub mod failure;
mod identity;
pub mod items;
pub mod lookup;
mod session;

use capwasm_sdk::Result;
use serde_json::json;

pub use self::call::Call;
use self::call::Keys;
use self::identity::Identity;
pub use self::identity::{CLIENT_CONFIG, CLIENT_CONFIG_NAMESPACE, Role};
use self::session::Session;
use crate::kinds::FailureDomainSpec;
use crate::names;

/// CloudStack as a failure domain's user sees it.
pub struct Cloud {
    pub session: Session,
    pub identity: Identity,
    /// Stands for the server, the keys and the identity together, in keys of the memo.
    pub fingerprint: String,
    secret: Session,
}

impl Cloud {
    pub fn of(spec: &FailureDomainSpec) -> Result<Self> {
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
        })
    }

    /// The same with the Secret's own keys, which may be an administrator's.
    pub fn with_secret_keys(&self) -> Self {
        Self {
            session: self.secret.clone(),
            identity: self.identity.clone(),
            fingerprint: self.fingerprint.clone(),
            secret: self.secret.clone(),
        }
    }

    /// A call in the project, if there is one.
    pub fn call(&self, command: &'static str) -> Call {
        Call::new(command).with_any("projectid", &self.identity.project_id)
    }
}
