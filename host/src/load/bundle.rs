//! The objects that install a plugin.

use serde_json::{Value, json};

use super::chunks::{self, Chunk};
use super::rbac;
use crate::model::manifest::{MANIFEST_KEY, Manifest};
use crate::model::names::{CHUNK_LABEL, DEFAULT_PLUGIN_NAMESPACE, PLUGIN_LABEL};
use crate::model::yaml;

/// The plugin's own ConfigMap comes last, so that the host finds the rest in place.
pub fn objects(name: &str, namespace: &str, manifest: &Manifest, chunks: &[Chunk]) -> Vec<Value> {
    let role = match namespace {
        DEFAULT_PLUGIN_NAMESPACE => format!("capwasm-plugin-{name}"),
        _ => format!("capwasm-plugin-{name}.{namespace}"),
    };
    let config_maps = chunks.iter().enumerate().rev().map(|(index, chunk)| {
        let label = if index == 0 {
            PLUGIN_LABEL
        } else {
            CHUNK_LABEL
        };
        let map_name = chunks::config_map_name(name, index);
        let mut config_map = chunks::config_map(&map_name, (label, name), &manifest.digest, chunk);
        config_map["metadata"]["namespace"] = namespace.into();
        if index == 0 {
            config_map["data"] = json!({MANIFEST_KEY: yaml::write(manifest)});
        }
        config_map
    });
    [rbac::cluster_role(&role, &manifest.grants)]
        .into_iter()
        .chain(config_maps)
        .collect()
}
