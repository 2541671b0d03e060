//! Generates CRDs from a plugin's own types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Role, schema, strings};
use crate::capi::FailureDomain;
use crate::json::without_nulls;
use crate::kube::{Kind, Resource};
use crate::{ClusterProvider, MachineProvider};

/// A CRD for `capwasm crds` to print. The running host follows whichever is installed.
///
/// The schema comes from a type's `JsonSchema`, and its doc comments become descriptions.
///
/// | In Rust | In the CRD |
/// |---|---|
/// | `Option<T>` | a field that may be absent; `nullable` in a list or a map |
/// | `#[serde(default)]` | a field that may be absent, with its default unless that is zero or empty |
/// | `serde_json::Value` | anything, kept as it is |
/// | an untagged enum of an integer and a string | `x-kubernetes-int-or-string` |
/// | an enum of structs | one object with the fields of all variants |
/// | `#[schemars(extend("x-kubernetes-…" = …))]` | the same, for CEL rules, list types and unknown fields |
#[derive(Clone, Debug)]
#[must_use]
pub struct Crd {
    kind: Kind,
    /// Computes the schema. It is a function, because the plugin is built again for every pass and
    /// only `describe` needs the schema.
    schema: fn() -> Value,
    role: Role,
    template: Option<Template>,
    also_served: Vec<String>,
    short_names: Vec<String>,
    labels: BTreeMap<String, String>,
    columns: Vec<Column>,
}

/// Whether the spec of a `<Kind>Template` may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Template {
    /// The API server accepts changes.
    Mutable,
    /// The API server refuses changes.
    Immutable,
}

/// A column of `kubectl get`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Column {
    name: String,
    #[serde(rename = "type")]
    type_: String,
    json_path: String,
    priority: Option<u8>,
}

impl Column {
    /// Creates a text column from a JSON path such as `.spec.image`.
    pub fn string(name: &str, json_path: &str) -> Self {
        Self::new(name, "string", json_path)
    }

    /// Creates a boolean column from a JSON path such as `.status.ready`.
    pub fn boolean(name: &str, json_path: &str) -> Self {
        Self::new(name, "boolean", json_path)
    }

    /// Creates an integer column from a JSON path such as `.spec.cpus`.
    pub fn integer(name: &str, json_path: &str) -> Self {
        Self::new(name, "integer", json_path)
    }

    /// Creates a floating-point column from a JSON path such as `.status.load`.
    pub fn number(name: &str, json_path: &str) -> Self {
        Self::new(name, "number", json_path)
    }

    /// Creates a column that shows the age of a timestamp, from a JSON path such as
    /// `.status.bootedAt`.
    pub fn date(name: &str, json_path: &str) -> Self {
        Self::new(name, "date", json_path)
    }

    fn new(name: &str, type_: &str, json_path: &str) -> Self {
        Self {
            name: name.to_owned(),
            type_: type_.to_owned(),
            json_path: json_path.to_owned(),
            priority: None,
        }
    }

    /// Shows the column only with `-o wide`.
    pub fn wide(mut self) -> Self {
        self.priority = Some(1);
        self
    }
}

impl Crd {
    /// Creates the CRD of the kind whose body `T` models.
    pub fn of<T: Resource + JsonSchema>() -> Self {
        Self::new(T::KIND, schema::of::<T>)
    }

    /// Creates a machine provider's CRD, with an immutable template.
    pub fn machine<P: MachineProvider>() -> Self {
        Self::new(P::kind(), with_spec::<P>)
            .role(Role::InfraMachine)
            .template(Template::Immutable)
    }

    /// Creates a cluster provider's CRD. Its failure domains are a list, which Cluster API reads
    /// from v1.11 on.
    pub fn cluster<P: ClusterProvider>() -> Self {
        let schema = || {
            let mut domains = schema::of::<Vec<FailureDomain>>();
            domains["description"] = "Where this cluster's machines can go.".into();
            let mut object = with_spec::<P>();
            object["properties"]["status"]["properties"] = json!({ "failureDomains": domains });
            object
        };
        Self::new(P::kind(), schema).role(Role::InfraCluster)
    }

    fn new(kind: Kind, schema: fn() -> Value) -> Self {
        Self {
            kind,
            schema,
            role: Role::Plain,
            template: None,
            also_served: Vec::new(),
            short_names: Vec::new(),
            labels: BTreeMap::new(),
            columns: Vec::new(),
        }
    }

    /// Sets the role. An infrastructure role adds the contract's fields, labels and columns.
    pub fn role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }

    /// Also generates the CRD of `<Kind>Template`.
    pub fn template(mut self, template: Template) -> Self {
        self.template = Some(template);
        self
    }

    /// Also serves these versions, with the same schema and without a conversion webhook. Each of
    /// their fields must have the same name and meaning in the kind's own version.
    pub fn also_served(mut self, versions: &[&str]) -> Self {
        self.also_served = strings(versions);
        self
    }

    /// Sets the short names that `kubectl` accepts for the kind.
    pub fn short_names(mut self, names: &[&str]) -> Self {
        self.short_names = strings(names);
        self
    }

    /// Adds a label to the CRD.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Adds a column to `kubectl get`. `Age` is always there.
    pub fn column(mut self, column: Column) -> Self {
        self.columns.push(column);
        self
    }

    pub(super) fn description(&self) -> Value {
        without_nulls(json!({
            "group": self.kind.group(),
            "version": self.kind.version(),
            "alsoServed": (!self.also_served.is_empty()).then_some(&self.also_served),
            "kind": self.kind.name(),
            "resource": self.kind.resource(),
            "role": self.role,
            "clusterScoped": self.kind.is_cluster_scoped(),
            "schema": (self.schema)(),
            "template": self.template,
            "shortNames": self.short_names,
            "labels": self.labels,
            "columns": self.columns,
        }))
    }
}

/// Returns the schema of an object whose spec is a `P`. The host adds the status fields.
fn with_spec<P: JsonSchema>() -> Value {
    let spec = schema::of::<P>();
    json!({
        "type": "object",
        "description": spec["description"],
        "required": spec.get("required").map(|_| ["spec"]),
        "properties": {
            "spec": spec,
            "status": { "type": "object", "description": "What the provider has seen.", "properties": {} },
        },
    })
}
