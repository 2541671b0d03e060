//! The role and the binding that give a subject's reader its rights.
//!
//! The garbage collector deletes an object only once all of its owners are gone, and the right
//! must end with either of two. So the subject owns the binding, and the ClusterRole that was
//! installed with the plugin owns the role.

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::{Value, json};

use crate::kube::metadata::label;
use crate::kube::protected::RBAC_GROUP;
use crate::kube::{Key, Resource};
use crate::sandbox::{Reader, ReaderScope};

/// The label of both objects. Its value is the plugin's name.
pub const READER_LABEL: &str = "capwasm.cluster.x-k8s.io/reader-for";

pub fn roles(scope: ReaderScope) -> Resource {
    match scope {
        ReaderScope::Namespace => Resource::of::<Role>(),
        ReaderScope::Cluster => Resource::of::<ClusterRole>(),
    }
}

pub fn bindings(scope: ReaderScope) -> Resource {
    match scope {
        ReaderScope::Namespace => Resource::of::<RoleBinding>(),
        ReaderScope::Cluster => Resource::of::<ClusterRoleBinding>(),
    }
}

pub fn owner_reference(resource: &Resource, name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: resource.api_version(),
        kind: resource.kind.clone(),
        name: name.into(),
        uid: uid.into(),
        ..OwnerReference::default()
    }
}

fn rule(resource: &Resource, names: Vec<String>, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![resource.group.clone()]),
        resources: Some(vec![resource.plural.clone()]),
        resource_names: Some(names),
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        non_resource_urls: None,
    }
}

/// Builds the role and the binding for one subject of one plugin.
pub struct ReaderRbac<'a> {
    pub plugin: &'a str,
    pub resource: &'a Resource,
    pub subject: &'a Key,
}

impl ReaderRbac<'_> {
    pub fn scope(&self) -> ReaderScope {
        ReaderScope::of(self.subject)
    }

    /// Returns the key of both the role and the binding.
    pub fn key(&self) -> Key {
        let name = &self.subject.name;
        let name = format!("capwasm:{}:{}:{name}", self.plugin, self.resource);
        self.subject.sibling(&name)
    }

    pub fn is_ours(&self, object: &Value) -> bool {
        label(object, READER_LABEL) == Some(self.plugin)
    }

    pub fn role(&self, reader: &Reader, owner: Option<OwnerReference>) -> Value {
        let mut rules = Vec::new();
        if reader.subject {
            let name = self.subject.name.to_string();
            rules.push(rule(self.resource, vec![name], &["get", "list", "watch"]));
        }
        // A rule with an empty list of names would cover every Secret.
        if !reader.secrets.is_empty() {
            rules.push(rule(&Resource::secrets(), reader.secrets.clone(), &["get"]));
        }
        let metadata = self.metadata(owner);
        let rules = Some(rules);
        // A ClusterRole has the same fields as a Role.
        let mut role = json!(Role { metadata, rules });
        role["kind"] = roles(self.scope()).kind.into();
        role
    }

    pub fn binding(&self, user: &str, subject_uid: &str) -> Value {
        let owner = owner_reference(self.resource, &self.subject.name, subject_uid);
        let metadata = self.metadata(Some(owner));
        let role_ref = RoleRef {
            api_group: RBAC_GROUP.into(),
            kind: roles(self.scope()).kind,
            name: self.key().name.to_string(),
        };
        let subjects = Some(vec![Subject {
            api_group: Some(RBAC_GROUP.into()),
            kind: "User".into(),
            name: user.into(),
            namespace: None,
        }]);
        let mut binding = json!(RoleBinding {
            metadata,
            role_ref,
            subjects
        });
        binding["kind"] = bindings(self.scope()).kind.into();
        binding
    }

    fn metadata(&self, owner: Option<OwnerReference>) -> ObjectMeta {
        let key = self.key();
        ObjectMeta {
            name: Some(key.name.to_string()),
            namespace: key.namespace().map(Into::into),
            labels: Some([(READER_LABEL.into(), self.plugin.into())].into()),
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        }
    }
}

/// Says whether a stored role or binding gives what the wanted one does, and ends with the same owner.
pub fn is_same(stored: &Value, wanted: &Value) -> bool {
    let is_same_at =
        |part| stored.pointer(part).unwrap_or_default() == wanted.pointer(part).unwrap_or_default();
    let rights = ["/rules", "/roleRef", "/subjects"];
    is_same_at("/metadata/ownerReferences") && rights.into_iter().all(is_same_at)
}
