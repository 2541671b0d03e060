//! Reading and writing objects of one kind.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Kind, LabelSelector, Metadata, Object, Operator, Resource};
use crate::Result;
use crate::host::{self, Query, Scope};
use crate::runtime::EventType;

/// An object that changes more often than this is left to the host's backoff.
const CONFLICT_RETRIES: u32 = 4;

/// Objects of one kind, in the subject's namespace of the management cluster unless told
/// otherwise.
///
/// Reads are subscriptions, so ask for little: filter lists here and not in your own code,
/// and name the [`fields`](Self::fields) that you need. No read is older than a write
/// that the API server has acknowledged to this host.
///
/// ```no_run
/// use capwasm_sdk::kube::{Api, Kind};
///
/// # fn example() -> capwasm_sdk::Result<()> {
/// let nodes = Api::untyped(Kind::new("", "v1", "Node", "nodes").cluster_scoped())
///     .workload()
///     .label("example.com/rack", "7")
///     .fields(["spec.unschedulable"]);
/// for mut node in nodes.list()? {
///     node["spec"]["unschedulable"] = true.into();
///     nodes.update(&mut node)?;
/// }
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Api<T = Value> {
    query: Query,
    only_if_unchanged: bool,
    body: PhantomData<fn() -> T>,
}

/// A part of a list.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page<T = Value> {
    /// Sorted by namespace, then name.
    pub items: Vec<Object<T>>,
    /// Leads to the next page, which may be empty.
    pub cursor: Option<String>,
}

impl<T: Resource> Api<T> {
    /// The objects that `T` models.
    pub fn new() -> Self {
        Self::of(T::KIND)
    }
}

impl Api {
    /// Objects of any kind, as JSON.
    pub fn untyped(kind: Kind) -> Self {
        Self::of(kind)
    }
}

impl<T> Api<T> {
    /// Objects of a kind chosen at run time, read as `T`.
    pub fn of(kind: Kind) -> Self {
        Self {
            query: Query::new(kind),
            only_if_unchanged: false,
            body: PhantomData,
        }
    }

