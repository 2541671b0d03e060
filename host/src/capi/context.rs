//! Finds and reads a subject's Machine and Cluster.

use std::sync::Arc;

use serde_json::Value;

use super::controller_spec::Role;
use super::core_api::{self, CoreKind, Fields, VERSIONS};
use super::gates::{self, CLUSTER_FIELDS, CoreObjects, MACHINE_FIELDS};
use super::metadata::core_owner;
use super::subject_writer::Subject;
use crate::kube::names::is_object_name;
use crate::kube::{Cache, CallResult, Code, Freshness, Key, Tracker};

/// The Machine and Cluster that the subject names, whether or not they exist.
pub struct Context {
    cache: Arc<Cache>,
    role: Role,
    machine: Option<Key>,
    cluster: Option<Key>,
}

impl Context {
    /// Finds the Machine and Cluster, and reads and subscribes to the fields that the gates need.
    pub async fn look_up(
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        subject: &Subject,
        freshness: Freshness,
    ) -> CallResult<(Self, CoreObjects)> {
        let key = &subject.stored().key;
        let object = subject.staged.base();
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
        let mut machine = None;
        if context.role == Role::InfraMachine {
            let read = context.read(tracker, CoreKind::Machine, &MACHINE_FIELDS, freshness);
            machine = read.await?;
        }
        context.cluster = sibling(gates::cluster_name(context.role, object, machine.as_ref()));
        let read = context.read(tracker, CoreKind::Cluster, &CLUSTER_FIELDS, freshness);
        let cluster = read.await?;
        Ok((context, CoreObjects { machine, cluster }))
    }

    /// Reads the subject's Cluster, with only its labels.
    pub async fn cluster_labels(
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        subject: &Subject,
    ) -> CallResult<Option<Value>> {
        let cached = Freshness::Cached;
        let (context, _) = Self::look_up(tracker, cache, subject, cached).await?;
        let read = context.read(tracker, CoreKind::Cluster, &["metadata.labels"], cached);
        read.await
    }

    pub fn cluster(&self) -> Option<&Key> {
        self.cluster.as_ref()
    }

    /// Reads the Cluster or Machine. `paths` and the result follow v1beta2, whichever is served.
    pub async fn read(
        &self,
        tracker: &mut Tracker,
        kind: CoreKind,
        paths: &[impl AsRef<str> + Sync],
        freshness: Freshness,
    ) -> CallResult<Option<Value>> {
        let key = match kind {
            CoreKind::Cluster => &self.cluster,
            CoreKind::Machine => &self.machine,
        };
        let Some(key) = key else { return Ok(None) };
        let name = core_api::kind(kind);
        let discovery = self.cache.discover(core_api::GROUP, name, &VERSIONS);
        let resource = match discovery.await {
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
