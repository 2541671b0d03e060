//! The objects that install a plugin.

use serde_json::{Value, json};

use super::chunks::{self, Chunk};
use super::manifest::{MANIFEST_KEY, Manifest, SELECTOR_KEY};
use super::rbac;
use crate::kube::label_selector::LabelSelector;
use crate::kube::names::{CANARY_LABEL, CHUNK_LABEL, PLUGIN_LABEL, canary_name, plugin_role_name};
use crate::sandbox::rival::Rival;
use crate::util::yaml;

pub struct Bundle<'a> {
    pub plugin: &'a str,
    pub namespace: &'a str,
    pub manifest: &'a Manifest,
    /// A plugin from a registry has none.
    pub chunks: &'a [Chunk],
    pub rivals: &'a [Rival],
    /// Makes it the plugin's canary for these Clusters.
    pub canary: Option<&'a LabelSelector>,
}

/// The ConfigMap with `plugin.yaml` comes last, so that the host finds the rest in place.
pub fn objects(bundle: &Bundle<'_>) -> Vec<Value> {
    let Bundle {
        plugin,
        namespace,
        manifest,
        chunks,
        ..
    } = *bundle;
    let (name, head_label) = match bundle.canary {
        Some(_) => (&*canary_name(plugin), CANARY_LABEL),
        None => (plugin, PLUGIN_LABEL),
    };
    let role_name = plugin_role_name(name, namespace);
    let mut role = rbac::cluster_role(&role_name, &manifest.grants, bundle.rivals);
    // The host finds it by this label, to have it own the roles of the plugin's readers.
    role["metadata"]["labels"][head_label] = plugin.into();
    let config_map = |index: usize, label: &str| {
        let map_name = chunks::config_map_name(name, index);
        let mut config_map = match chunks.get(index) {
            Some(chunk) => chunks::config_map(&map_name, (label, plugin), &manifest.digest, chunk),
            None => json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": map_name, "labels": {label: plugin}},
            }),
        };
        config_map["metadata"]["namespace"] = namespace.into();
        config_map
    };
    let mut own = config_map(0, head_label);
    own["data"] = json!({MANIFEST_KEY: yaml::write(manifest)});
    if let Some(selector) = bundle.canary {
        own["data"][SELECTOR_KEY] = selector.to_string().into();
    }
    let others = (1..chunks.len()).rev();
    [role]
        .into_iter()
        .chain(others.map(|index| config_map(index, CHUNK_LABEL)))
        .chain([own])
        .collect()
}
