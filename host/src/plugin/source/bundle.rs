//! The objects that install a plugin, which `capwasm pack` prints and `capwasm dev` applies.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::chunks::{self, Chunk};
use crate::capi::{crd, manager_role};
use crate::kube::LabelSelector;
use crate::kube::names::{CANARY_LABEL, CHUNK_LABEL, PLUGIN_LABEL, canary_name, plugin_role_name};
use crate::plugin::checks::rbac;
use crate::plugin::manifest::{MANIFEST_KEY, Manifest, SELECTOR_KEY};
use crate::sandbox::Description;
use crate::util::yaml;

pub struct Bundle<'a> {
    pub plugin: &'a str,
    pub namespace: &'a str,
    pub manifest: &'a Manifest,
    /// These are empty for a plugin from an OCI registry.
    pub chunks: &'a [Chunk],
    pub description: &'a Description,
    /// If this is set, the bundle is the plugin's canary for the Clusters that it matches.
    pub canary: Option<&'a LabelSelector>,
}

/// The ConfigMap with `plugin.yaml` comes after the role and the chunks, so that the host finds
/// them in place.
pub fn objects(bundle: &Bundle<'_>) -> Vec<Value> {
    let plugin = bundle.plugin;
    let manifest = bundle.manifest;
    let (name, main_label) = match bundle.canary {
        Some(_) => (&*canary_name(plugin), CANARY_LABEL),
        None => (plugin, PLUGIN_LABEL),
    };
    let role_name = plugin_role_name(name, bundle.namespace);
    let mut role = rbac::cluster_role(&role_name, &manifest.grants, &bundle.description.rivals);
    // The host finds it by this label, to have it own the roles of the plugin's readers.
    role.labels_mut().insert(main_label.into(), plugin.into());
    let config_map = |index: usize, label: &str| {
        let map_name = chunks::config_map_name(name, index);
        let mut config_map = match bundle.chunks.get(index) {
            Some(chunk) => chunks::config_map(&map_name, (label, plugin), &manifest.digest, chunk),
            None => chunks::empty_config_map(&map_name, (label, plugin)),
        };
        config_map.metadata.namespace = Some(bundle.namespace.into());
        config_map
    };
    let mut main = config_map(0, main_label);
    let data = main.data.get_or_insert_default();
    data.insert(MANIFEST_KEY.into(), yaml::write(manifest));
    if let Some(selector) = bundle.canary {
        data.insert(SELECTOR_KEY.into(), selector.to_string());
    }
    let mut objects = vec![json!(role)];
    for index in (1..bundle.chunks.len()).rev() {
        objects.push(json!(config_map(index, CHUNK_LABEL)));
    }
    objects.push(json!(main));
    // These apply to every Cluster, so a canary gets them only when it is promoted.
    if bundle.canary.is_none() {
        let kinds = &bundle.description.kinds;
        objects.extend(kinds.iter().flat_map(crd::immutability_policy));
        objects.extend(kinds.iter().filter_map(manager_role::for_kind));
    }
    objects
}
