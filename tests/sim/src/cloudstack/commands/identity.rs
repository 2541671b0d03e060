//! Commands that list users, keys, accounts, domains and projects.

use super::*;

/// Lists users. An ordinary user sees only itself.
pub fn users(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let own = &cx.caller.user.id;
    if !cx.caller.is_admin() && !matches_filter(cx.id::<User>("id")?, own) {
        return Err(cx.caller.refusal("user"));
    }
    let found = cx.select::<User>(Names::Ignored)?.filter(|user| {
        scope.has(&user.account)
            && (cx.caller.is_admin() || user.id == *own)
            && cx.params.allows("username", &user.name)
    });
    cx.page("user", found, |user| render_user(cx.cloud, user))
}

pub fn keys(cx: &Context) -> Result<Value> {
    let user: User = cx.required("id")?;
    cx.check(&user.account)?;
    let (api, secret) = user.keys.map(|keys| (keys.api, keys.secret)).unzip();
    Ok(json!({"userkeys": {"apikey": api, "secretkey": secret}}))
}

/// Lists domains. A domain admin sees its subdomains only with `listall`.
pub fn domains(cx: &Context) -> Result<Value> {
    let wide = cx.domain("id")?.is_some()
        || cx.caller.is_root()
        || cx.params.flag("listall") == Some(true);
    let level: Option<usize> = cx.params.parsed("level")?;
    let level_of = |domain: &Domain| cx.cloud.domain_and_ancestors(&domain.id).count() - 1;
    let found = cx.select::<Domain>(Names::Ignored)?.filter(|domain| {
        cx.caller.may_access_domain(cx.cloud, &domain.id)
            && (wide || domain.id == cx.caller.account.domain)
            && cx.params.allows("name", &domain.name)
            && level.is_none_or(|level| level == level_of(domain))
    });
    cx.page("domain", found, |domain| {
        let fields = json!({
            "id": domain.id,
            "name": domain.name,
            "path": domain.path,
            "level": level_of(domain),
            "parentdomainid": domain.parent,
        });
        with_quota(cx.cloud, &domain.id, fields)
    })
}

pub fn accounts(cx: &Context) -> Result<Value> {
    if let Some(account) = cx.optional::<Account>("id")? {
        cx.check(&account.id)?;
    }
    if let (Some(domain), Some(name)) = (cx.domain("domainid")?, cx.params.text("name")) {
        cx.account_in(&domain, name)?;
    }
    let scope = cx.scope()?;
    let found = cx.select::<Account>(Names::Exact)?;
    cx.page(
        "account",
        found.filter(|account| scope.has(&account.id)),
        |account| {
            let users = cx
                .cloud
                .users
                .iter()
                .filter(|user| user.account == account.id);
            let fields = json!({
                "id": account.id,
                "name": account.name,
                "accounttype": account_type(account),
                "domainid": account.domain,
                "domain": cx.cloud.get::<Domain>(&account.domain).map(|domain| &domain.name),
                "state": "enabled",
                "user": Vec::from_iter(users.map(|user| render_user(cx.cloud, user))),
            });
            with_quota(cx.cloud, &account.id, fields)
        },
    )
}

/// Lists projects. Without `listall` or a domain, even an admin sees only those it is a member of.
pub fn projects(cx: &Context) -> Result<Value> {
    let domain = cx.domain("domainid")?;
    let member = match cx.params.non_empty("account") {
        Some(_) => Some(cx.owner()?),
        None if domain.is_some() || cx.params.flag("listall") == Some(true) => None,
        None => Some(cx.caller.account.id.clone()),
    };
    let found = cx.select::<Project>(Names::Exact)?.filter(|project| {
        cx.caller.may_access(cx.cloud, &project.id)
            && cx.is_within(&project.id, domain.as_deref())
            && member.iter().all(|member| project.members.contains(member))
    });
    cx.page("project", found, |project| {
        let fields = json!({
            "id": project.id,
            "name": project.name,
            "domainid": project.domain,
            "state": "Active",
        });
        with_quota(cx.cloud, &project.id, fields)
    })
}

fn render_user(cloud: &Cloud, user: &User) -> Value {
    let fields = json!({
        "id": user.id,
        "username": user.name,
        "accountid": user.account,
        "accounttype": cloud.get(&user.account).map(account_type),
        "apikey": user.keys.as_ref().map(|keys| &keys.api),
        "state": if user.enabled { "enabled" } else { "disabled" },
    });
    merged(fields, cloud.owner_fields(&user.account))
}

fn account_type(account: &Account) -> u8 {
    match account.role {
        Role::User => 0,
        Role::RootAdmin => 1,
        Role::DomainAdmin => 2,
    }
}

/// Adds the quota's fields. The available amounts ignore the limits of parent domains.
fn with_quota(cloud: &Cloud, holder: &str, mut fields: Value) -> Value {
    let amount = |amount: Option<u64>| amount.map_or("Unlimited".into(), |n| n.to_string());
    for resource in Resource::ALL {
        let (prefix, _) = resource.names();
        let limit = cloud.limit(holder, resource);
        let used = cloud.usage(holder, resource);
        // The amount is negative if a limit was lowered below the usage.
        let left = limit.map(|limit| (i128::from(limit) - i128::from(used)).to_string());
        fields[format!("{prefix}limit")] = amount(limit).into();
        fields[format!("{prefix}total")] = used.into();
        fields[format!("{prefix}available")] = left.unwrap_or_else(|| amount(None)).into();
    }
    fields
}
