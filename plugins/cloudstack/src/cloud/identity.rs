//! Resolves the account, project and keys that a failure domain acts as.

use capwasm_sdk::{Done, Error, Progress, Result, shared};
use serde::{Deserialize, Serialize};

use super::lookup::{choose, not_found, same_name};
use super::response_types::{Account, Domain, Item, Owner, Project, User};
use super::{Call, Keys, Session, client_config};
use crate::kinds::FailureDomainSpec;

#[derive(Clone, Deserialize, Serialize)]
pub struct Identity {
    pub account: String,
    pub domain_id: String,
    /// The project's ID, or empty outside a project.
    pub project_id: String,
    /// The role of the Secret's own keys, regardless of the account that is acted as.
    pub secret_role: Role,
    /// The keys of the account that is acted as, or `None` if the Secret's own keys are used.
    pub(super) account_keys: Option<Keys>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub enum Role {
    User,
    DomainAdmin,
    RootAdmin,
}

impl Identity {
    /// Returns the identity that all passes share, and resolves it if there is none.
    pub(super) fn shared(secret: &Session, spec: &FailureDomainSpec) -> Result<Self> {
        let key = &secret.identity_key;
        let fetch = |lifetime| shared::fetch(key, lifetime, || Self::resolve(secret, spec));
        match client_config::lifetime(key)?.and_then(fetch)? {
            Done(identity) => Ok(identity),
            // A wait would make a ready object unready, whereas an outage keeps its state.
            Progress::Waiting(wait) => Err(Error::new("Unavailable", wait.message())),
        }
    }

    pub(super) fn resolve(secret: &Session, spec: &FailureDomainSpec) -> Result<Self> {
        let caller = caller(secret)?;
        let mut identity = Self {
            account: caller.account,
            domain_id: caller.domainid,
            project_id: String::new(),
            secret_role: match caller.accounttype {
                1 => Role::RootAdmin,
                2 => Role::DomainAdmin,
                _ => Role::User,
            },
            account_keys: None,
        };
        // An ordinary user may not list domains, and needs no other keys to act as itself.
        let is_itself = identity.secret_role == Role::User && spec.account == identity.account;
        if !spec.account.is_empty() && !is_itself {
            if !spec.domain.is_empty() {
                identity.domain_id = domain_at(secret, &spec.domain)?.id;
            }
            let keys = keys_of(secret, &spec.account, &identity.domain_id)?;
            identity.account_keys = Some(keys);
            identity.account.clone_from(&spec.account);
        }
        if !spec.project.is_empty() {
            let query = list_all::<Project>().with("name", &spec.project);
            let projects = identity.session(secret).list(&query, Project::KEY)?;
            let is_in_own_domain = |project: &Project| project.domainid == identity.domain_id;
            let project = choose(projects, &spec.project, is_in_own_domain)?;
            identity.project_id = project
                .ok_or_else(|| not_found::<Project>(&spec.project))?
                .id;
        }
        Ok(identity)
    }

    pub(super) fn session(&self, secret: &Session) -> Session {
        let mut session = secret.clone();
        if let Some(keys) = &self.account_keys {
            session.keys = keys.clone();
            session.keys_source = format!("the keys of account {}", self.account);
        }
        session
    }

    /// Whether a resource belongs to the project, or else to the account.
    pub fn owns(&self, owner: &Owner) -> bool {
        let is_account =
            same_name(&owner.account, &self.account) && owner.domainid == self.domain_id;
        owner.projectid == self.project_id && (is_account || !self.project_id.is_empty())
    }

    /// Identifies the owner of the VMs that this identity sees: the project, or else the account.
    pub fn owner(&self) -> String {
        match &*self.project_id {
            "" => format!("account {} of domain {}", self.account, self.domain_id),
            project => format!("project {project}"),
        }
    }
}

fn list_all<T: Item>() -> Call {
    Call::new(T::LIST).with("listall", true)
}

fn caller(secret: &Session) -> Result<User> {
    // Without `listall`, every listed user is in the caller's account. Some servers hide the keys.
    let mut users: Vec<User> = secret.list(&Call::new(User::LIST), User::KEY)?;
    users.sort_by_key(|user| user.apikey != secret.keys.apikey);
    let caller = users.into_iter().next();
    caller.ok_or_else(|| Error::new("InvalidResponse", "CloudStack lists no user for the keys"))
}

fn domain_at(secret: &Session, given: &str) -> Result<Domain> {
    let path = full_path(given);
    let name = path.rsplit('/').next().unwrap_or_default();
    let query = list_all::<Domain>().with("name", name);
    let domains: Vec<Domain> = secret.list(&query, Domain::KEY)?;
    let domain = domains
        .into_iter()
        .find(|domain| same_name(&full_path(&domain.path), &path));
    domain.ok_or_else(|| not_found::<Domain>(&path))
}

fn full_path(path: &str) -> String {
    let mut names = Vec::from_iter(
        path.split('/')
            .map(str::trim)
            .filter(|name| !name.is_empty()),
    );
    if !names.first().is_some_and(|first| same_name(first, "ROOT")) {
        names.insert(0, "ROOT");
    }
    names.join("/")
}

fn keys_of(secret: &Session, account: &str, domain_id: &str) -> Result<Keys> {
    let query = list_all::<Account>().with("domainid", domain_id);
    let accounts: Vec<Account> = secret.list(&query.with("name", account), Account::KEY)?;
    let found = choose(accounts, account, |_| true)?;
    let found = found.ok_or_else(|| not_found::<Account>(account))?;

    let query = list_all::<User>().with("domainid", domain_id);
    for user in secret.list::<User>(&query.with("account", &found.name), User::KEY)? {
        if user.account != found.name || user.domainid != domain_id || user.state != "enabled" {
            continue;
        }
        let reply = secret.read(&Call::new("getUserKeys").with("id", user.id))?;
        let keys = Keys::deserialize(&reply["userkeys"]).unwrap_or_default();
        if !keys.apikey.is_empty() && !keys.secretkey.is_empty() {
            return Ok(keys);
        }
    }
    let message = format!("no enabled user of account {account} has API keys");
    Err(Error::new("AccountWithoutKeys", message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_path_may_leave_out_its_root() {
        for path in ["a/b", "/a/b/", "ROOT/a/b", "/ROOT/a/b"] {
            assert_eq!(full_path(path), "ROOT/a/b");
        }
        assert_eq!(full_path("/"), "ROOT");
        assert_eq!(full_path("rooted"), "ROOT/rooted");
    }
}
