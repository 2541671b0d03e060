//! Reading and writing objects of one kind.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Kind, LabelSelector, Metadata, Object, Operator, Resource};
use crate::Result;
use crate::host::{self, Query, Scope};
use crate::runtime::EventType;

/// How often [`Api::modify`] retries after a conflict before it returns the error.
const MAX_CONFLICT_RETRIES: u32 = 4;

/// A client for the objects of one kind. By default it uses the subject's namespace in the
/// management cluster.
///
/// Every read is a subscription: the subject gets another pass when the result would change. To
/// avoid needless passes, filter lists in the query rather than in your own code, and select only
/// the fields that you need. A read always reflects the writes that the API server has acknowledged
/// to this host.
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

/// One page of a list.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page<T = Value> {
    /// The objects, sorted by namespace and then by name.
    pub items: Vec<Object<T>>,
    /// The cursor of the next page. It is set when this page is full, so the next page may be
    /// empty.
    pub cursor: Option<String>,
}

impl<T: Resource> Api<T> {
    /// Creates a client for the kind that `T` models.
    pub fn new() -> Self {
        Self::of(T::KIND)
    }
}

impl Api {
    /// Creates a client that reads and writes objects of `kind` as plain JSON.
    pub fn untyped(kind: Kind) -> Self {
        Self::of(kind)
    }
}

impl<T> Api<T> {
    /// Creates a client for a kind that is chosen at run time, and reads its objects as `T`.
    pub fn of(kind: Kind) -> Self {
        Self {
            query: Query::new(kind),
            only_if_unchanged: false,
            body: PhantomData,
        }
    }

    /// Uses this namespace. An empty string means the subject's namespace, as it does in a
    /// reference.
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

    /// Uses the workload cluster of the subject's Cluster. While that cluster is unreachable, calls
    /// fail at once with the reason `Unreachable`, and the subject gets another pass when it
    /// recovers.
    pub fn workload(mut self) -> Self {
        self.query.workload = true;
        self
    }

    /// Reads from the API server instead of the host's cache. A later change still triggers a pass.
    pub fn live(mut self) -> Self {
        self.query.live = true;
        self
    }

    /// Gets and lists only the objects that the subject's namespace may use. These are its own
    /// objects, objects that another namespace shares with it, and cluster-scoped objects that are
    /// not restricted to other namespaces.
    pub fn only_shared(mut self) -> Self {
        self.query.only_shared = true;
        self
    }

    /// Reads only these field paths, plus the fields that identify the object. Only a change in
    /// these fields triggers another pass. Repeated calls add to the paths.
    pub fn fields(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.query.fields.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Reads only which objects exist, so that changes to their fields trigger no pass.
    pub fn names_only(self) -> Self {
        self.fields(["metadata.name"])
    }

    /// Lists objects whose label has this value.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.where_label(key, Operator::In, &[value])
    }

    /// Lists objects whose label meets a requirement.
    pub fn where_label(mut self, key: &str, operator: Operator, values: &[&str]) -> Self {
        let values = values.iter().map(|&value| value.to_owned()).collect();
        self.query
            .label_filters
            .push((key.to_owned(), operator, values));
        self
    }

    /// Lists objects that match a label selector. A selector that Kubernetes would reject is an
    /// error with the reason `InvalidSelector`.
    pub fn selector(mut self, selector: &LabelSelector) -> Result<Self> {
        self.query.label_filters.extend(selector.filters()?);
        Ok(self)
    }

    /// Lists objects whose field has this string, number or boolean.
    pub fn field(self, path: &str, value: impl Into<Value>) -> Self {
        self.where_field(path, Operator::In, &[value.into()])
    }

    /// Lists objects whose field meets a requirement.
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

    /// Lists at most this many objects. Changes to objects beyond the limit trigger no pass.
    pub fn limit(mut self, limit: u32) -> Self {
        self.query.limit = Some(limit);
        self
    }

    /// Sends updates to this subresource, such as `approval`.
    pub fn subresource(mut self, name: &str) -> Self {
        self.query.subresource = Some(name.to_owned());
        self
    }

    /// Makes writes fail with a conflict if the object has changed in any way since it was read.
    /// Use it to claim an object that others may claim too.
    pub fn if_unchanged(mut self) -> Self {
        self.only_if_unchanged = true;
        self
    }