    /// Uses this namespace. An empty one, as in a reference that leaves it out, means
    /// the subject's.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.query.scope = match namespace {
            "" => Scope::SubjectsNamespace,
            _ => Scope::Namespace(namespace.to_owned()),
        };
        self
    }

    /// Lists across namespaces.
    pub fn all_namespaces(mut self) -> Self {
        self.query.scope = Scope::AllNamespaces;
        self
    }

    /// Uses the workload cluster of the subject's Cluster. While that cannot be reached,
    /// calls fail at once with `NotSent`, and the subject is woken when it recovers.
    pub fn workload(mut self) -> Self {
        self.query.workload = true;
        self
    }

    /// Asks the API server instead of trusting the cache. It still subscribes.
    pub fn live(mut self) -> Self {
        self.query.live = true;
        self
    }

    /// Gets and lists only what is open to the subject's namespace: its own objects, those that
    /// their owners share with it, and those without a namespace unless they are confined to others.
    pub fn only_shared(mut self) -> Self {
        self.query.only_shared = true;
        self
    }

    /// Reads only these field paths, and an object's identity. Only a change in them
    /// wakes the subject. Further calls add to them.
    pub fn fields(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.query.fields.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Reads only which objects exist, so that no change to one wakes the subject.
    pub fn names_only(self) -> Self {
        self.fields(["metadata.name"])
    }

    /// Lists objects whose label has this value.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.where_label(key, Operator::In, &[value])
    }

    /// Lists objects whose label passes a test.
    pub fn where_label(mut self, key: &str, operator: Operator, values: &[&str]) -> Self {
        let values = values.iter().map(|&value| value.to_owned()).collect();
        self.query
            .label_filters
            .push((key.to_owned(), operator, values));
        self
    }

    /// Lists objects that a selector picks. One that Kubernetes would refuse is an error
    /// with the reason `InvalidSelector`.
    pub fn selector(mut self, selector: &LabelSelector) -> Result<Self> {
        self.query.label_filters.extend(selector.filters()?);
        Ok(self)
    }

    /// Lists objects whose field has this string, number or boolean.
    pub fn field(self, path: &str, value: impl Into<Value>) -> Self {
        self.where_field(path, Operator::In, &[value.into()])
    }

    /// Lists objects whose field passes a test.
    pub fn where_field(mut self, path: &str, operator: Operator, values: &[Value]) -> Self {
        self.query
            .field_filters
            .push((path.to_owned(), operator, values.to_vec()));
        self
    }

    /// Lists objects that have this annotation.
    pub fn with_annotation(self, key: &str) -> Self {
        self.where_field(&annotation_path(key), Operator::Exists, &[])
    }

    /// Lists objects that lack this annotation.
    pub fn without_annotation(self, key: &str) -> Self {
        self.where_field(&annotation_path(key), Operator::DoesNotExist, &[])
    }

    /// Lists objects that are not being deleted.
    pub fn not_deleting(self) -> Self {
        self.where_field("metadata.deletionTimestamp", Operator::DoesNotExist, &[])
    }

    /// Lists at most this many objects. Those beyond wake nobody.
    pub fn limit(mut self, limit: u32) -> Self {
        self.query.limit = Some(limit);
        self
    }

    /// Sends updates to this subresource, such as `approval`.
    pub fn subresource(mut self, name: &str) -> Self {
        self.query.subresource = Some(name.to_owned());
        self
    }

    /// Makes updates and deletes fail with a conflict if the object has changed at all
    /// since it was read, as a claim on it must.
    pub fn if_unchanged(mut self) -> Self {
        self.only_if_unchanged = true;
        self
    }

    /// Deletes the very object that was read, and never a successor of the same name.
    /// [`Metadata::named`] deletes by name alone.
    ///
    /// Returns true if it is gone, and false while finalizers hold it.
    pub fn delete(&self, object: &Metadata) -> Result<bool> {
        let query = self.to_write(object, self.only_if_unchanged);
        host::with(|host| host.delete(&query))
    }

    /// Records an event on an object of the management cluster that the plugin may `get`.
    pub fn event(
        &self,
        object: &Metadata,
        type_: EventType,
        reason: &str,
        message: &str,
    ) -> Result<()> {
        let query = self.about(object);
        host::with(|host| host.event_on(&query, type_, reason, message))
    }

    /// The query for one object, with nothing that shapes a read.
    fn about(&self, object: &Metadata) -> Query {
        Query {
            scope: match (&*object.namespace, &self.query.scope) {
                ("", Scope::AllNamespaces) => Scope::SubjectsNamespace,
                ("", scope) => scope.clone(),
                (namespace, _) => Scope::Namespace(namespace.to_owned()),
            },
            name: Some(object.name.clone()),
            workload: self.query.workload,
            ..Query::new(self.query.kind.clone())
        }
    }

    fn to_write(&self, object: &Metadata, conditional: bool) -> Query {
        Query {
            uid: Some(object.uid.clone()).filter(|uid| !uid.is_empty()),
            resource_version: conditional.then(|| object.resource_version.clone()),
            ..self.about(object)
        }
    }
}

impl<T: DeserializeOwned> Api<T> {
    /// The object of this name, if it exists. Filters do not apply.
    pub fn get(&self, name: &str) -> Result<Option<Object<T>>> {
        let query = Query {
            live: self.query.live,
            only_shared: self.query.only_shared,
            fields: self.query.fields.clone(),
            ..self.about(&Metadata::named(name))
        };
        let stored = host::with(|host| host.get(&query))?;
        stored
            .map(|stored| Object::read(stored, &query.fields))
            .transpose()
    }

    /// The objects that pass the filters, sorted by namespace, then name.
    pub fn list(&self) -> Result<Vec<Object<T>>> {
        Ok(self.page(None)?.items)
    }

    /// Whether any object passes the filters. No change to its fields wakes the subject.
    pub fn any(self) -> Result<bool> {
        Ok(!self.names_only().limit(1).list()?.is_empty())
    }

    /// Up to [`limit`](Self::limit) objects, from the start or after an earlier page.
    pub fn page(&self, cursor: Option<String>) -> Result<Page<T>> {
        let query = Query {
            cursor,
            subresource: None,
            ..self.query.clone()
        };
        let (items, cursor) = host::with(|host| host.list(&query))?;
        let items = items
            .into_iter()
            .map(|stored| Object::read(stored, &query.fields));
        Ok(Page {
            items: items.collect::<Result<_>>()?,
            cursor,
        })
    }
}

