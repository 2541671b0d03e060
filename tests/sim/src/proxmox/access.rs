//! API tokens, and what they may do.

use std::collections::BTreeSet;

use http::{HeaderMap, header::AUTHORIZATION};

use super::{
    Datacenter,
    error::{Error, Result},
    properties,
};

#[derive(Clone, Debug)]
pub struct Token {
    pub secret: String,
    /// The privileges that it has nowhere, such as `VM.Clone`, `VM.PowerMgmt`,
    /// `VM.Allocate`, `Sys.Audit` or `Datastore.AllocateTemplate`.
    pub lacks: BTreeSet<&'static str>,
    /// The guests on which it has no privilege. Lists omit them, and calls give 403.
    pub hidden: BTreeSet<u32>,
    /// A pool to confine the token to. It then has no privileges on other pools or their guests.
    pub pool: Option<String>,
    /// The guests in `pool` when the request arrived.
    members: BTreeSet<u32>,
}

impl Token {
    pub(super) fn new() -> Self {
        Self {
            secret: properties::new_uuid(),
            lacks: BTreeSet::new(),
            hidden: BTreeSet::new(),
            pool: None,
            members: BTreeSet::new(),
        }
    }

    /// Whether the token has a privilege on a path such as `/vms/100`, `/pool/capi` or
    /// `/storage/local`.
    pub(super) fn may(&self, path: &str, privilege: &str) -> bool {
        let guest = path.strip_prefix("/vms/").and_then(|id| id.parse().ok());
        let is_in_reach = self
            .pool
            .as_ref()
            .is_none_or(|own| match path.strip_prefix("/pool/") {
                Some(pool) => pool == own,
                None => {
                    !path.starts_with("/vms") || guest.is_some_and(|id| self.members.contains(&id))
                }
            });
        is_in_reach
            && !self.lacks.contains(privilege)
            && guest.is_none_or(|id| !self.hidden.contains(&id))
    }

    pub(super) fn require(&self, path: &str, privilege: &str) -> Result<()> {
        if self.may(path, privilege) {
            return Ok(());
        }
        let text = format!("Permission check failed ({path}, {privilege})");
        Err(Error::new(403, text))
    }
}

/// The ID and the token in `Authorization: PVEAPIToken=<id>=<secret>`.
pub fn authenticate(dc: &Datacenter, headers: &HeaderMap) -> Option<(String, Token)> {
    let header = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let credentials = header.strip_prefix("PVEAPIToken")?;
    let (id, secret) = credentials.strip_prefix(['=', ' '])?.rsplit_once('=')?;
    let token = dc.tokens.get(id).filter(|token| token.secret == secret)?;
    let members = dc.guests.values().filter(|guest| guest.pool == token.pool);
    let token = Token {
        members: members.map(|guest| guest.id).collect(),
        ..token.clone()
    };
    Some((id.into(), token))
}
