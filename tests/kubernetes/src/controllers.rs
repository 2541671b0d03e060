//! The work of kube-controller-manager: garbage collection, the deletion of namespaces and CRDs,
//! and the aggregation of ClusterRoles. All of it is done before the next request is answered.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use crate::{
    auth::User,
    json::Json,
    kinds::{self, CLUSTER_ROLES, CRDS, NAMESPACES, crd},
    metadata::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER},
    resource::Resource,
    selector::matches_labels,
    state::State,
    status::{Result, Status},
    store::Object,
    write::Write,
};

/// A stored object with its resource.
#[derive(Clone)]
struct Entry {
    resource: Arc<Resource>,
    object: Object,
}

impl Entry {
    fn owners(&self) -> &[Value] {
        self.object["metadata"]["ownerReferences"].items()
    }

    fn waits_for(&self, finalizer: &str) -> bool {
        self.object.is_terminating() && self.object["metadata"]["finalizers"].has(finalizer)
    }
}

enum Step {
    Delete,
    DeleteInForeground,
    /// Sets the field with this parent and name.
    Set(&'static str, &'static str, Value),
    SetRules(Vec<Value>),
}

impl State {
    /// Runs until there is no more work. A step that admission refuses is tried again after the
    /// next request.
    pub fn run_controllers(&mut self) {
        let mut was_refused = false;
        while std::mem::take(&mut self.has_controller_work) {
            was_refused = false;
            let entries = self.entries();
            let cluster = Cluster::new(&entries, &self.resources);
            let steps = entries
                .iter()
                .filter_map(|it| Some((it, cluster.next_step(it)?)));
            for (entry, step) in Vec::from_iter(steps) {
                if let Err(status) = self.take_step(entry, step) {
                    was_refused = true;
                    if status.code == Status::UNSUPPORTED {
                        self.unsupported.push(status.message);
                    }
                }
            }
        }
        self.has_controller_work = was_refused;
    }

    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for resource in self.resources.iter().filter(|it| it.is_storage_version()) {
            entries.extend(self.store.list(&resource.id()).map(|object| Entry {
                resource: resource.clone(),
                object: object.clone(),
            }));
        }
        entries
    }

    fn take_step(&mut self, Entry { resource, object }: &Entry, step: Step) -> Result<()> {
        let user = User::controller();
        let write = Write::new(&user, resource, object.namespace());
        let mut changed = Value::clone(object);
        match step {
            Step::Delete => return self.delete(&write, object, "").map(drop),
            Step::DeleteInForeground => return self.delete(&write, object, "Foreground").map(drop),
            Step::SetRules(rules) => changed["rules"] = rules.into(),
            Step::Set(parent, field, value) => {
                changed[parent][field] = value;
                changed[parent].omit_empty(&[field]);
            }
        }
        if changed.is_terminating() && !kinds::has_finalizers(&changed) {
            self.remove(resource, object);
            return Ok(());
        }
        self.save(&write, changed, Some(object)).map(drop)
    }
}

/// All objects at one moment.
struct Cluster<'a> {
    entries: &'a [Entry],
    resources: &'a [Arc<Resource>],
    entries_by_uid: HashMap<&'a str, &'a Entry>,
    /// The names of the namespaces and the CRDs that are being deleted.
    terminating_namespaces: Vec<&'a str>,
    terminating_crds: Vec<&'a str>,
}

impl<'a> Cluster<'a> {
    fn new(entries: &'a [Entry], resources: &'a [Arc<Resource>]) -> Self {
        let terminating = |id: &str| {
            let terminating = entries.iter().filter(|it| it.object.is_terminating());
            let of_resource = terminating.filter(|it| it.resource.id() == id);
            of_resource.map(|it| it.object.name()).collect()
        };
        Self {
            entries,
            resources,
            entries_by_uid: entries.iter().map(|it| (it.object.uid(), it)).collect(),
            terminating_namespaces: terminating(NAMESPACES),
            terminating_crds: terminating(CRDS),
        }
    }

    fn next_step(&self, entry: &Entry) -> Option<Step> {
        if entry.object.is_terminating() {
            return self.release_orphan(entry).or_else(|| self.finalize(entry));
        }
        if self
            .terminating_namespaces
            .contains(&entry.object.namespace())
            || self
                .terminating_crds
                .iter()
                .any(|&it| it == entry.resource.id())
        {
            return Some(Step::Delete);
        }
        self.release_orphan(entry)
            .or_else(|| self.collect_garbage(entry))
            .or_else(|| self.aggregate(entry))
    }

