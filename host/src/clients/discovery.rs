//! Which kinds a cluster serves, looked up group by group as they are needed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use parking_lot::Mutex;

use super::api::{Api, Request};
use super::resource::{Resource, group_version_path};
use crate::model::error::{CallResult, Code};
use crate::model::names::{is_dns_subdomain, qualified};

/// How soon an upgrade of Cluster API is noticed, at the latest.
const TRUST_A_HIT: Duration = Duration::from_secs(60);
/// Bounds the requests that passes looking for a missing kind can cause.
const TRUST_A_MISS: Duration = Duration::from_millis(200);

/// A plugin can ask for any number of groups that do not exist.
const MAX_GROUPS: usize = 256;

#[derive(Default)]
pub struct Discovery {
    /// The inner lock lets one caller ask while the others wait for its answer.
    groups: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Group>>>>>,
}

struct Group {
    asked: Instant,
    /// The preferred version comes first.
    resources: Vec<Arc<Resource>>,
    /// As `version/plural/subresource`.
    subresources: Vec<String>,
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
        let slot = {
            let mut groups = self.groups.lock();
            if groups.len() > MAX_GROUPS {
                groups.clear();
            }
            Arc::clone(groups.entry(group.into()).or_default())
        };
        let mut slot = slot.lock().await;
        let known = slot.as_ref().and_then(|group| group.find(kind, versions));
        let trust = if known.is_some() {
            TRUST_A_HIT
        } else {
            TRUST_A_MISS
        };
        if slot
            .as_ref()
            .is_some_and(|group| group.asked.elapsed() < trust)
        {
            return known.ok_or_else(unknown);
        }
        match Group::ask(api, group).await {
            Ok(answer) => slot.insert(answer).find(kind, versions).ok_or_else(unknown),
            Err(error) => {
                let action = format!("looking up {}", qualified(kind, group));
                known.ok_or_else(|| error.during(action))
            }
        }
    }

    /// For when a resource turns out to be served no longer.
    pub fn forget(&self, group: &str) {
        self.groups.lock().remove(group);
    }
}

impl Group {
    async fn ask(api: &Api, group: &str) -> CallResult<Self> {
        let versions = if group.is_empty() {
            vec!["v1".to_owned()]
        } else {
            let found: APIGroup = get_or_default(api, format!("/apis/{group}")).await?;
            found.versions.into_iter().map(|v| v.version).collect()
        };
        let (mut resources, mut subresources) = (Vec::new(), Vec::new());
        for version in versions {
            let path = group_version_path(group, &version);
            let list: APIResourceList = get_or_default(api, path).await?;
            for found in list.resources {
                if found.name.contains('/') {
                    subresources.push(format!("{version}/{}", found.name));
                } else {
                    let api_version = &list.group_version;
                    let new =
                        Resource::new(api_version, &found.kind, &found.name, found.namespaced);
                    resources.push(Arc::new(new));
                }
            }
        }
        Ok(Self {
            asked: Instant::now(),
            resources,
            subresources,
        })
    }

    fn find(&self, kind: &str, versions: &[&str]) -> Option<Discovered> {
        let mut served = self.resources.iter().filter(|found| found.kind == kind);
        let resource = match versions {
            [] => served.next(),
            _ => (versions.iter()).find_map(|&v| served.clone().find(|found| found.version == v)),
        }?;
        let status = format!("{}/{}/status", resource.version, resource.plural);
        Some(Discovered {
            has_status: self.subresources.contains(&status),
            resource: Arc::clone(resource),
        })
    }
}

async fn get_or_default<T>(api: &Api, path: String) -> CallResult<T>
where
    T: serde::de::DeserializeOwned + Default,
{
    match api.json(Request::get(path)).await {
        Err(error) if error.is_not_found() => Ok(T::default()),
        result => result,
    }
}
