//! Finds out which kinds a cluster serves, group by group as they are needed.
//!
//! kube's own discovery takes time that is quadratic in the length of a reply, and a tenant's
//! kubeconfig can name a server that sends a very long one.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use lru::LruCache;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::api::{Api, Request};
use super::resource::Resource;
use crate::kube::error::{CallResult, Code, if_found};
use crate::kube::names::{is_dns_label, is_dns_subdomain, qualified};
use crate::kube::quota::Charge;

/// An upgrade of Cluster API is noticed after this long at the latest.
const FOUND_KIND_TTL: Duration = Duration::from_secs(60);
/// Bounds the requests that passes looking for a missing kind can cause.
const MISSING_KIND_TTL: Duration = Duration::from_millis(200);

/// A plugin can ask for any number of groups that do not exist.
const MAX_GROUPS: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");

/// The bytes that a served resource takes in addition to its names.
const RESOURCE_OVERHEAD: usize = 192;

/// The lock lets one caller ask while the others wait for its answer.
type Slot = Arc<tokio::sync::Mutex<Option<Group>>>;

pub struct Discovery {
    groups: Mutex<LruCache<String, Slot>>,
}

impl Default for Discovery {
    fn default() -> Self {
        let groups = Mutex::new(LruCache::sparse(MAX_GROUPS));
        Self { groups }
    }
}

struct Group {
    fetched_at: Instant,
    /// The preferred version comes first.
    resources: Vec<Arc<Resource>>,
    /// Each has the form `version/plural/subresource`.
    subresources: Vec<String>,
    _charge: Charge,
}

pub struct Discovered {
    pub resource: Arc<Resource>,
    pub has_status: bool,
}

impl Discovery {
    /// Finds `kind` in the first of `versions` that is served, or in any if none are given.
    pub async fn find(
        &self,
        api: &Api,
        group: &str,
        kind: &str,
        versions: &[&str],
    ) -> CallResult<Discovered> {
        let unknown = || {
            let versions = match versions {
                [] => String::new(),
                _ => format!(" in version {}", versions.join(" or ")),
            };
            let kind = qualified(kind, group);
            Code::UnknownKind.because(format!("the cluster serves no {kind}{versions}"))
        };
        if !group.is_empty() && !is_dns_subdomain(group) {
            return Err(unknown());
        }
        let slot = self.slot(group);
        let mut slot = slot.lock().await;
        if slot.as_ref().is_some_and(Group::is_served) {
            self.groups.lock().promote(group);
        }
        let known = slot.as_ref().and_then(|group| group.find(kind, versions));
        let ttl = known.as_ref().map_or(MISSING_KIND_TTL, |_| FOUND_KIND_TTL);
        let age = slot.as_ref().map(|group| group.fetched_at.elapsed());
        if age.is_some_and(|age| age < ttl) {
            return known.ok_or_else(unknown);
        }
        match Group::ask(api, group).await {
            Ok(answer) => {
                if answer.is_served() {
                    self.groups.lock().promote(group);
                }
                slot.insert(answer).find(kind, versions).ok_or_else(unknown)
            }
            Err(error) => {
                let action = format!("looking up {}", qualified(kind, group));
                known.ok_or_else(|| error.during(action))
            }
        }
    }

    /// Drops what is known of a group, after one of its resources has turned out to be gone.
    pub fn forget(&self, group: &str) {
        self.groups.lock().pop(group);
    }

    /// A group is the next to be evicted until it proves to be served. An object can name any
    /// group, and those that tenants make up must not push out the real ones.
    fn slot(&self, group: &str) -> Slot {
        let mut groups = self.groups.lock();
        if let Some(slot) = groups.peek(group) {
            return Arc::clone(slot);
        }
        let slot = Slot::default();
        groups.put(group.into(), Arc::clone(&slot));
        groups.demote(group);
        slot
    }
}

impl Group {
    async fn ask(api: &Api, group: &str) -> CallResult<Self> {
        let versions = if group.is_empty() {
            vec!["v1".to_owned()]
        } else {
            let found: APIGroup = get_or_default(api, format!("/apis/{group}")).await?;
            let versions = found.versions.into_iter().map(|served| served.version);
            versions.filter(|version| is_dns_label(version)).collect()
        };
        let mut resources = Vec::new();
        let mut subresources = Vec::new();
        let mut charge = api.account.empty_charge();
        for version in versions {
            let path = match group {
                "" => "/api/v1".into(),
                _ => format!("/apis/{group}/{version}"),
            };
            let list: APIResourceList = get_or_default(api, path).await?;
            for found in list.resources {
                let texts = [group, &version, &found.kind, &found.name];
                charge.grow(RESOURCE_OVERHEAD + texts.map(str::len).iter().sum::<usize>())?;
                if found.name.contains('/') {
                    subresources.push(format!("{version}/{}", found.name));
                } else if is_dns_label(&found.name) {
                    resources.push(Arc::new(Resource {
                        group: group.into(),
                        version: version.clone(),
                        kind: found.kind,
                        plural: found.name,
                        namespaced: found.namespaced,
                    }));
                }
            }
        }
        Ok(Self {
            fetched_at: Instant::now(),
            resources,
            subresources,
            _charge: charge,
        })
    }

    fn is_served(&self) -> bool {
        !self.resources.is_empty()
    }

    fn find(&self, kind: &str, versions: &[&str]) -> Option<Discovered> {
        let served = self.resources.iter().filter(|found| found.kind == kind);
        let in_version = |&version: &&str| served.clone().find(|it| it.version == version);
        let resource = match versions {
            [] => served.clone().next(),
            _ => versions.iter().find_map(in_version),
        }?;
        let status = format!("{}/{}/status", resource.version, resource.plural);
        Some(Discovered {
            has_status: self.subresources.contains(&status),
            resource: Arc::clone(resource),
        })
    }
}

async fn get_or_default<T: DeserializeOwned + Default>(api: &Api, path: String) -> CallResult<T> {
    Ok(if_found(api.json(Request::get(path)).await)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_groups_do_not_push_out_those_that_were_there_before() {
        let discovery = Discovery::default();
        let served = discovery.slot("served.example");
        for number in 0..2 * MAX_GROUPS.get() {
            discovery.slot(&format!("made-up-{number}.example"));
        }
        assert!(Arc::ptr_eq(&served, &discovery.slot("served.example")));
        assert_eq!(discovery.groups.lock().len(), MAX_GROUPS.get());
    }
}
