//! The role and the binding that give a subject's reader its rights.
//!
//! The garbage collector deletes an object only once all of its owners are gone, and the right
//! must end with either of two. So the subject owns the binding, and the ClusterRole that was
//! installed with the plugin owns the role.

use serde_json::{Value, json};

use crate::kube::client::resource::Resource;
use crate::kube::metadata::label;
use crate::kube::protected::RBAC_GROUP;
use crate::kube::selection::Key;
use crate::sandbox::call::Reader;
use crate::sandbox::grants::reader_scope::ReaderScope;

/// The label of both objects. Its value is the plugin's name.
pub const READER_LABEL: &str = "capwasm.cluster.x-k8s.io/reader-for";

pub fn roles(scope: ReaderScope) -> Resource {
    match scope {
        ReaderScope::Namespace => rbac("Role", "roles", true),
        ReaderScope::Cluster => rbac("ClusterRole", "clusterroles", false),
    }
}

pub fn bindings(scope: ReaderScope) -> Resource {
    match scope {
        ReaderScope::Namespace => rbac("RoleBinding", "rolebindings", true),
        ReaderScope::Cluster => rbac("ClusterRoleBinding", "clusterrolebindings", false),
    }
}

fn rbac(kind: &str, plural: &str, namespaced: bool) -> Resource {
    Resource::new(&format!("{RBAC_GROUP}/v1"), kind, plural, namespaced)
}

pub fn owner_reference(resource: &Resource, name: &str, uid: &str) -> Value {
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "name": name, "uid": uid})
}

/// The two objects for one subject of one plugin.
pub struct ReaderRbac<'a> {
    pub plugin: &'a str,
    pub resource: &'a Resource,
    pub subject: &'a Key,
}

impl ReaderRbac<'_> {
    pub fn scope(&self) -> ReaderScope {
        ReaderScope::of(self.subject)
    }

    /// The key of both the role and the binding.
    pub fn key(&self) -> Key {
        let name = &self.subject.name;
        let name = format!("capwasm:{}:{}:{name}", self.plugin, self.resource);
        self.subject.sibling(&name)
    }

    pub fn is_ours(&self, object: &Value) -> bool {
        label(object, READER_LABEL) == Some(self.plugin)
    }

    pub fn role(&self, reader: &Reader, owner: Option<Value>) -> Value {
        let mut rules = Vec::new();
        if reader.subject {
            rules.push(json!({
                "apiGroups": [self.resource.group], "resources": [self.resource.plural],
                "resourceNames": [self.subject.name], "verbs": ["get", "list", "watch"],
            }));
        }
        // A rule with an empty list of names would cover every Secret.
        if !reader.secrets.is_empty() {
            rules.push(json!({
                "apiGroups": [""], "resources": ["secrets"],
                "resourceNames": reader.secrets, "verbs": ["get"],
            }));
        }
        let mut role = self.object(&roles(self.scope()), owner);
        role["rules"] = rules.into();
        role
    }

    pub fn binding(&self, user: &str, subject_uid: &str) -> Value {
        let owner = owner_reference(self.resource, &self.subject.name, subject_uid);
        let mut binding = self.object(&bindings(self.scope()), Some(owner));
        let (kind, name) = (roles(self.scope()).kind, self.key().name);
        binding["roleRef"] = json!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name});
        binding["subjects"] = json!([{"apiGroup": RBAC_GROUP, "kind": "User", "name": user}]);
        binding
    }

    fn object(&self, resource: &Resource, owner: Option<Value>) -> Value {
        let key = self.key();
        json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": {
                "name": key.name,
                "namespace": key.namespace(),
                "labels": {READER_LABEL: self.plugin},
                "ownerReferences": owner.map(|owner| [owner]),
            },
        })
    }
}

/// Whether a stored role or binding gives what the wanted one does, and ends with the same owner.
pub fn is_same(stored: &Value, wanted: &Value) -> bool {
    let parts = [
        "/metadata/ownerReferences",
        "/rules",
        "/roleRef",
        "/subjects",
    ];
    parts.into_iter().all(|part| {
        stored.pointer(part).unwrap_or_default() == wanted.pointer(part).unwrap_or_default()
    })
}
