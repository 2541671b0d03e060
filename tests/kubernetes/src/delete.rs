//! The verb delete.

use serde_json::{Value, json};

use crate::{
    json::Json,
    kinds::{self, CRDS, NAMESPACES, crd},
    metadata::{self, FOREGROUND_FINALIZER, ORPHAN_FINALIZER},
    read::{View, from_storage},
    router::Reply,
    state::State,
    status::{Result, Status},
    store::Object,
    write::Write,
};

impl State {
    /// Handles a `DELETE` whose body is `options`.
    pub fn handle_delete(
        &mut self,
        mut write: Write,
        name: &str,
        options: &Value,
        view: &View,
    ) -> Result<Reply> {
        let resource = write.resource;
        write.is_dry_run |= options["dryRun"].has("All");
        if !options["orphanDependents"].is_null() {
            return Err(Status::unsupported("orphanDependents"));
        }
        let stored = self.get(resource, write.namespace, name)?;
        for (field, label) in [("uid", "UID"), ("resourceVersion", "ResourceVersion")] {
            let actual = stored["metadata"][field].text();
            if let Some(expected) = options["preconditions"][field].as_str()
                && expected != actual
            {
                let why = format!(
                    "the {label} in the precondition ({expected}) does not match \
                     the {label} in record ({actual})"
                );
                return Err(Status::conflict(&resource.id(), name, why));
            }
        }
        let policy = options["propagationPolicy"].text();
        if let Some(terminating) = self.delete(&write, &stored, policy)? {
            return Ok(Reply::json(200, &view.present(&terminating)));
        }
        let mut details = json!({
            "name": name, "group": resource.group, "kind": resource.plural, "uid": stored.uid(),
        });
        details.omit_empty(&["group"]);
        let success = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success",
            "details": details,
        });
        Ok(Reply::json(200, &success))
    }

    /// Deletes an object with this propagation policy, which may be empty. If finalizers keep the
    /// object, it is marked as terminating and returned.
    pub fn delete(
        &mut self,
        write: &Write,
        stored: &Object,
        policy: &str,
    ) -> Result<Option<Object>> {
        let resource = write.resource;
        self.admit(write, None, Some(&from_storage(resource, stored)))?;
        let mut finalizers = Vec::from_iter(stored["metadata"]["finalizers"].texts());
        let wanted = match policy {
            "" | "Background" => None,
            "Orphan" => Some(ORPHAN_FINALIZER),
            "Foreground" => Some(FOREGROUND_FINALIZER),
            _ => return Err(Status::new(422, "Invalid", "unknown propagationPolicy")),
        };
        if !policy.is_empty() {
            finalizers.retain(|it| ![ORPHAN_FINALIZER, FOREGROUND_FINALIZER].contains(it));
            finalizers.extend(wanted);
        }
        let mut object = Value::clone(stored);
        if !stored.is_terminating() {
            object["metadata"]["deletionTimestamp"] = metadata::now();
            match &*resource.id() {
                NAMESPACES => object["status"]["phase"] = "Terminating".into(),
                CRDS => finalizers.push(crd::CLEANUP_FINALIZER),
                _ => {
                    let metadata = &mut object["metadata"];
                    let generation = metadata["generation"].as_u64().map(|it| it + 1);
                    metadata.set("generation", json!(generation));
                    metadata["deletionGracePeriodSeconds"] = 0.into();
                }
            }
        }
        object["metadata"]["finalizers"] = finalizers.into();
        object["metadata"].omit_empty(&["finalizers"]);
        if !kinds::has_finalizers(&object) {
            if !write.is_dry_run {
                self.remove(resource, stored);
            }
            return Ok(None);
        }
        if object == **stored {
            return Ok(Some(stored.clone()));
        }
        self.save(write, object, Some(stored)).map(Some)
    }
}
