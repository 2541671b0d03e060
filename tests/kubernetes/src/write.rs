//! The verbs create and update. Each takes its steps in the order that kube-apiserver does.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    auth::User,
    json::Json,
    kinds::{self, CRDS, NAMESPACES, crd},
    metadata,
    read::from_storage,
    request::{Request, Target},
    resource::{Definition, Resource},
    state::State,
    status::{FieldErrors, Result, Status},
    store::Object,
};

/// etcd's default limit on one write.
const MAX_OBJECT_BYTES: usize = 1536 * 1024;

/// Who writes to which resource, and with which options.
pub struct Write<'a> {
    pub user: &'a User,
    pub resource: &'a Resource,
    pub namespace: &'a str,
    pub is_status: bool,
    pub is_dry_run: bool,
    /// Whether an unknown field is an error. Otherwise it is dropped.
    pub is_strict: bool,
}

impl<'a> Write<'a> {
    pub fn new(user: &'a User, resource: &'a Resource, namespace: &'a str) -> Self {
        Self {
            user,
            resource,
            namespace,
            is_status: false,
            is_dry_run: false,
            is_strict: false,
        }
    }

    pub fn from_request(
        user: &'a User,
        resource: &'a Resource,
        request: &Request,
        target: &'a Target,
    ) -> Result<Self> {
        let dry_run = request.parameter("dryRun");
        let validation = request.parameter("fieldValidation");
        if !["", "All"].contains(&dry_run)
            || !["", "Ignore", "Warn", "Strict"].contains(&validation)
        {
            return Err(Status::new(422, "Invalid", "the options are invalid"));
        }
        Ok(Self {
            is_status: target.subresource == "status",
            is_dry_run: dry_run == "All",
            is_strict: validation == "Strict",
            ..Self::new(user, resource, &target.namespace)
        })
    }

    /// Drops unknown fields and fills in defaults. The error says why the body is unreadable.
    pub fn decode(&self, mut body: Value) -> std::result::Result<Value, String> {
        let resource = self.resource;
        if !body.is_object() {
            return Err("the body is not an object".into());
        }
        for (field, expected) in [
            ("apiVersion", &resource.api_version()),
            ("kind", &resource.kind),
        ] {
            if resource.custom().is_none() {
                body.set_default(field, &**expected);
            }
            if body[field] != **expected {
                return Err(format!("{field} is {}, and not {expected}", body[field]));
            }
        }
        let mut unknown = Vec::new();
        let mut metadata = body["metadata"].take();
        if metadata.is_null() {
            metadata = json!({});
        }
        let mut metadata = kinds::decode_as::<ObjectMeta>(metadata, "metadata", &mut unknown)?;
        metadata::normalize(&mut metadata);
        body["metadata"] = json!({});
        if let Definition::BuiltIn(built_in) = resource.definition {
            body = (built_in.decode)(body, "", &mut unknown)?;
        }
        body["metadata"] = metadata;
        match &resource.definition {
            Definition::BuiltIn(built_in) => (built_in.apply_defaults)(&mut body),
            Definition::Custom(custom) => {
                unknown.extend(custom.schema.prune(&mut body));
                custom.schema.apply_defaults(&mut body);
            }
            Definition::Review | Definition::Unimplemented => {}
        }
        if self.is_strict && !unknown.is_empty() {
            let fields = Vec::from_iter(unknown.iter().map(|it| format!("unknown field {it:?}")));
            return Err(format!("strict decoding error: {}", fields.join(", ")));
        }
        Ok(body)
    }

    fn decode_body(&self, body: Value) -> Result<Value> {
        let Resource { kind, version, .. } = self.resource;
        self.decode(body).map_err(|why| {
            Status::bad_request(format!(
                "{kind} in version {version:?} cannot be handled as a {kind}: {why}"
            ))
        })
    }

    fn set_namespace(&self, object: &mut Value) -> Result<()> {
        if !self.resource.namespaced {
            object["metadata"].set("namespace", Value::Null);
            return Ok(());
        }
        object["metadata"].set_default("namespace", self.namespace);
        if object.namespace() != self.namespace {
            return Err(Status::bad_request(
                "the namespace of the provided object does not match the namespace sent on the request",
            ));
        }
        Ok(())
    }

