//! Takes over the writes of a pass, and works out their results instead of sending them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kube::cache::{Operation, Stored, Write, fingerprint};
use crate::kube::metadata::{finalizers, is_terminating};
use crate::kube::{
    Cache, CallError, CallResult, Code, Interceptor, Key, Object, Resource, Selection, Side,
    Tracker,
};
use crate::util::clock::timestamp;
use crate::util::merge_patch;

/// These two stand for the UID and the name suffix that the API server would choose.
const UID: &str = "00000000-0000-0000-0000-000000000000";
const SUFFIX: &str = "xxxxx";

/// A write that would change something. Null stands for an object that does not exist.
pub struct PlannedWrite {
    pub side: Side,
    pub verb: &'static str,
    pub resource: Arc<Resource>,
    pub key: Key,
    pub before: Value,
    pub after: Value,
}

/// What one pass would have done so far.
#[derive(Default)]
pub struct Plan {
    /// The writes in order. Each builds on those before it.
    pub writes: Vec<PlannedWrite>,
    /// Why the pass could not go on.
    pub stop: Option<String>,
    /// The HTTP request at which the plugin was stopped.
    pub unsent: Option<String>,
}

impl Plan {
    fn writes_to(
        &self,
        cache: &Cache,
        resource: &Resource,
    ) -> impl DoubleEndedIterator<Item = &PlannedWrite> {
        let is_to_kind = move |write: &&PlannedWrite| {
            write.side == side(cache) && write.resource.is_same_kind(resource)
        };
        self.writes.iter().filter(is_to_kind)
    }
}

#[derive(Default)]
pub struct Planner(pub Mutex<Plan>);

#[async_trait::async_trait]
impl Interceptor for Planner {
    /// Stops the pass if it reads what its writes would have changed.
    fn before_read(
        &self,
        cache: &Cache,
        resource: &Resource,
        selection: &Selection,
    ) -> CallResult<()> {
        let changes_result = |write: &&PlannedWrite| {
            let seen = |object: &Value| match object {
                Value::Null => None,
                _ => fingerprint(selection, &write.key, object),
            };
            seen(&write.before) != seen(&write.after)
        };
        let mut plan = self.0.lock();
        let Some(PlannedWrite { verb, key, .. }) =
            plan.writes_to(cache, resource).find(changes_result)
        else {
            return Ok(());
        };
        let stop = format!("it reads what it would {verb}, {} {key}", resource.kind);
        Err(Code::Cancelled.because(plan.stop.insert(stop).as_str()))
    }

    async fn write(&self, _: &mut Tracker, cache: &Arc<Cache>, write: Write) -> CallResult<Stored> {
        let resource = write.resource;
        let mut key = write.key;
        if let (Operation::Create(object), "") = (&write.operation, &*key.name) {
            let stem = object["metadata"]["generateName"].as_str();
            let stem = stem.unwrap_or_default();
            key = key.sibling(&format!("{stem}{SUFFIX}-{}", self.0.lock().writes.len()));
        }
        let planned = {
            let plan = self.0.lock();
            let last = plan.writes_to(cache, &resource).rfind(|it| it.key == key);
            last.map(|write| write.after.clone())
        };
        let before = match planned {
            Some(planned) => planned,
            None => current(cache, &resource, &key).await?,
        };
        let (verb, last) = apply(&before, &key, write.operation)
            .map_err(|error| error.during(format!("writing {} {key}", resource.kind)))?;
        let is_gone = last.is_null() || is_terminating(&last) && finalizers(&last).is_empty();
        let object =
            (!last.is_null()).then(|| Object::parse(last.to_string().as_bytes(), &resource));
        let after = if is_gone { Value::Null } else { last };
        if after != before {
            self.0.lock().writes.push(PlannedWrite {
                side: side(cache),
                verb,
                resource,
                key,
                before,
                after,
            });
        }
        let object = object.transpose()?;
        Ok(Stored { object, is_gone })
    }
}

fn side(cache: &Cache) -> Side {
    let breaker = cache.api.breaker();
    breaker.map_or(Side::Management, |_| Side::Workload)
}

async fn current(cache: &Cache, resource: &Resource, key: &Key) -> CallResult<Value> {
    let found = match cache.peek(resource, key) {
        Some(cached) if !resource.is_watched_by_metadata() => Some(cached),
        _ => cache.fetch(resource, key).await?,
    };
    Ok(found.map_or(Value::Null, |object| object.value()))
}

/// Returns the verb, and what the API server would make of the object apart from defaults and
/// admission. The version stays the same, so that the pass's next conditional write succeeds.
fn apply(before: &Value, key: &Key, operation: Operation) -> CallResult<(&'static str, Value)> {
    let metadata = &before["metadata"];
    let require = |field: &str, wanted: Option<String>| match wanted {
        Some(wanted) if metadata[field] != wanted => Err(CallError::conflict("it has changed")),
        _ => Ok(()),
    };
    let require_version =
        |version: Option<u64>| require("resourceVersion", version.map(|it| it.to_string()));
    let mut after = before.clone();
    Ok(match (operation, before.is_null()) {
        (Operation::Create(mut object), true) => {
            let chosen = json!({"name": key.name, "uid": UID, "resourceVersion": "0"});
            merge_patch::apply(&mut object["metadata"], &chosen);
            ("create", object)
        }
        (Operation::Create(_), false) => {
            return Err(CallError {
                reason: Some("AlreadyExists".into()),
                ..CallError::conflict("it already exists")
            });
        }
        (Operation::Patch { .. }, true) => return Err(CallError::not_found("it does not exist")),
        (Operation::Patch { patch, version, .. }, false) => {
            require_version(version)?;
            merge_patch::apply(&mut after, &patch);
            ("patch", after)
        }
        (Operation::Delete { .. }, true) => ("delete", after),
        (Operation::Delete { uid, version }, false) => {
            require("uid", uid)?;
            require_version(version)?;
            if !is_terminating(before) {
                after["metadata"]["deletionTimestamp"] = timestamp().into();
            }
            ("delete", after)
        }
    })
}