    /// The owner that a reference of `dependent` names. One in another namespace does not count.
    fn owner(&self, dependent: &Entry, reference: &Value) -> Option<&Entry> {
        let owner = *self.entries_by_uid.get(reference["uid"].text())?;
        let is_visible = ["", dependent.object.namespace()].contains(&owner.object.namespace());
        is_visible.then_some(owner)
    }

    fn release_orphan(&self, entry: &Entry) -> Option<Step> {
        keep_owners(entry, |reference| {
            let owner = self.owner(entry, reference);
            !owner.is_some_and(|owner| owner.waits_for(ORPHAN_FINALIZER))
        })
    }

    fn collect_garbage(&self, entry: &Entry) -> Option<Step> {
        // The real collector leaves an object alone while it cannot look up one of its owners.
        let can_look_up = |reference: &Value| {
            self.resources.iter().any(|resource| {
                reference["kind"] == resource.kind
                    && reference["apiVersion"] == resource.api_version()
                    && resource.is_served()
                    && (entry.resource.namespaced || !resource.namespaced)
            })
        };
        let is_live = |reference: &Value| {
            let owner = self.owner(entry, reference);
            owner.is_some_and(|owner| !owner.waits_for(FOREGROUND_FINALIZER))
        };
        let owners = entry.owners();
        if owners.iter().all(is_live) || !owners.iter().all(can_look_up) {
            None
        } else if owners.iter().any(is_live) {
            keep_owners(entry, is_live)
        } else if owners.iter().any(|it| self.owner(entry, it).is_some())
            && self.references_to(entry).next().is_some()
        {
            Some(Step::DeleteInForeground)
        } else {
            Some(Step::Delete)
        }
    }

    fn references_to(&self, owner: &Entry) -> impl Iterator<Item = &Value> {
        let references = self.entries.iter().flat_map(Entry::owners);
        references.filter(|reference| reference["uid"] == owner.object.uid())
    }

    /// Removes a finalizer of Kubernetes itself once the objects that it waits for are gone.
    fn finalize(&self, entry: &Entry) -> Option<Step> {
        let name = entry.object.name();
        if entry.resource.id() == NAMESPACES && entry.object["spec"]["finalizers"].is_array() {
            let is_empty = self.entries.iter().all(|it| it.object.namespace() != name);
            return is_empty.then(|| Step::Set("spec", "finalizers", json!([])));
        }
        let is_done = |finalizer: &str| match finalizer {
            ORPHAN_FINALIZER => self.references_to(entry).next().is_none(),
            FOREGROUND_FINALIZER => self
                .references_to(entry)
                .all(|reference| reference["blockOwnerDeletion"] != true),
            crd::CLEANUP_FINALIZER => self.entries.iter().all(|it| it.resource.id() != name),
            _ => false,
        };
        let finalizers = &entry.object["metadata"]["finalizers"];
        let remaining = Value::from_iter(finalizers.texts().filter(|it| !is_done(it)));
        (remaining != *finalizers).then_some(Step::Set("metadata", "finalizers", remaining))
    }

    fn aggregate(&self, entry: &Entry) -> Option<Step> {
        let selectors = entry.object.get("aggregationRule")?["clusterRoleSelectors"].items();
        if entry.resource.id() != CLUSTER_ROLES {
            return None;
        }
        let mut rules = Vec::new();
        for selector in selectors {
            let parts = self.entries.iter().filter(|part| {
                Arc::ptr_eq(&part.resource, &entry.resource)
                    && part.object.name() != entry.object.name()
                    && matches_labels(selector, &part.object)
            });
            for rule in parts.flat_map(|part| part.object["rules"].items()) {
                if !rules.contains(rule) {
                    rules.push(rule.clone());
                }
            }
        }
        (rules != entry.object["rules"].items()).then_some(Step::SetRules(rules))
    }
}

/// The step that removes the owner references which fail `keep`, if there are any.
fn keep_owners(entry: &Entry, keep: impl Fn(&Value) -> bool) -> Option<Step> {
    let owners = entry.owners();
    if owners.iter().all(&keep) {
        return None;
    }
    let kept = owners.iter().filter(|&it| keep(it)).cloned().collect();
    Some(Step::Set("metadata", "ownerReferences", kept))
}
