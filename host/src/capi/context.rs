//! Finds and reads a subject's Machine and Cluster.

use std::sync::Arc;

use serde_json::Value;

use super::controller_spec::Role;
use super::core::{self, Fields, Relative};
use super::gates::{self, Relatives};
use super::metadata::core_owner;
use super::subject::Subject;
use crate::kube::cache::{Cache, Freshness, Tracker};
use crate::kube::error::{CallResult, Code};
use crate::kube::names::is_object_name;
use crate::kube::selection::Key;

/// Which Machine and Cluster the subject names, whether or not they exist.
pub struct Context {
    cache: Arc<Cache>,
    role: Role,
    machine: Option<Key>,
    cluster: Option<Key>,
}

impl Context {
    /// Also reads as much of both as the gates need.
    pub async fn look_up(
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        subject: &Subject,
        freshness: Freshness,
    ) -> CallResult<(Self, Relatives)> {
        let (key, object) = (&subject.stored().key, subject.staged.base());
        let sibling = |name: Option<&str>| {
            let usable = name.filter(|name| key.namespace().is_some() && is_object_name(name));
            usable.map(|name| key.sibling(name))
        };
        let mut context = Self {
            cache: Arc::clone(cache),
            role: subject.binding.spec.role,
            machine: sibling(core_owner(object, "Machine")),
            cluster: None,
        };
        let machine = match context.role {
            Role::InfraMachine => {
                context
                    .read(
                        tracker,
                        Relative::Machine,
                        &gates::MACHINE_FIELDS,
                        freshness,
                    )
                    .await?
            }
            Role::InfraCluster | Role::Plain => None,
        };
        context.cluster = sibling(gates::cluster_name(context.role, object, machine.as_ref()));
        let cluster = context.read(
            tracker,
            Relative::Cluster,
            &gates::CLUSTER_FIELDS,
            freshness,
        );
        let cluster = cluster.await?;
        Ok((context, Relatives { machine, cluster }))
    }

    /// The subject's Cluster, with just its labels.
    pub async fn cluster_labels(
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        subject: &Subject,
    ) -> CallResult<Option<Value>> {
        let (context, _) = Self::look_up(tracker, cache, subject, Freshness::Cached).await?;
        (context.read(
            tracker,
            Relative::Cluster,
            &["metadata.labels"],
            Freshness::Cached,
        ))
        .await
    }

    pub fn cluster(&self) -> Option<&Key> {
        self.cluster.as_ref()
    }

    /// `paths` and the result are in the shape of v1beta2.
    pub async fn read(
        &self,
        tracker: &mut Tracker,
        relative: Relative,
        paths: &[impl AsRef<str> + Sync],
        freshness: Freshness,
    ) -> CallResult<Option<Value>> {
        let key = match relative {
            Relative::Cluster => &self.cluster,
            Relative::Machine => &self.machine,
        };
        let Some(key) = key else { return Ok(None) };
        let resource = match self
            .cache
            .discover(core::GROUP, core::kind(relative), &core::VERSIONS)
            .await
        {
            // A plain controller can do without Cluster API.
            Err(error) if error.code == Code::UnknownKind && self.role == Role::Plain => {
                return Ok(None);
            }
            found => found?.resource,
        };
        let fields = Fields::new(paths, &resource.version)?;
        let found = tracker.get(&self.cache, &resource, key, fields.source(), freshness);
        Ok(found.await?.map(|object| fields.extract(object.value())))
    }
}
