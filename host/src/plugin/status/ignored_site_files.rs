//! Finds site files that are in a place where the host does not read them.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::Value;

use crate::capi::Cause;
use crate::kube::metadata::{annotation, label};
use crate::kube::names::{
    CANARY_LABEL, CHUNK_LABEL, DIGEST_ANNOTATION, LAST_GOOD_LABEL, PLUGIN_LABEL, site_name,
};
use crate::kube::{CallResult, Projection, Resource};
use crate::plugin::manifest::SITE_KEY;
use crate::plugin::plugin_store::{PluginStore, name_of};
use crate::plugin::source::config_maps::{PluginConfigMaps, text};

/// Returns the warning `StraySiteFile` if there are any that may have been meant for this plugin.
pub async fn find(
    store: &mut PluginStore<'_>,
    own: &PluginConfigMaps,
) -> CallResult<Option<Cause>> {
    let fields = Projection::metadata(&["labels"]);
    let all = store.list(&Resource::config_maps(), None, fields).await?;
    let all = Vec::from_iter(all.iter().map(|found| found.value()));
    let plugins = all.iter().filter(|it| label(it, PLUGIN_LABEL).is_some());
    let plugins = Vec::from_iter(plugins.map(name_of));
    let plugin = &*store.plugin.name;

    let mut ignored = Vec::new();
    for config_map in [&own.main].into_iter().chain(&own.canary) {
        ignored.extend(site_keys(config_map).map(|key| place(config_map, key)));
    }
    // A site without the right key is refused, and that error names its keys.
    if let Some(site) = &own.site
        && text(site, SITE_KEY).is_some()
    {
        let others = site_keys(site).filter(|key| *key != SITE_KEY);
        ignored.extend(others.map(|key| place(site, key)));
    }
    for name in all.iter().filter(|it| !has_known_use(it)).map(name_of) {
        let is_read = own.site.as_ref().is_some_and(|it| it.name_any() == name)
            || plugins.iter().any(|plugin| site_name(plugin) == name);
        let meant_for = named_plugin(name, &plugins);
        if is_read || meant_for.is_some_and(|other| other != plugin) {
            continue;
        }
        let Some(config_map) = store.config_map(name).await? else {
            continue;
        };
        let has_site_name = meant_for.is_some() && has_word(name, "site");
        let keys = keys(&config_map).filter(|key| has_site_name || is_site_key(key));
        ignored.extend(keys.map(|key| place(&config_map, key)));
    }
    Ok((!ignored.is_empty()).then(|| {
        let message = format!(
            "the host ignores {}; it reads only the key {SITE_KEY} of ConfigMap {}",
            ignored.join(" and "),
            site_name(plugin)
        );
        Cause::new("StraySiteFile", message)
    }))
}

fn place(config_map: &ConfigMap, key: &str) -> String {
    format!("{key} in ConfigMap {}", config_map.name_any())
}

/// These ConfigMaps hold chunks and are large, so they are not fetched just to be searched.
fn has_known_use(config_map: &Value) -> bool {
    let labels = [PLUGIN_LABEL, CANARY_LABEL, CHUNK_LABEL, LAST_GOOD_LABEL];
    labels.iter().any(|key| label(config_map, key).is_some())
        || annotation(config_map, DIGEST_ANNOTATION).is_some()
}

fn keys(config_map: &ConfigMap) -> impl Iterator<Item = &str> {
    let text = config_map.data.iter().flat_map(|data| data.keys());
    let binary = config_map.binary_data.iter().flat_map(|data| data.keys());
    text.chain(binary).map(String::as_str)
}

fn site_keys(config_map: &ConfigMap) -> impl Iterator<Item = &str> {
    keys(config_map).filter(|key| is_site_key(key))
}

fn is_site_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_yaml = [".yaml", ".yml"].iter().any(|end| key.ends_with(end));
    is_yaml && has_word(&key, "site")
}

/// The plugin with the longest name that is part of `name`.
fn named_plugin<'a>(name: &str, plugins: &[&'a str]) -> Option<&'a str> {
    let named = plugins.iter().filter(|plugin| has_word(name, plugin));
    named.max_by_key(|plugin| plugin.len()).copied()
}

fn has_word(name: &str, word: &str) -> bool {
    format!("-{}-", name.replace(['.', '_'], "-")).contains(&format!("-{word}-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misplaced_file_belongs_to_the_plugin_that_its_name_mentions() {
        let plugins = ["acme", "acme-agents", "rack"];
        for (name, plugin) in [
            ("site-acme", Some("acme")),
            ("release-acme-agents-site", Some("acme-agents")),
            ("rack.site", Some("rack")),
            ("rackl-site", None),
        ] {
            assert_eq!(named_plugin(name, &plugins), plugin, "{name}");
        }
    }

    #[test]
    fn the_usual_misspellings_of_the_key_are_known() {
        for key in ["site.yaml", "site.yml", "Site.YAML", "rack-site.yaml"] {
            assert!(is_site_key(key), "{key}");
        }
        for key in ["plugin.yaml", "website.yaml", "site.conf"] {
            assert!(!is_site_key(key), "{key}");
        }
    }
}
