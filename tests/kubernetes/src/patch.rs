//! The verb patch: merge patches, JSON patches, and server-side apply by a single manager.

use serde_json::{Map, Value};

use crate::{
    json::{Json, join},
    read::from_storage,
    request::Request,
    state::State,
    status::{Result, Status},
    store::Object,
    write::Write,
};

/// The only field manager that may apply, because the simulator tracks no ownership of fields.
const APPLYING_MANAGER: &str = "testbed";

impl State {
    /// Returns the HTTP status with the object, because an apply may create it.
    pub fn patch(&mut self, write: &Write, name: &str, request: &Request) -> Result<(u16, Object)> {
        let patch = request.json()?;
        if request.content_type == "application/apply-patch+yaml" {
            return self.apply(write, name, patch, request);
        }
        let stored = self.get(write.resource, write.namespace, name)?;
        let mut object = from_storage(write.resource, &stored).into_owned();
        match &*request.content_type {
            "application/merge-patch+json" => json_patch::merge(&mut object, &patch),
            "application/json-patch+json" => {
                let patch: json_patch::Patch =
                    serde_json::from_value(patch).map_err(Status::bad_request)?;
                json_patch::patch(&mut object, &patch)
                    .map_err(|error| Status::new(422, "Invalid", error.to_string()))?;
            }
            other => return Err(Status::unsupported(format!("patches of type {other}"))),
        }
        Ok((200, self.save_patched(write, &stored, object)?))
    }

    fn apply(
        &mut self,
        write: &Write,
        name: &str,
        manifest: Value,
        request: &Request,
    ) -> Result<(u16, Object)> {
        if request.parameter("fieldManager") != APPLYING_MANAGER
            || request.parameter("force") != "true"
            || write.is_status
            || write.is_dry_run
        {
            return Err(Status::unsupported("this form of server-side apply"));
        }
        let (code, object) = match self.get(write.resource, write.namespace, name) {
            Err(_) => (201, self.create(write, manifest.clone())?),
            Ok(stored) => {
                let mut object = from_storage(write.resource, &stored).into_owned();
                let previous = self.applied_by_uid.get(stored.uid());
                let merge = Merge {
                    is_custom: write.resource.custom().is_some(),
                };
                merge.apply(&mut object, previous.unwrap_or(&Value::Null), &manifest, "")?;
                (200, self.save_patched(write, &stored, object)?)
            }
        };
        self.applied_by_uid.insert(object.uid().into(), manifest);
        Ok((code, object))
    }

    fn save_patched(&mut self, write: &Write, stored: &Object, patched: Value) -> Result<Object> {
        let object = write.decode(patched).map_err(Status::invalid_patch)?;
        self.update(write, stored, object)
    }
}

/// Merges an applied manifest into an object.
struct Merge {
    is_custom: bool,
}

impl Merge {
    /// Sets what `manifest` has, and removes what only the `previous` manifest had.
    fn apply(
        &self,
        live: &mut Value,
        previous: &Value,
        manifest: &Value,
        path: &str,
    ) -> Result<()> {
        if live.is_object() && manifest.is_object() {
            for (field, value) in previous.entries() {
                if manifest.get(field).is_none() {
                    remove_applied(live, field, value);
                }
            }
            for (field, value) in manifest.entries() {
                self.apply(
                    &mut live[field],
                    &previous[field],
                    value,
                    &join(path, field),
                )?;
            }
            return Ok(());
        }
        // Such a list may be merged item by item, which needs to know who owns each item.
        let may_be_merged = self.is_custom || path.starts_with("metadata.");
        if may_be_merged && live.is_array() && live != previous && live != manifest {
            let what = format!("applying {path}, which another client has written");
            return Err(Status::unsupported(what));
        }
        *live = manifest.clone();
        Ok(())
    }
}

/// Removes what was applied under `field`. A value that another client has changed since stays.
fn remove_applied(live: &mut Value, field: &str, applied: &Value) {
    let Some(value) = live.get_mut(field) else {
        return;
    };
    let was_unchanged = value == applied;
    for (inner_field, inner) in applied.entries() {
        remove_applied(value, inner_field, inner);
    }
    if was_unchanged || value.as_object().is_some_and(Map::is_empty) {
        live.set(field, Value::Null);
    }
}
