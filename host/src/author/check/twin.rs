//! Twins: second instances of the clusters, with the same names in other namespaces.

use std::collections::BTreeMap;

use capwasm_testenv::clusterctl_move::owners_first;
use capwasm_testenv::{Client, Object};
use serde_json::Value;

use super::manifests::Manifests;
use super::setup::Check;
use crate::author::test_cluster::objects::DEFAULT_NAMESPACE;
use crate::capi::ownership::BACKEND;
use crate::kube::CallResult;

/// The prefix of the host's own annotations and finalizers.
const HOST_PREFIX: &str = "capwasm.cluster.x-k8s.io/";
/// A namespace's name is cut to this length, to leave room for a suffix.
const MAX_STEM_LENGTH: usize = 50;

pub struct Twins {
    namespace_by_original: BTreeMap<String, String>,
}

impl Twins {
    pub fn of(manifests: &Manifests) -> Self {
        let originals = manifests.namespaces();
        let mut namespace_by_original = BTreeMap::<String, String>::new();
        for &original in &originals {
            let stem = String::from_iter(original.chars().take(MAX_STEM_LENGTH));
            let mut name = format!("{stem}-twin");
            let mut number = 1;
            while originals.contains(&*name) || namespace_by_original.values().any(|it| *it == name)
            {
                number += 1;
                name = format!("{stem}-twin-{number}");
            }
            namespace_by_original.insert(original.into(), name);
        }
        Self {
            namespace_by_original,
        }
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespace_by_original.values().map(String::as_str)
    }

    /// Says whether an object is in a twin's namespace.
    pub fn include(&self, object: &Object) -> bool {
        self.namespaces().any(|name| name == object.namespace())
    }

    fn relocated(&self, mut object: Value) -> Value {
        let namespace = &mut object["metadata"]["namespace"];
        if namespace.is_null() {
            *namespace = DEFAULT_NAMESPACE.into();
        }
        self.redirect(&mut object);
        object
    }

    /// Changes each `namespace` field that is next to a `name`, as in metadata and in a reference.
    fn redirect(&self, value: &mut Value) {
        match value {
            Value::Array(entries) => entries.iter_mut().for_each(|entry| self.redirect(entry)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.redirect(field));
                let namespace = fields.get("namespace").and_then(Value::as_str);
                if let Some(twin) = namespace.and_then(|it| self.namespace_by_original.get(it))
                    && fields.contains_key("name")
                {
                    fields.insert("namespace".into(), twin.as_str().into());
                }
            }
            _ => {}
        }
    }
}

impl Check {
    /// Creates the manifests' objects in the twins' namespaces. Cluster-scoped objects are shared
    /// with the originals.
    pub async fn apply_twin_manifests(&self) -> CallResult<()> {
        for manifest in &self.manifests.objects {
            if self.objects.resource_of(manifest).await?.namespaced {
                let twin = self.twins.relocated(manifest.clone());
                self.objects.create(twin).await?;
            }
        }
        Ok(())
    }

    /// Copies the live objects to the twins' namespaces, with every ID and annotation of the plugin
    /// and its record of the backend. The copies lose the host's own annotations, by which the host
    /// would recognise them as copies and never run the plugin.
    pub async fn copy_live_objects(&self) -> CallResult<()> {
        let mut all = self.objects.all().await?;
        let is_kubeconfig =
            |object: &Object| object.kind() == "Secret" && object.name().ends_with("-kubeconfig");
        all.retain(|object| !object.namespace().is_empty() && !is_kubeconfig(object));
        let adapt = |mut copy: Value| {
            if let Some(Value::Object(annotations)) = copy.pointer_mut("/metadata/annotations") {
                annotations.retain(|name, _| name == BACKEND || !name.starts_with(HOST_PREFIX));
            }
            if let Some(Value::Array(finalizers)) = copy.pointer_mut("/metadata/finalizers") {
                finalizers
                    .retain(|name| !name.as_str().is_some_and(|it| it.starts_with(HOST_PREFIX)));
            }
            self.twins.relocated(copy)
        };
        self.create_copies(owners_first(&all), adapt).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_twin_has_a_namespace_of_its_own_and_its_references_follow_it() {
        let twins = Twins::of(&Manifests {
            crds: Vec::new(),
            objects: vec![json!({"metadata": {"namespace": "default-twin"}})],
        });
        let object = |namespace: &str| {
            let secrets =
                json!([{"name": "a", "namespace": namespace}, {"name": "b", "namespace": "other"}]);
            json!({
                "metadata": {"name": "m", "namespace": namespace},
                "spec": {"secrets": secrets, "backend": {"namespace": "default"}},
            })
        };
        assert_eq!(twins.relocated(object("default")), object("default-twin-2"));
    }
}