impl<T: Serialize + DeserializeOwned> Api<T> {
    /// Creates an object and returns it as stored. Its status is not sent, since the API
    /// server would ignore it.
    pub fn create(&self, object: &Object<T>) -> Result<Object<T>> {
        let mut new = object.to_value()?;
        take_status(&mut new);
        if let Some(api_version) = self.query.kind.api_version() {
            new["apiVersion"] = api_version.into();
            new["kind"] = self.query.kind.name().into();
        }
        let query = self.about(&object.metadata);
        Object::read(host::with(|host| host.create(&query, &new))?, &[])
    }

    /// Like [`create`](Self::create), but `None` if the name is taken.
    pub fn create_if_absent(&self, object: &Object<T>) -> Result<Option<Object<T>>> {
        match self.create(object) {
            Err(error) if error.is_already_exists() => Ok(None),
            created => created.map(Some),
        }
    }

    /// Writes your edits of an object, and nothing if there are none: first its metadata
    /// and spec, then its status through that subresource.
    ///
    /// It fails with a conflict if another object has taken the name. If the edits replace
    /// an array, it does so after any change since the read.
    pub fn update(&self, object: &mut Object<T>) -> Result<()> {
        let Some(mut patch) = object.changes()? else {
            return Ok(());
        };
        let conditional = object.replaces_array(&patch)? || self.only_if_unchanged;
        let steps = match self.query.subresource.clone() {
            Some(subresource) => vec![(Some(subresource), patch)],
            None => {
                let status = take_status(&mut patch);
                let rest = (patch != json!({})).then_some((None, patch));
                rest.into_iter()
                    .chain(status.map(|status| (Some("status".to_owned()), status)))
                    .collect()
            }
        };

        let mut reply = Value::Null;
        for (subresource, mut patch) in steps {
            let query = Query {
                subresource,
                ..self.to_write(&object.metadata, conditional)
            };
            reply = host::with(|host| host.patch(&query, &patch))?;
            // After an unconditional write the new version may cover changes that we have
            // not seen, so it is only taken together with the whole object, below.
            if conditional && let Some(version) = reply["metadata"]["resourceVersion"].as_str() {
                version.clone_into(&mut object.metadata.resource_version);
                patch["metadata"]["resourceVersion"] = version.into();
            }
            object.mark_sent(&patch);
        }
        // A plugin that may not `get` the object is told its identity only.
        if reply["metadata"]["creationTimestamp"].is_string() {
            *object = Object::read(reply, &[])?;
        }
        Ok(())
    }

    /// Edits an object that others write too, where the edit is right only in some states.
    ///
    /// `edit` says whether the object is in such a state, and its changes are written only
    /// to the version that it saw. After a conflict it runs again on what the API server
    /// has, a few times. Returns false if it declined, or the object is gone or replaced.
    ///
    /// An edit of both `status` and the rest is two writes, so it may see its own first.
    pub fn modify(
        &self,
        object: &mut Object<T>,
        mut edit: impl FnMut(&mut Object<T>) -> bool,
    ) -> Result<bool> {
        let api = self.clone().namespace(&object.metadata.namespace);
        let api = api.if_unchanged().live();
        let mut retries = 0..CONFLICT_RETRIES;
        while edit(object) {
            match api.update(object) {
                Ok(()) => return Ok(true),
                Err(error) if error.is_not_found() => break,
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                Err(error) => return Err(error),
            }
            match api.get(&object.metadata.name)? {
                Some(fresh) if fresh.metadata.uid == object.metadata.uid => *object = fresh,
                _ => break,
            }
        }
        Ok(false)
    }
}

fn annotation_path(key: &str) -> String {
    format!("metadata.annotations.{}", super::escape_key(key))
}

/// Moves `status` into a document of its own.
fn take_status(object: &mut Value) -> Option<Value> {
    let status = object.as_object_mut()?.remove("status")?;
    Some(json!({ "status": status }))
}

impl<T: Resource> Default for Api<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Api<T> {
    fn clone(&self) -> Self {
        Self {
            query: self.query.clone(),
            ..*self
        }
    }
}
