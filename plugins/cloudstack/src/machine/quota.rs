//! Checks quotas before a deployment, so that the error can name the exhausted limit.

use capwasm_sdk::{Error, Result};

use crate::cloud::response_types::{Account, Domain, Limits, Project, ServiceOffering};
use crate::cloud::{Cloud, Role};
use crate::kinds::MachineSpec;

/// Fails if the VM would exceed a quota. Nothing is cached, because limits and usage change.
pub fn check(cloud: &Cloud, offering: &ServiceOffering, spec: &MachineSpec) -> Result<()> {
    let detail = |key: &str| spec.details.get(key)?.trim().parse().ok();
    let cpus = offering.cpunumber.or_else(|| detail("cpuNumber"));
    let memory = offering.memory.or_else(|| detail("memory"));
    let needs = [
        ("cpuavailable", "CPUs", cpus),
        ("memoryavailable", "MiB of memory", memory),
        ("vmavailable", "VM", Some(1)),
    ];
    for (holder, limits) in applicable(cloud)? {
        for (key, unit, needed) in needs {
            // A value that is not a number is `Unlimited`.
            let left = limits
                .get(key)
                .and_then(|left| left.as_str()?.parse::<i64>().ok());
            if let Some((needed, left)) = needed.zip(left).filter(|(needed, left)| needed > left) {
                let message =
                    format!("{needed} {unit} needed, and the quota of {holder} has {left} left");
                return Err(Error::new("QuotaExceeded", message));
            }
        }
    }
    Ok(())
}

fn applicable(cloud: &Cloud) -> Result<Vec<(String, Limits)>> {
    let identity = &cloud.identity;
    let mut limits = Vec::new();
    let mut domain_id = identity.domain_id.clone();
    if identity.project_id.is_empty() {
        let query = cloud.query::<Account>().with("domainid", &domain_id);
        let account = cloud.named(query, &identity.account, |_: &Account| true)?;
        limits.extend(account.map(|it| (format!("account {}", it.name), it.limits)));
    } else if let Some(project) = cloud.get::<Project>(&identity.project_id)? {
        domain_id = project.domainid;
        limits.push((format!("project {}", project.name), project.limits));
    }
    // An ordinary user cannot read its domain's quota, although the server enforces it.
    if identity.secret_role != Role::User && !domain_id.is_empty() {
        let domain = cloud.with_secret_keys().get::<Domain>(&domain_id)?;
        limits.extend(domain.map(|it| (format!("domain {}", it.path), it.limits)));
    }
    Ok(limits)
}
