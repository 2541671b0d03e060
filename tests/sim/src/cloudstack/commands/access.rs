//! Decides whose resources a caller may change, create and list.

use super::*;

/// The owners whose resources a list shows.
pub struct Scope(Vec<Id>);

impl Scope {
    pub fn has(&self, owner: &str) -> bool {
        self.0.iter().any(|shown| shown == owner)
    }
}

impl Caller {
    pub(super) fn may_access(&self, cloud: &Cloud, owner: &str) -> bool {
        let own = &self.account;
        let is_member = |project: &Project| project.members.contains(&own.id);
        let is_root = |account: &Account| account.role == Role::RootAdmin;
        own.id == owner
            || self.is_root()
            || cloud.get(owner).is_some_and(is_member)
            || (self.is_admin()
                && cloud.is_under(owner, &own.domain)
                && !cloud.get(owner).is_some_and(is_root))
    }

    /// Fails unless the caller may access the owner's resources. `None` is the system, whose
    /// resources only a root admin may access.
    pub(super) fn check(&self, cloud: &Cloud, owner: Option<&Id>) -> Result<()> {
        if self.may_access(cloud, owner.map_or("", String::as_str)) {
            Ok(())
        } else {
            Err(self.refusal("resource"))
        }
    }

    pub(super) fn may_access_domain(&self, cloud: &Cloud, domain: &str) -> bool {
        let own = &self.account.domain;
        self.is_root()
            || own == domain
            || (self.is_admin()
                && cloud
                    .domain_and_ancestors(domain)
                    .any(|above| above.id == *own))
    }

    pub(super) fn refusal(&self, what: &str) -> Error {
        let name = &self.account.name;
        Error::denied(format!(
            "Account {name} does not have permission for this {what}"
        ))
    }
}

impl Context<'_> {
    pub fn check(&self, owner: &Id) -> Result<()> {
        self.caller.check(self.cloud, Some(owner))
    }

    /// Returns the domain in this parameter, and fails if the caller may not access it.
    pub fn domain(&self, name: &str) -> Result<Option<Id>> {
        match self.optional::<Domain>(name)? {
            Some(domain) if !self.caller.may_access_domain(self.cloud, &domain.id) => {
                Err(self.caller.refusal("domain"))
            }
            domain => Ok(domain.map(|domain| domain.id)),
        }
    }

    pub fn account_in(&self, domain: &str, name: &str) -> Result<Id> {
        let mut accounts = self.cloud.accounts.iter();
        let account = accounts
            .find(|account| account.domain == domain && account.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                Error::invalid(format!("Unable to find account {name} in domain {domain}"))
            })?;
        self.check(&account.id)?;
        Ok(account.id.clone())
    }

    /// Returns the account or project that will own a new resource.
    pub fn owner(&self) -> Result<Id> {
        require!(
            self.params.non_empty("account").is_none()
                || self.params.non_empty("domainid").is_some(),
            "The parameter account needs domainid"
        );
        let named = self.named_owner()?;
        Ok(named.unwrap_or_else(|| self.caller.account.id.clone()))
    }

    fn named_owner(&self) -> Result<Option<Id>> {
        let domain = self.domain("domainid")?;
        let project = self.optional::<Project>("projectid")?;
        match (self.params.non_empty("account"), project) {
            (Some(_), Some(_)) => Err(Error::invalid("Give either account or projectid")),
            (Some(name), None) => {
                let domain = domain.as_ref().unwrap_or(&self.caller.account.domain);
                self.account_in(domain, name).map(Some)
            }
            (None, Some(project)) => self.check(&project.id).map(|()| Some(project.id)),
            (None, None) => Ok(None),
        }
    }

    /// Returns whose resources a list shows: the caller's own, unless it names another owner. An
    /// admin widens that with `listall` or `domainid`, which leave out projects, or with `id`.
    pub fn scope(&self) -> Result<Scope> {
        let cloud = &*self.cloud;
        let caller = self.caller;
        let all = self.params.flag("listall") == Some(true);
        let by_id = self.params.non_empty("id").is_some();
        let every_project = self.params.text("projectid") == Some("-1");
        let (with_accounts, with_projects) = if every_project {
            (all, true)
        } else if let Some(owner) = self.named_owner()? {
            return Ok(Scope(vec![owner]));
        } else {
            (true, by_id && caller.is_admin())
        };

        let domain = self.domain("domainid")?;
        if !every_project && !(caller.is_admin() && (all || by_id || domain.is_some())) {
            return Ok(Scope(vec![caller.account.id.clone()]));
        }
        let accounts = cloud.accounts.iter().filter(|_| with_accounts);
        let projects = cloud.projects.iter().filter(|_| with_projects);
        let owners = accounts
            .map(|account| &account.id)
            .chain(projects.map(|project| &project.id))
            .filter(|owner| caller.may_access(cloud, owner))
            .filter(|owner| self.is_within(owner, domain.as_deref()));
        Ok(Scope(owners.cloned().collect()))
    }

    /// Returns whose networks a list shows. Unlike in other lists, an admin who names no owner sees
    /// those of every account in its domain, and with `listall` those of the subdomains too.
    pub fn network_scope(&self) -> Result<Scope> {
        let named = ["account", "domainid", "projectid"].map(|it| self.params.non_empty(it));
        if !self.caller.is_admin() || named != [None; 3] {
            return self.scope();
        }
        let domain = &self.caller.account.domain;
        let all = self.params.flag("listall") == Some(true);
        let accounts = self.cloud.accounts.iter().map(|account| &account.id);
        let owners = accounts.filter(|owner| {
            self.is_within(owner, Some(domain)) || (all && self.cloud.is_under(owner, domain))
        });
        Ok(Scope(owners.cloned().collect()))
    }

    /// Whether the owner is in the domain. Subdomains count only with `isrecursive`.
    pub fn is_within(&self, owner: &str, domain: Option<&str>) -> bool {
        domain.is_none_or(|domain| match self.params.flag("isrecursive") {
            Some(true) => self.cloud.is_under(owner, domain),
            _ => self
                .cloud
                .domain_of(owner)
                .is_some_and(|own| own.id == domain),
        })
    }
}
