//! API tokens, and what they may do.

mod acl;
mod pveum;
mod roles;
mod tags;

use std::collections::BTreeSet;

use http::{HeaderMap, header::AUTHORIZATION};

pub use self::{
    acl::{Caller, Grant},
    pveum::pveum,
    tags::{TagAccess, TagPolicy},
};
use super::{
    Datacenter,
    error::{Error, Result},
    properties,
};

#[derive(Clone, Debug)]
pub struct Token {
    pub secret: String,
    /// Whether the token has only the privileges that both it and its user are granted. Otherwise
    /// it has its user's.
    pub separated: bool,
    /// The privileges that it has nowhere, as if no role held them.
    pub lacks: BTreeSet<&'static str>,
}

impl Token {
    fn new() -> Self {
        Self {
            secret: properties::new_uuid(),
            separated: true,
            lacks: BTreeSet::new(),
        }
    }
}

impl Datacenter {
    /// Adds a token with a random secret, and makes it and its user `Administrator` on `/`.
    pub fn add_token(&mut self, id: &str) -> &mut Token {
        self.users.insert(user_of(id).into());
        self.grant("/", user_of(id), "Administrator");
        self.grant("/", id, "Administrator");
        self.tokens.entry(id.into()).or_insert_with(Token::new)
    }

    pub fn token_mut(&mut self, id: &str) -> &mut Token {
        let token = self.tokens.get_mut(id);
        token.unwrap_or_else(|| panic!("there is no token {id:?}"))
    }
}

fn user_of(token: &str) -> &str {
    token.split_once('!').map_or(token, |(user, _)| user)
}

/// The ID of the token in `Authorization: PVEAPIToken=<id>=<secret>`.
pub fn authenticate(dc: &Datacenter, headers: &HeaderMap) -> Result<String> {
    let header = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    let credentials = header
        .and_then(|header| header.strip_prefix("PVEAPIToken")?.strip_prefix(['=', ' ']))
        .ok_or_else(|| Error::new(401, "No ticket").bare())?;
    let (id, secret) = credentials.rsplit_once('=').unwrap_or_default();
    match dc.tokens.get(id) {
        Some(token) if token.secret == secret => Ok(id.into()),
        _ => Err(Error::unauthorized()),
    }
}
