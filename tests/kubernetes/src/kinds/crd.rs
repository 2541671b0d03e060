//! CustomResourceDefinitions, and the resources that they define.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    json::Json,
    resource::{Custom, Definition, Resource},
    schema::Schema,
    status::{FieldErrors, Result, Status},
};

/// It keeps a deleted CRD until its objects are gone.
pub const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

pub fn apply_defaults(crd: &mut Value) {
    let spec = &mut crd["spec"];
    spec.set_default("conversion", json!({"strategy": "None"}));
    let names = &mut spec["names"];
    let kind = names["kind"].text().to_owned();
    names.set_default("singular", kind.to_lowercase());
    names.set_default("listKind", format!("{kind}List"));
}

/// Establishes the CRD at once, and records the version in which its objects are stored.
pub fn prepare(crd: &mut Value, old: Option<&Value>) {
    if old.is_none() {
        let conditions = [
            ("NamesAccepted", "NoConflicts"),
            ("Established", "InitialNamesAccepted"),
        ];
        let since = &crd["metadata"]["creationTimestamp"];
        let conditions = conditions.map(|(name, reason)| {
            json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": since})
        });
        crd["status"] = json!({"conditions": conditions});
    }
    crd["status"]["acceptedNames"] = crd["spec"]["names"].clone();
    let mut stored = crd["status"]["storedVersions"].items().to_vec();
    if let Some(version) = storage_versions(crd).next()
        && !stored.contains(&version["name"])
    {
        stored.push(version["name"].clone());
    }
    crd["status"]["storedVersions"] = stored.into();
}

pub fn validate(crd: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    let spec = &crd["spec"];
    if crd.name()
        != format!(
            "{}.{}",
            spec["names"]["plural"].text(),
            spec["group"].text()
        )
    {
        let why = r#"must be spec.names.plural+"."+spec.group"#;
        errors.invalid("metadata.name", crd.name(), why);
    }
    if storage_versions(crd).count() != 1 {
        let why = "must have exactly one version marked as storage version";
        errors.invalid("spec.versions", "array", why);
    }
    if old.is_some_and(|old| old["spec"]["scope"] != spec["scope"]) {
        errors.invalid("spec.scope", spec["scope"].clone(), "field is immutable");
    }
    let versions = spec["versions"].items();
    for (index, stored) in crd["status"]["storedVersions"].texts().enumerate() {
        if !versions.iter().any(|version| version["name"] == stored) {
            let path = format!("status.storedVersions[{index}]");
            errors.invalid(&path, stored, "must appear in spec.versions");
        }
    }
}

/// The resource of each version of a valid CRD.
pub fn resources(crd: &Value) -> Result<Vec<Resource>> {
    let spec = &crd["spec"];
    if spec["conversion"]["strategy"] != "None" {
        return Err(Status::unsupported("conversion webhooks"));
    }
    let mut versions = Vec::new();
    for version in spec["versions"].items() {
        let schema = Schema::deserialize(&version["schema"]["openAPIV3Schema"])
            .map_err(|error| Status::unsupported(format!("this schema: {error}")))?;
        if version.get("selectableFields").is_some() {
            return Err(Status::unsupported("selectableFields"));
        }
        versions.push((version, Arc::new(schema)));
    }
    let storage = versions.iter().find(|(it, _)| it["storage"] == true);
    let (storage_version, storage_schema) = storage.expect("a valid CRD has a storage version");
    let names = &spec["names"];
    let resources = versions.iter().map(|(version, schema)| Resource {
        group: spec["group"].text().into(),
        version: version["name"].text().into(),
        kind: names["kind"].text().into(),
        plural: names["plural"].text().into(),
        singular: names["singular"].text().into(),
        short_names: names["shortNames"].texts().map(String::from).collect(),
        namespaced: spec["scope"] == "Namespaced",
        has_status: version["subresources"]["status"].is_object(),
        definition: Definition::Custom(Custom {
            is_served: version["served"] == true,
            schema: schema.clone(),
            storage_version: storage_version["name"].text().into(),
            storage_schema: storage_schema.clone(),
        }),
    });
    Ok(resources.collect())
}

fn storage_versions(crd: &Value) -> impl Iterator<Item = &Value> {
    let versions = crd["spec"]["versions"].items().iter();
    versions.filter(|version| version["storage"] == true)
}
