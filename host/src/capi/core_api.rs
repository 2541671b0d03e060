//! Presents Cluster API's Clusters and Machines as v1beta2, whichever version is served.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kube::{CallResult, FieldPath, Projection};
use crate::util::merge_patch::{self, at, setting};

pub const GROUP: &str = "cluster.x-k8s.io";

/// One of the two Cluster API kinds that a subject can belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CoreKind {
    Cluster,
    Machine,
}

pub fn kind(kind: CoreKind) -> &'static str {
    match kind {
        CoreKind::Cluster => "Cluster",
        CoreKind::Machine => "Machine",
    }
}

/// The versions that the host can read, in order of preference.
pub const VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];

/// Flags of `status.initialization`, and their names in v1beta1's `status`.
const FLAGS: [(&str, &str); 3] = [
    ("infrastructureProvisioned", "infrastructureReady"),
    ("controlPlaneInitialized", "controlPlaneReady"),
    ("bootstrapDataSecretCreated", "bootstrapReady"),
];

const REFERENCES: [&[&str]; 3] = [
    &["spec", "infrastructureRef"],
    &["spec", "controlPlaneRef"],
    &["spec", "bootstrap", "configRef"],
];

/// Fields whose structure differs between the versions, so they are read whole from v1beta1.
const RESTRUCTURED: [&[&str]; 2] = [&["status", "failureDomains"], &["status", "conditions"]];

/// Some fields of a Cluster or Machine, named as in v1beta2.
pub struct Fields {
    wanted: Vec<FieldPath>,
    is_v1beta1: bool,
}

impl Fields {
    pub fn new<S: AsRef<str>>(paths: &[S], served_version: &str) -> CallResult<Self> {
        let wanted = paths.iter().map(|path| FieldPath::parse(path.as_ref()));
        Ok(Self {
            wanted: wanted.collect::<CallResult<_>>()?,
            is_v1beta1: served_version == "v1beta1",
        })
    }

    /// The fields to read from the served version.
    pub fn source(&self) -> Projection {
        if self.is_v1beta1 {
            Projection::new(self.wanted.iter().flat_map(source_in_v1beta1))
        } else {
            Projection::new(self.wanted.clone())
        }
    }

    pub fn extract(&self, mut object: Value) -> Value {
        if self.is_v1beta1 {
            convert_to_v1beta2(&mut object);
        }
        Projection::new(self.wanted.clone()).apply(&object)
    }
}

fn source_in_v1beta1(path: &FieldPath) -> Vec<FieldPath> {
    if path.starts_with(&["status", "initialization"]) {
        let flag = path.segments().get(2);
        let is_wanted = |name| flag.is_none_or(|flag| flag == name);
        let wanted = FLAGS.into_iter().filter(|&(new, _)| is_wanted(new));
        let sources = wanted.map(|(_, old)| FieldPath::of(&["status", old]));
        // An empty list would select everything.
        return sources.chain([path.clone()]).collect();
    }
    let mut prefixes = REFERENCES.iter().chain(&RESTRUCTURED);
    match prefixes.find(|prefix| path.starts_with(prefix)) {
        Some(&prefix @ ["status", "conditions"]) => vec![
            FieldPath::of(prefix),
            FieldPath::of(&["status", "v1beta2", "conditions"]),
        ],
        Some(prefix) => vec![FieldPath::of(prefix)],
        None => vec![path.clone()],
    }
}

fn convert_to_v1beta2(object: &mut Value) {
    let mut changes = vec![json!({"apiVersion": format!("{GROUP}/v1beta2")})];
    let status = &object["status"];
    for (new, old) in FLAGS {
        if !status[old].is_null() {
            changes.push(json!({"status": {"initialization": {new: status[old]}, old: null}}));
        }
    }
    for path in REFERENCES {
        let reference = at(object, path);
        if let Some(api_version) = reference["apiVersion"].as_str() {
            let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
            let new =
                json!({"apiGroup": group, "kind": reference["kind"], "name": reference["name"]});
            changes.extend([setting(path, Value::Null), setting(path, new)]);
        }
    }
    if let Some(name) = status["nodeRef"].get("name") {
        let path = ["status", "nodeRef"];
        changes.extend([Value::Null, json!({"name": name})].map(|new| setting(&path, new)));
    }
    if let Some(domains) = status["failureDomains"].as_object() {
        let named = domains.iter().map(|(name, domain)| {
            let mut named = json!({"name": name});
            merge_patch::apply(&mut named, domain);
            named
        });
        changes.push(json!({"status": {"failureDomains": named.collect::<Vec<_>>()}}));
    }
    if let Some(conditions) = status["v1beta2"].get("conditions") {
        changes.push(json!({"status": {"conditions": conditions, "v1beta2": null}}));
    }
    for change in &changes {
        merge_patch::apply(object, change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(paths: &[&str], version: &str, object: &Value) -> Value {
        let fields = Fields::new(paths, version).unwrap();
        fields.extract(fields.source().apply(object))
    }

    #[test]
    fn v1beta1_and_v1beta2_give_the_same_fields() {
        let old = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": {"name": "a"},
            "spec": {"paused": true, "infrastructureRef": {
                "apiVersion": "b.io/v3", "kind": "B", "name": "b", "namespace": "n"}},
            "status": {
                "infrastructureReady": true,
                "nodeRef": {"apiVersion": "v1", "kind": "Node", "name": "node"},
                "failureDomains": {"east": {"controlPlane": true}},
                "conditions": [{"type": "Old"}],
                "v1beta2": {"conditions": [{"type": "Available"}]},
            },
        });
        let new = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": "a"},
            "spec": {"paused": true, "infrastructureRef": {"apiGroup": "b.io", "kind": "B", "name": "b"}},
            "status": {
                "initialization": {"infrastructureProvisioned": true},
                "nodeRef": {"name": "node"},
                "failureDomains": [{"name": "east", "controlPlane": true}],
                "conditions": [{"type": "Available"}],
            },
        });
        for paths in [
            &[][..],
            &["spec", "status"],
            &["status.initialization", "status.nodeRef"],
            &["status.initialization.infrastructureProvisioned"],
            &["spec.infrastructureRef.apiGroup", "status.conditions.type"],
            &["status.failureDomains.name"],
        ] {
            let expected = read(paths, "v1beta2", &new);
            assert_eq!(read(paths, "v1beta1", &old), expected, "{paths:?}");
        }
    }
}