    fn validate(&self, object: &Value, old: Option<&Value>) -> Result<()> {
        let mut errors = FieldErrors::default();
        let is_valid_name = match self.resource.definition {
            Definition::BuiltIn(built_in) => built_in.is_valid_name,
            _ => metadata::is_dns_subdomain,
        };
        if object.name().is_empty() {
            errors.required("metadata.name");
        } else if !is_valid_name(object.name()) {
            let why =
                "it is not a valid name for this kind, such as a lowercase RFC 1123 subdomain";
            errors.invalid("metadata.name", object.name(), why);
        }
        metadata::validate(&object["metadata"], &mut errors);
        if let Some(old) = old {
            metadata::validate_update(&object["metadata"], &old["metadata"], &mut errors);
        }
        match &self.resource.definition {
            Definition::BuiltIn(built_in) => {
                kinds::validate_finalizers(object, &mut errors);
                (built_in.validate)(object, old, &mut errors);
            }
            Definition::Custom(custom) => custom.schema.validate(object, old, &mut errors)?,
            Definition::Review | Definition::Unimplemented => {}
        }
        errors.into_result(self.resource, object.name())
    }

    /// Puts back what this write may not change, and counts the generation.
    fn keep_protected_fields(&self, object: &mut Value, old: &Value) {
        if self.is_status && self.resource.custom().is_some() {
            let status = object["status"].take();
            *object = old.clone();
            object.set("status", status);
        } else if self.is_status {
            object.set("spec", old["spec"].clone());
        } else if self.resource.has_status {
            object.set("status", old["status"].clone());
        }
        let has_new_content = || {
            let mut fields = object.entries().chain(old.entries());
            fields.any(|(field, _)| field != "metadata" && object[field] != old[field])
        };
        let step = u64::from(!self.is_status && has_new_content());
        let old = &old["metadata"];
        let metadata = &mut object["metadata"];
        metadata.set(
            "generation",
            json!(old["generation"].as_u64().map(|it| it + step)),
        );
        metadata.set_default("uid", old["uid"].clone());
        for field in [
            "creationTimestamp",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "resourceVersion",
        ] {
            if !old[field].is_null() {
                metadata[field] = old[field].clone();
            }
        }
    }
}

impl State {
    pub fn create(&mut self, write: &Write, body: Value) -> Result<Object> {
        let resource = write.resource;
        let id = resource.id();
        let mut object = write.decode_body(body)?;
        write.set_namespace(&mut object)?;
        self.check_accepts_new_objects(write, object.name())?;

        let metadata = &mut object["metadata"];
        if let Some(prefix) = metadata["generateName"].as_str() {
            metadata.set_default("name", metadata::generate_name(prefix));
        }
        metadata["uid"] = metadata::new_uid();
        metadata["creationTimestamp"] = metadata::now();
        metadata.set("deletionTimestamp", Value::Null);
        metadata.set("deletionGracePeriodSeconds", Value::Null);
        if resource.has_generation() {
            metadata["generation"] = 1.into();
        }
        match resource.definition {
            Definition::BuiltIn(built_in) => (built_in.prepare)(&mut object, None),
            _ if resource.has_status => object.set("status", Value::Null),
            _ => {}
        }
        self.check_escalation(write, &object, None)?;
        write.validate(&object, None)?;
        self.admit(write, Some(&object), None)?;
        if !object["metadata"]["resourceVersion"].is_null() {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(Status::new(500, "", message));
        }
        if let Some(existing) = self.store.get(&id, write.namespace, object.name()) {
            let mut message = format!("{id} {:?} already exists", object.name());
            if existing.is_terminating() {
                message.insert_str(0, "object is being deleted: ");
            }
            return Err(Status::new(409, "AlreadyExists", message));
        }
        self.save(write, to_storage(resource, object), None)
    }

    /// Handles a `PUT`.
    pub fn replace(&mut self, write: &Write, name: &str, body: Value) -> Result<Object> {
        let object = write.decode_body(body)?;
        let stored = self.get(write.resource, write.namespace, name)?;
        if !["", stored.uid()].contains(&object.uid()) {
            let why = format!("Precondition failed: UID in precondition: {}", object.uid());
            return Err(Status::conflict(&write.resource.id(), name, why));
        }
        if write.resource.custom().is_some() && object["metadata"]["resourceVersion"].is_null() {
            let mut errors = FieldErrors::default();
            errors.invalid(
                "metadata.resourceVersion",
                0,
                "must be specified for an update",
            );
            errors.into_result(write.resource, name)?;
        }
        self.update(write, &stored, object)
    }

