//! An API server in memory.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::select;
use crate::host::{Query, Scope};
use crate::json::without_nulls;
use crate::plugin::Verb;
use crate::{Code, Error, Result};

const TIMESTAMP: &str = "2026-01-01T00:00:00Z";

/// An in-memory API server, with UIDs, resource versions, finalizers and preconditions.
///
/// Tests use its public methods to set up and inspect objects. These need no permission, may write
/// `status` together with other fields, and panic if the object to change does not exist.
#[derive(Default)]
pub struct FakeCluster {
    /// The objects by kind, namespace and name.
    objects: BTreeMap<(String, String, String), Value>,
    version: u64,
    unreachable: bool,
    hooks: Vec<(Verb, String, Hook)>,
}

enum Hook {
    Fail(Fault),
    Run(Box<dyn FnOnce(&mut FakeCluster)>),
}

/// A failure that a test can inject into a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing happens, and the error has the code `NotSent`.
    Unreachable,
    /// The call takes effect, and the error has the code `UnknownOutcome`.
    ReplyLost,
    /// The API server answers with this status and reason.
    Refused(u16, &'static str),
}

impl Fault {
    pub(super) fn error(self) -> Error {
        match self {
            Self::Unreachable => Error::from_host(Code::NotSent, "connection refused"),
            Self::ReplyLost => Error::from_host(Code::UnknownOutcome, "the reply was lost"),
            Self::Refused(status, reason) => {
                let message = format!("the API server answered {status} {reason}");
                Error::from_host(Code::Api, message)
                    .with_api_response(Some(status), Some(reason.to_owned()))
            }
        }
    }
}

impl FakeCluster {
    /// Stores an object under a new UID, in place of any with its name.
    pub fn insert(&mut self, mut object: Value) {
        let metadata = &mut object["metadata"];
        if metadata["uid"].is_null() {
            metadata["uid"] = format!("uid-{}", self.version + 1).into();
        }
        metadata["creationTimestamp"] = TIMESTAMP.into();
        self.store(without_nulls(object));
    }

    /// Inserts each document of a YAML text.
    pub fn insert_yaml(&mut self, yaml: &str) {
        let objects = serde_saphyr::from_multiple(yaml)
            .unwrap_or_else(|error| panic!("invalid YAML: {error}"));
        objects.into_iter().for_each(|object| self.insert(object));
    }

    /// Returns the object, or null if it does not exist, so that the result can always be indexed.
    pub fn get(&self, kind: &str, key: &str) -> &Value {
        self.objects
            .get(&address(kind, key))
            .unwrap_or(&Value::Null)
    }

    /// Returns the sorted keys of all objects of a kind.
    pub fn keys(&self, kind: &str) -> Vec<String> {
        self.objects
            .values()
            .filter(|object| object["kind"] == kind)
            .map(key_of)
            .collect()
    }

    /// Applies a JSON merge patch.
    pub fn patch(&mut self, kind: &str, key: &str, patch: Value) {
        let mut object = self.get(kind, key).clone();
        assert!(!object.is_null(), "there is no {kind} {key}");
        json_patch::merge(&mut object, &patch);
        if object != *self.get(kind, key) {
            self.store(object);
        }
    }

    /// Deletes an object, which stays for as long as it has finalizers.
    pub fn delete(&mut self, kind: &str, key: &str) {
        self.patch(
            kind,
            key,
            json!({ "metadata": { "deletionTimestamp": TIMESTAMP } }),
        );
    }

    /// Makes every call of a pass fail with `NotSent`, or work again.
    pub fn set_reachable(&mut self, reachable: bool) {
        self.unreachable = !reachable;
    }

    /// Makes the plugin's next call with this verb and kind fail. Saving the subject counts as a
    /// `Patch`.
    pub fn fail_next(&mut self, verb: Verb, kind: &str, fault: Fault) {
        self.hooks.push((verb, kind.to_owned(), Hook::Fail(fault)));
    }

    /// Runs `writer` just before the plugin's next call with this verb and kind, to simulate a
    /// concurrent writer.
    pub fn before_next(
        &mut self,
        verb: Verb,
        kind: &str,
        writer: impl FnOnce(&mut Self) + 'static,
    ) {
        self.hooks
            .push((verb, kind.to_owned(), Hook::Run(Box::new(writer))));
    }

    fn store(&mut self, mut object: Value) {
        self.version += 1;
        let address = address(text(&object["kind"]), &key_of(&object));
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = self.version.to_string().into();
        let is_held = metadata["finalizers"]
            .as_array()
            .is_some_and(|finalizers| !finalizers.is_empty());
        if metadata["deletionTimestamp"].is_null() || is_held {
            self.objects.insert(address, object);
        } else {
            self.objects.remove(&address);
        }
    }

