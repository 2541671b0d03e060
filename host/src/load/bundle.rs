//! The objects that install a plugin.

use serde_json::{Value, json};

use super::chunks::{self, Chunk};
use super::rbac;
use crate::model::manifest::{MANIFEST_KEY, Manifest};
use crate::model::names::{CHUNK_LABEL, DEFAULT_PLUGIN_NAMESPACE, PLUGIN_LABEL};
use crate::model::yaml;

/// The plugin's own ConfigMap comes last, so that the host finds the rest in place.
/// A plugin from a registry has no `chunks`.
pub fn objects(name: &str, namespace: &str, manifest: &Manifest, chunks: &[Chunk]) -> Vec<Value> {
    let role = match namespace {
        DEFAULT_PLUGIN_NAMESPACE => format!("capwasm-plugin-{name}"),
        _ => format!("capwasm-plugin-{name}.{namespace}"),
    };
    let config_map = |index: usize, label: &str| {
        let map_name = chunks::config_map_name(name, index);
        let mut config_map = match chunks.get(index) {
            Some(chunk) => chunks::config_map(&map_name, (label, name), &manifest.digest, chunk),
            None => json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": map_name, "labels": {label: name}},
            }),
        };
        config_map["metadata"]["namespace"] = namespace.into();
        config_map
    };
    let mut own = config_map(0, PLUGIN_LABEL);
    own["data"] = json!({MANIFEST_KEY: yaml::write(manifest)});
    let others = (1..chunks.len()).rev();
    [rbac::cluster_role(&role, &manifest.grants)]
        .into_iter()
        .chain(others.map(|index| config_map(index, CHUNK_LABEL)))
        .chain([own])
        .collect()
}