    /// Replaces `stored` with a decoded object. A write that changes nothing keeps the resource
    /// version, and one that removes the last finalizer of a terminating object deletes it.
    pub fn update(&mut self, write: &Write, stored: &Object, mut object: Value) -> Result<Object> {
        let resource = write.resource;
        let old = from_storage(resource, stored);
        write.set_namespace(&mut object)?;
        if object.name() != old.name() {
            return Err(Status::bad_request(format!(
                "the name of the object ({}) does not match the name on the URL ({})",
                object.name(),
                old.name()
            )));
        }
        let version = &object["metadata"]["resourceVersion"];
        if !version.is_null() && *version != old["metadata"]["resourceVersion"] {
            let why = "the object has been modified; \
                please apply your changes to the latest version and try again";
            return Err(Status::conflict(&resource.id(), old.name(), why));
        }
        write.keep_protected_fields(&mut object, &old);
        if let Definition::BuiltIn(built_in) = resource.definition {
            (built_in.prepare)(&mut object, Some(&old));
        }
        self.check_escalation(write, &object, Some(&old))?;
        write.validate(&object, Some(&old))?;
        self.admit(write, Some(&object), Some(&old))?;

        let object = to_storage(resource, object);
        if object == **stored {
            return Ok(stored.clone());
        }
        if object.is_terminating() && !kinds::has_finalizers(&object) {
            if !write.is_dry_run {
                self.remove(resource, stored);
            }
            return Ok(Arc::new(object));
        }
        self.save(write, object, Some(stored))
    }

    /// Stores an object that has passed all checks, unless the write is a dry run.
    pub fn save(&mut self, write: &Write, object: Value, old: Option<&Value>) -> Result<Object> {
        if object.to_string().len() > MAX_OBJECT_BYTES {
            return Err(Status::new(500, "", "etcdserver: request is too large"));
        }
        if write.is_dry_run {
            return Ok(Arc::new(object));
        }
        let id = write.resource.id();
        let has_new_spec = id == CRDS && old.is_none_or(|old| old["spec"] != object["spec"]);
        let versions = has_new_spec.then(|| crd::resources(&object)).transpose()?;
        let old_owners = old.map_or(&Value::Null, |old| &old["metadata"]["ownerReferences"]);
        self.has_controller_work |= object.is_terminating()
            || object["metadata"]["ownerReferences"] != *old_owners
            || id == kinds::CLUSTER_ROLES;
        let object = self.store.put(&id, object);
        if let Some(versions) = versions {
            self.serve_crd(object.name(), versions);
        }
        Ok(object)
    }

    pub fn remove(&mut self, resource: &Resource, stored: &Value) {
        self.store.remove(&resource.id(), stored);
        self.has_controller_work = true;
        if resource.id() == CRDS {
            self.serve_crd(stored.name(), Vec::new());
        }
    }

    fn serve_crd(&mut self, name: &str, versions: Vec<Resource>) {
        self.resources.retain(|resource| resource.id() != name);
        self.resources.extend(versions.into_iter().map(Arc::new));
        self.store.expire_watches(name);
    }

    fn check_accepts_new_objects(&self, write: &Write, name: &str) -> Result<()> {
        let id = write.resource.id();
        if self
            .store
            .get(CRDS, "", &id)
            .is_some_and(|crd| crd.is_terminating())
        {
            let why = "create not allowed while custom resource definition is terminating";
            return Err(Status::forbidden(&id, "", why));
        }
        if !write.resource.namespaced {
            return Ok(());
        }
        match self.store.get(NAMESPACES, "", write.namespace) {
            None => Err(Status::not_found(NAMESPACES, write.namespace)),
            Some(namespace) if namespace.is_terminating() => {
                let why = format!(
                    "unable to create new content in namespace {} because it is being terminated",
                    write.namespace
                );
                Err(Status::forbidden(&id, name, why))
            }
            Some(_) => Ok(()),
        }
    }
}

fn to_storage(resource: &Resource, mut object: Value) -> Value {
    if let Some(custom) = resource.custom()
        && !resource.is_storage_version()
    {
        object["apiVersion"] = format!("{}/{}", resource.group, custom.storage_version).into();
        custom.storage_schema.prune(&mut object);
    }
    object
}