    /// Sends a JSON merge patch to an object, or to its [`subresource`](Self::subresource). For an
    /// object that you have not read, pass [`Metadata::named`].
    pub fn patch(&self, object: &Metadata, patch: &Value) -> Result<()> {
        let query = Query {
            subresource: self.query.subresource.clone(),
            ..self.write_query(object, self.only_if_unchanged)
        };
        host::with(|host| host.patch(&query, patch)).map(drop)
    }

    /// Deletes the object that was read, and never a newer object with the same name. To delete by
    /// name alone, pass [`Metadata::named`].
    ///
    /// Returns true if the object is gone, and false if finalizers still keep it.
    pub fn delete(&self, object: &Metadata) -> Result<bool> {
        let query = self.write_query(object, self.only_if_unchanged);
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
        let query = self.object_query(object);
        host::with(|host| host.event_on(&query, type_, reason, message))
    }

    /// Returns a query for one object, without this client's filters and field selection.
    fn object_query(&self, object: &Metadata) -> Query {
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

    fn write_query(&self, object: &Metadata, conditional: bool) -> Query {
        Query {
            uid: Some(object.uid.clone()).filter(|uid| !uid.is_empty()),
            resource_version: conditional.then(|| object.resource_version.clone()),
            ..self.object_query(object)
        }
    }
}

impl<T: DeserializeOwned> Api<T> {
    /// Returns the object of this name, if it exists. Filters do not apply.
    pub fn get(&self, name: &str) -> Result<Option<Object<T>>> {
        let query = Query {
            live: self.query.live,
            only_shared: self.query.only_shared,
            fields: self.query.fields.clone(),
            ..self.object_query(&Metadata::named(name))
        };
        let stored = host::with(|host| host.get(&query))?;
        stored
            .map(|stored| Object::read(stored, &query.fields))
            .transpose()
    }

    /// Returns the objects that match the filters, sorted by namespace and then by name.
    pub fn list(&self) -> Result<Vec<Object<T>>> {
        Ok(self.page(None)?.items)
    }

    /// Reports whether any object matches the filters. Changes to its other fields trigger no pass.
    pub fn any(self) -> Result<bool> {
        Ok(!self.names_only().limit(1).list()?.is_empty())
    }

    /// Returns up to [`limit`](Self::limit) objects, from the start or from the cursor of an
    /// earlier page.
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
        new.as_object_mut().map(|members| members.remove("status"));
        if let Some(api_version) = self.query.kind.api_version() {
            new["apiVersion"] = api_version.into();
            new["kind"] = self.query.kind.name().into();
        }
        let query = self.object_query(&object.metadata);
        Object::read(host::with(|host| host.create(&query, &new))?, &[])
    }

    /// Works like [`create`](Self::create), but returns `None` if the name is in use.
    pub fn create_if_absent(&self, object: &Object<T>) -> Result<Option<Object<T>>> {
        match self.create(object) {
            Err(error) if error.is_already_exists() => Ok(None),
            created => created.map(Some),
        }
    }

    /// Writes your edits of an object: first its metadata and spec, and then its status through the
    /// subresource. It sends nothing if there are no edits.
    ///
    /// It fails with a conflict if the object was replaced by another of the same name. If the
    /// edits replace an array, it also fails if the object has changed in any way since it was
    /// read.
    pub fn update(&self, object: &mut Object<T>) -> Result<()> {
        let Some(edit) = object.edit()? else {
            return Ok(());
        };
        let query = Query {
            fields: object.fields.clone(),
            subresource: self.query.subresource.clone(),
            ..self.write_query(&object.metadata, self.only_if_unchanged)
        };
        let mut result = host::with(|host| host.update(&query, &object.stored, &edit))?;
        let is_whole = result["isWhole"] == true;
        let fields = if is_whole { &[] } else { &query.fields[..] };
        *object = Object::read(result["object"].take(), fields)?;
        Ok(())
    }

    /// Edits an object that other controllers also write, when the edit is valid only in some
    /// states.
    ///
    /// `edit` changes the object and returns true, or returns false to decline. Its changes are
    /// written only to the version that it saw. After a conflict, it runs again on the API server's
    /// current object, up to four times. The result is false if `edit` declined, or if the object
    /// was deleted or replaced.
    ///
    /// An edit of both `status` and other fields takes two writes, so on a retry `edit` may see its
    /// own first write.
    pub fn modify(
        &self,
        object: &mut Object<T>,
        mut edit: impl FnMut(&mut Object<T>) -> bool,
    ) -> Result<bool> {
        let api = self.clone().namespace(&object.metadata.namespace);
        let api = api.if_unchanged().live();
        let mut retries = 0..MAX_CONFLICT_RETRIES;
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
