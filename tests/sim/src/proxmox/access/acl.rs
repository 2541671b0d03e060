//! The access control list, and the privileges on a path that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use super::{roles, user_of};
use crate::proxmox::{
    Datacenter, Release,
    error::{Error, Result},
};

const NO_ACCESS: &str = "NoAccess";

/// An entry of the access control list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub path: String,
    /// A user or a token.
    pub holder: String,
    pub role: String,
    /// Whether it also applies to the paths below.
    pub propagates: bool,
}

/// Roles by name, each with whether it propagates.
type Roles<'a> = BTreeMap<&'a str, bool>;

impl Datacenter {
    pub fn add_role(&mut self, name: &str, privileges: &[&str]) {
        let privileges = privileges.iter().map(ToString::to_string);
        self.roles.insert(name.into(), privileges.collect());
    }

    /// Gives a user or a token a role on a path and below it. There, it replaces the roles that
    /// the holder has on the paths above.
    pub fn grant(&mut self, path: &str, holder: &str, role: &str) -> &mut Grant {
        assert!(self.has_role(role), "there is no role {role:?}");
        let path = normalised(path);
        let is_same = |it: &Grant| it.path == path && it.holder == holder && it.role == role;
        self.acl.retain(|grant| !is_same(grant));
        self.acl.push_mut(Grant {
            path,
            holder: holder.into(),
            role: role.into(),
            propagates: true,
        })
    }

    /// Takes away every role that a user or a token was granted on exactly this path.
    pub fn revoke(&mut self, path: &str, holder: &str) {
        let path = normalised(path);
        self.acl.retain(|it| it.path != path || it.holder != holder);
    }

    pub(super) fn has_role(&self, role: &str) -> bool {
        self.roles.contains_key(role) || roles::is_built_in(role)
    }

    /// The roles of the deepest entries that reach the path.
    fn granted_roles(&self, holder: &str, path: &str) -> Roles<'_> {
        let reaching = self.acl.iter().filter(|grant| {
            let rest = path.strip_prefix(grant.path.trim_end_matches('/'));
            let is_above = rest.is_some_and(|rest| rest.starts_with('/'));
            grant.holder == holder && (grant.path == path || (grant.propagates && is_above))
        });
        let depth = reaching.clone().map(|grant| grant.path.len()).max();
        let deepest = reaching.filter(|grant| Some(grant.path.len()) == depth);
        deepest.map(|it| (&*it.role, it.propagates)).collect()
    }

    /// The pools that the guest or the storage of a path belongs to.
    fn pools_of(&self, path: &str) -> Vec<&String> {
        let id = path.strip_prefix("/vms/").and_then(|id| id.parse().ok());
        let guest = id.and_then(|id| self.guests.get(&id)?.pool.as_ref());
        let storage = path.strip_prefix("/storage/");
        let storage = storage.and_then(|name| self.storages.get(name));
        let storage = storage.into_iter().flat_map(|it| &it.pools);
        storage.chain(guest).collect()
    }

    /// Whether the privilege propagates, if the holder has it.
    fn held(&self, holder: &str, path: &str, privilege: &str) -> Option<bool> {
        let mut held = self.granted_roles(holder, path);
        for pool in self.pools_of(path) {
            for role in self.granted_roles(holder, &format!("/pool/{pool}")).keys() {
                held.entry(role).or_insert(false);
            }
        }
        if held.contains_key(NO_ACCESS) {
            return None;
        }
        held.retain(|role, _| match self.roles.get(*role) {
            Some(privileges) => privileges.contains(privilege),
            None => roles::holds(role, privilege),
        });
        held.into_values().max()
    }
}

/// The token that makes a call.
#[derive(Clone)]
pub struct Caller {
    pub id: String,
    pub release: Release,
}

impl Caller {
    /// The privileges on a path, each with whether it propagates.
    pub fn privileges(&self, dc: &Datacenter, path: &str) -> BTreeMap<&'static str, bool> {
        let path = normalised(path);
        roles::privileges(self.release)
            .filter_map(|name| Some((name, self.held(dc, &path, name)?)))
            .collect()
    }

    /// The paths that are listed when a call names none.
    pub fn notable_paths(dc: &Datacenter) -> BTreeSet<String> {
        let roots = "/ /access /access/groups /nodes /pool /sdn /storage /vms".split(' ');
        let granted = dc.acl.iter().map(|grant| &*grant.path);
        let guests = dc.guests.values().filter(|guest| guest.pool.is_some());
        let storages = dc.storages.iter().filter(|(_, it)| !it.pools.is_empty());
        (roots.chain(granted).map(String::from))
            .chain(guests.map(|guest| format!("/vms/{}", guest.id)))
            .chain(storages.map(|(name, _)| format!("/storage/{name}")))
            .collect()
    }

    pub fn may(&self, dc: &Datacenter, path: &str, privilege: &str) -> bool {
        self.held(dc, path, privilege).is_some()
    }

    /// Fails with 403 unless the caller has at least one of the privileges.
    pub fn require(&self, dc: &Datacenter, path: &str, any_of: &[&str]) -> Result<()> {
        if any_of.iter().any(|name| self.may(dc, path, name)) {
            return Ok(());
        }
        Err(Error::forbidden(&format!("{path}, {}", any_of.join("|"))))
    }

    fn held(&self, dc: &Datacenter, path: &str, privilege: &str) -> Option<bool> {
        let token = dc.tokens.get(&self.id)?;
        if token.lacks.contains(privilege) {
            return None;
        }
        let users = dc.held(user_of(&self.id), path, privilege)?;
        if !token.separated {
            return Some(users);
        }
        Some(dc.held(&self.id, path, privilege)? && users)
    }
}

pub(super) fn normalised(path: &str) -> String {
    let segments = Vec::from_iter(path.split('/').filter(|it| !it.is_empty()));
    format!("/{}", segments.join("/"))
}
