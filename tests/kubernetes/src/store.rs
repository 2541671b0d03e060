//! The objects and the history of their changes, in the place of etcd.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde_json::Value;
use tokio::sync::watch;

use crate::json::Json;

pub type Object = Arc<Value>;

#[derive(Default)]
pub struct Store {
    /// The resource version of the latest change to any object.
    pub revision: u64,
    tables: HashMap<String, Table>,
}

/// The objects of one resource.
#[derive(Default)]
pub struct Table {
    objects_by_namespace_and_name: BTreeMap<(String, String), Object>,
    history: Vec<Change>,
    /// A watch cannot start before this revision.
    pub oldest_revision: u64,
    /// It signals each change, and is dropped to end the open watches.
    pub changed: watch::Sender<()>,
}

pub struct Change {
    pub revision: u64,
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Table {
    pub fn changes_after(&self, revision: u64) -> &[Change] {
        let start = self
            .history
            .partition_point(|change| change.revision <= revision);
        &self.history[start..]
    }
}

impl Store {
    pub fn table(&mut self, resource: &str) -> &mut Table {
        self.tables.entry(resource.into()).or_default()
    }

    pub fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<&Object> {
        let objects = &self.tables.get(resource)?.objects_by_namespace_and_name;
        objects.get(&(namespace.into(), name.into()))
    }

    /// The objects of a resource, sorted by namespace and name.
    pub fn list(&self, resource: &str) -> impl Iterator<Item = &Object> + use<'_> {
        let table = self.tables.get(resource).into_iter();
        table.flat_map(|table| table.objects_by_namespace_and_name.values())
    }

    /// Stores the object under a new resource version.
    pub fn put(&mut self, resource: &str, mut object: Value) -> Object {
        object["metadata"]["resourceVersion"] = (self.revision + 1).to_string().into();
        let object = Arc::new(object);
        self.change(resource, &object, Some(object.clone()));
        object
    }

    pub fn remove(&mut self, resource: &str, object: &Value) {
        self.change(resource, object, None);
    }

    /// Ends the watches of a resource, and refuses to resume them from an earlier revision.
    pub fn expire_watches(&mut self, resource: &str) {
        let revision = self.revision;
        let table = self.table(resource);
        table.oldest_revision = revision;
        table.changed = watch::Sender::default();
    }

    fn change(&mut self, resource: &str, object: &Value, after: Option<Object>) {
        self.revision += 1;
        let revision = self.revision;
        let table = self.table(resource);
        let key = (object.namespace().into(), object.name().into());
        let objects = &mut table.objects_by_namespace_and_name;
        let before = match &after {
            Some(after) => objects.insert(key, after.clone()),
            None => objects.remove(&key),
        };
        table.history.push(Change {
            revision,
            before,
            after,
        });
        table.changed.send_replace(());
    }
}