    /// Serves one call of a pass, after applying any fault or writer that the test set up for it.
    pub(super) fn call<T>(
        &mut self,
        verb: Verb,
        query: &Query,
        serve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.unreachable {
            return Err(Fault::Unreachable.error());
        }
        let next = self
            .hooks
            .iter()
            .position(|(on, kind, _)| *on == verb && kind == query.kind.name());
        match next.map(|position| self.hooks.remove(position).2) {
            Some(Hook::Fail(Fault::ReplyLost)) => {
                return serve(self).and(Err(Fault::ReplyLost.error()));
            }
            Some(Hook::Fail(fault)) => return Err(fault.error()),
            Some(Hook::Run(writer)) => writer(self),
            None => {}
        }
        serve(self)
    }

    pub(super) fn is_reachable(&self) -> bool {
        !self.unreachable
    }

    /// Returns the whole objects that match a query, ignoring its limit.
    pub(super) fn matching(&self, query: &Query) -> impl Iterator<Item = &Value> {
        let after = query
            .cursor
            .as_ref()
            .map(|key| address(query.kind.name(), key));
        let picked = self.objects.iter().filter(
            move |&(address @ (kind, namespace, name), object)| {
                kind == query.kind.name()
                    && query.name.as_ref().is_none_or(|wanted| wanted == name)
                    && (namespace.is_empty()
                        || !matches!(&query.scope, Scope::Namespace(wanted) if wanted != namespace))
                    && after.as_ref().is_none_or(|after| address > after)
                    && text(&object["apiVersion"])
                        .split_once('/')
                        .unwrap_or_default()
                        .0
                        == query.kind.group()
                    && select::matches_filters(query, object)
            },
        );
        picked.map(|(_, object)| object)
    }

    pub(super) fn serve_create(&mut self, query: &Query, object: &Value) -> Result<Value> {
        if self.matching(query).next().is_some() {
            return Err(Fault::Refused(409, "AlreadyExists").error());
        }
        let mut object = object.clone();
        if object["apiVersion"].is_null() {
            object["apiVersion"] = format!("{}/v1", query.kind.group())
                .trim_start_matches('/')
                .into();
        }
        object["kind"] = query.kind.name().into();
        object["metadata"]["uid"] = Value::Null;
        if let Scope::Namespace(namespace) = &query.scope {
            object["metadata"]["namespace"] = namespace.as_str().into();
        }
        let key = key_of(&object);
        self.insert(object);
        Ok(self.get(query.kind.name(), &key).clone())
    }

    pub(super) fn serve_patch(&mut self, query: &Query, patch: &Value) -> Result<Value> {
        let key = self
            .target(query)?
            .ok_or_else(|| Fault::Refused(404, "NotFound").error())?;
        let mut patch = patch.as_object().cloned().unwrap_or_default();
        patch.retain(|field, _| (field == "status") == query.subresource.is_some());
        let mut reply = self.get(query.kind.name(), &key).clone();
        json_patch::merge(&mut reply, &patch.clone().into());
        self.patch(query.kind.name(), &key, patch.into());
        // Removing the last finalizer removes the object, and still has a reply.
        Ok(self.matching(query).next().cloned().unwrap_or(reply))
    }

    pub(super) fn serve_delete(&mut self, query: &Query) -> Result<bool> {
        if let Some(key) = self.target(query)? {
            self.delete(query.kind.name(), &key);
        }
        Ok(self.matching(query).next().is_none())
    }

    /// Returns the key of the object to write, if it exists. Fails if a precondition does not hold.
    fn target(&self, query: &Query) -> Result<Option<String>> {
        let Some(object) = self.matching(query).next() else {
            return Ok(None);
        };
        let differs = |field, wanted: &Option<String>| {
            wanted
                .as_ref()
                .is_some_and(|wanted| object["metadata"][field] != **wanted)
        };
        if differs("uid", &query.uid) || differs("resourceVersion", &query.resource_version) {
            return Err(Fault::Refused(409, "Conflict").error());
        }
        Ok(Some(key_of(object)))
    }
}

fn address(kind: &str, key: &str) -> (String, String, String) {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    (kind.to_owned(), namespace.to_owned(), name.to_owned())
}

pub(super) fn key_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    match text(&metadata["namespace"]) {
        "" => text(&metadata["name"]).to_owned(),
        namespace => format!("{namespace}/{}", text(&metadata["name"])),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
