//! The verbs get and list, and the form in which objects are sent.

use std::{borrow::Cow, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    json::Json,
    request::{Request, Target},
    resource::Resource,
    router::Reply,
    selector::Selector,
    state::State,
    status::{Result, Status},
    store::Object,
};

/// The version in which a client asked for objects, and whether it wants only their metadata.
pub struct View {
    pub resource: Arc<Resource>,
    pub metadata_only: bool,
}

impl View {
    pub fn present<'a>(&self, stored: &'a Value) -> Cow<'a, Value> {
        if !self.metadata_only {
            return from_storage(&self.resource, stored);
        }
        let (api_version, kind) = self.api_version_and_kind();
        Cow::Owned(json!({"apiVersion": api_version, "kind": kind, "metadata": stored["metadata"]}))
    }

    pub fn api_version_and_kind(&self) -> (String, &str) {
        if self.metadata_only {
            ("meta.k8s.io/v1".into(), "PartialObjectMetadata")
        } else {
            (self.resource.api_version(), &self.resource.kind)
        }
    }
}

/// Converts a stored object to the version of `resource`. The CRD may have changed since the
/// object was written, so its present schema is applied.
pub fn from_storage<'a>(resource: &Resource, stored: &'a Value) -> Cow<'a, Value> {
    let Some(custom) = resource.custom() else {
        return Cow::Borrowed(stored);
    };
    let mut object = stored.clone();
    custom.storage_schema.prune(&mut object);
    custom.storage_schema.apply_defaults(&mut object);
    if !resource.is_storage_version() {
        custom.schema.prune(&mut object);
    }
    object["apiVersion"] = resource.api_version().into();
    Cow::Owned(object)
}

/// The objects that a list or a watch asks for.
pub struct Query {
    pub view: View,
    namespace: String,
    selector: Selector,
}

impl Query {
    pub fn parse(view: View, request: &Request, target: &Target) -> Result<Self> {
        let labels = request.parameter("labelSelector");
        let fields = request.parameter("fieldSelector");
        Ok(Self {
            selector: Selector::parse(&view.resource, labels, fields)?,
            namespace: target.namespace.clone(),
            view,
        })
    }

    pub fn matches(&self, object: &Value) -> bool {
        (self.namespace.is_empty() || object.namespace() == self.namespace)
            && self.selector.matches(object)
    }
}

/// The result of a list as of one revision. All its pages come from here.
#[derive(Clone)]
pub struct Snapshot {
    revision: u64,
    objects: Vec<Object>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: String,
    kind: String,
    metadata: Value,
    items: Vec<Cow<'a, Value>>,
}

impl State {
    pub fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Object> {
        let id = resource.id();
        let object = self.store.get(&id, namespace, name);
        object.cloned().ok_or_else(|| Status::not_found(&id, name))
    }

    pub fn list(&mut self, query: &Query, request: &Request) -> Result<Reply> {
        let (snapshot, start) = match request.parameter("continue") {
            "" => (self.snapshot(query), 0),
            token => self
                .resume(token)
                .ok_or_else(|| Status::bad_request("invalid continue token"))?,
        };
        let remaining = &snapshot.objects[start..];
        let limit = request.number("limit")?.filter(|&limit| limit > 0);
        let count = limit.map_or(remaining.len(), |limit| remaining.len().min(limit as usize));
        let mut metadata = json!({"resourceVersion": snapshot.revision.to_string()});
        if count < remaining.len() {
            metadata["continue"] = format!("{}-{}", self.snapshots.len(), start + count).into();
            self.snapshots.push(snapshot.clone());
        } else if query.view.resource.custom().is_some() && !query.view.metadata_only {
            metadata["continue"] = "".into();
        }
        let (api_version, kind) = query.view.api_version_and_kind();
        let page = remaining[..count].iter();
        let mut list = List {
            api_version,
            kind: format!("{kind}List"),
            metadata,
            items: page.map(|object| query.view.present(object)).collect(),
        };
        // The items in a list of a built-in kind do not say what they are.
        if query.view.resource.custom().is_none() && !query.view.metadata_only {
            for item in &mut list.items {
                item.to_mut().set("apiVersion", Value::Null);
                item.to_mut().set("kind", Value::Null);
            }
        }
        let body = serde_json::to_vec(&list).expect("a list is JSON");
        Ok(Reply::Body(200, body))
    }

    fn snapshot(&self, query: &Query) -> Snapshot {
        let objects = self.store.list(&query.view.resource.id());
        Snapshot {
            revision: self.store.revision,
            objects: objects.filter(|it| query.matches(it)).cloned().collect(),
        }
    }

    fn resume(&self, token: &str) -> Option<(Snapshot, usize)> {
        let (index, start) = token.split_once('-')?;
        let snapshot = self.snapshots.get(index.parse::<usize>().ok()?)?;
        Some((snapshot.clone(), start.parse().ok()?))
    }
}
