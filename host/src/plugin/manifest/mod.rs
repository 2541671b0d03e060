//! `plugin.yaml` and `site.yaml`, which hold a plugin's digest, source, settings, grants and limits.

mod grants;
mod rollback;
mod source;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::grants::{FileGrants, GrantsByFile, implied_grants};
pub use self::rollback::Rollback;
pub use self::source::Source;
use crate::sandbox::{Grants, LimitOverrides, Rival};
use crate::util::format_version::Format;
use crate::util::yaml::null_as_default;
use crate::util::{Digest, yaml};

pub const MANIFEST_KEY: &str = "plugin.yaml";
pub const SELECTOR_KEY: &str = "clusterSelector";
pub const SITE_KEY: &str = "site.yaml";
pub const CROSS_NAMESPACE_SETTING: &str = "crossNamespace";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default)]
    pub format: Format,
    pub digest: Digest,
    #[serde(default, deserialize_with = "null_as_default")]
    pub source: Source,
    #[serde(default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, Setting>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub grants: Grants,
    #[serde(default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "LimitOverrides::is_empty")]
    pub limits: LimitOverrides,
    /// These replace the rivals that the plugin itself names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rivals: Option<Vec<Rival>>,
    #[serde(default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Rollback::is_default")]
    pub rollback: Rollback,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Site {
    #[serde(deserialize_with = "null_as_default")]
    settings: BTreeMap<String, Setting>,
    #[serde(deserialize_with = "null_as_default")]
    grants: Grants,
    #[serde(deserialize_with = "null_as_default")]
    limits: LimitOverrides,
    rivals: Option<Vec<Rival>>,
    #[serde(deserialize_with = "null_as_default")]
    rollback: Rollback,
}

impl Manifest {
    /// The manifest that has nothing but a digest.
    pub fn new(digest: Digest) -> Self {
        Self {
            format: Format,
            digest,
            source: Source::default(),
            settings: BTreeMap::new(),
            grants: Grants::default(),
            limits: LimitOverrides::default(),
            rivals: None,
            rollback: Rollback::default(),
        }
    }

    /// Reads `plugin.yaml`, with `site.yaml` laid over it.
    pub fn read(plugin: &str, site: Option<&str>) -> Result<Self, String> {
        let mut manifest: Self =
            yaml::read(plugin).map_err(|error| format!("{MANIFEST_KEY}: {error}"))?;
        let site = site.map_or(Ok(None), yaml::read::<Option<Site>>);
        if let Some(site) = site.map_err(|error| format!("{SITE_KEY}: {error}"))? {
            manifest.settings.extend(site.settings);
            manifest.grants.add(site.grants);
            manifest.limits = site.limits.or(manifest.limits);
            manifest.rivals = site.rivals.or(manifest.rivals);
            manifest.rollback = site.rollback.or(manifest.rollback);
        }
        manifest.grants.add(implied_grants(&manifest.settings));
        Ok(manifest)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Setting {
    #[serde(rename_all = "camelCase")]
    Secret {
        secret_ref: SecretRef,
    },
    Value(Value),
}

/// A key of a Secret in the plugin namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretRef {
    pub name: String,
    pub key: String,
}

impl Setting {
    /// Makes settings of the pairs that `--set` gives.
    pub fn texts(pairs: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, Self> {
        let setting = |(key, text): (String, String)| (key, Self::Value(text.into()));
        pairs.into_iter().map(setting).collect()
    }
}

impl TryFrom<Value> for Setting {
    type Error = String;

    /// A mistaken reference is an error, where `untagged` would take it as a value.
    fn try_from(value: Value) -> Result<Self, String> {
        match value.get("secretRef") {
            // The key is reserved, so that a later release can give it a meaning.
            None if value.get("configMapRef").is_some() => {
                Err("a setting can refer to a Secret, and not to a ConfigMap".into())
            }
            None => Ok(Self::Value(value)),
            Some(_) if value.as_object().is_some_and(|keys| keys.len() > 1) => {
                Err("secretRef must be the only key of its setting".into())
            }
            Some(reference) => SecretRef::deserialize(reference)
                .map(|secret_ref| Self::Secret { secret_ref })
                .map_err(|error| format!("secretRef: {error}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plugin(rest: &str) -> String {
        format!("digest: {}\n{rest}", Digest::of(b"component"))
    }

    const CLEAN: &str = "source:\n  chunks: 2\nsettings:\n  region: north\n  token:\n    \
        secretRef: {name: a, key: b}\ngrants:\n  http:\n    - https://a.example\n\
        limits:\n  slots: 3\n";

    #[test]
    fn a_file_as_editors_save_it_reads_like_a_clean_one() {
        let clean = plugin(CLEAN);
        let expected = Manifest::read(&clean, None).unwrap();
        for text in [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            format!("# ours\n---\n{}\n\n", clean.replace('\n', "  # why\n")),
            clean.replace('\n', "   \n"),
            clean.replace(": 2", ": \"2\"").replace(": 3", ": '3'"),
            clean.replace("a.example", "a.example/"),
            format!("format: \"1\"\n{}", clean.trim_end()),
            yaml::write(&expected),
        ] {
            let read = Manifest::read(&text, None);
            assert_eq!(read.as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_quoted_boolean_is_that_boolean() {
        let read = |text: &str| Manifest::read(&plugin(text), None).unwrap();
        let clean = "grants: {bootstrapData: true}\nrollback: {enabled: false}";
        let quoted = "grants: {bootstrapData: 'true'}\nrollback: {enabled: \"false\"}";
        assert_eq!(read(quoted), read(clean));
    }

    #[test]
    fn sections_may_be_left_empty() {
        let empty = plugin("settings:\ngrants:\n  http:\n  # - https://a.example\nlimits:\n");
        let expected = Manifest::read(&plugin(""), None).unwrap();
        assert_eq!(Manifest::read(&empty, Some("# nothing\n")), Ok(expected));
    }

    #[test]
    fn a_mistake_is_named_on_one_line() {
        let with_path = "grants: {http: ['https://a.example/api']}";
        let unknown_verb =
            "grants: {workload: [{apiGroups: [a], resources: [b], verbs: [update]}]}";
        for (rest, expected) in [
            ("grant: {}", "grant"),
            ("grants: {htp: []}", "htp"),
            ("format: 2", "newer capwasm"),
            ("settings: {a: {secretRef: {name: x}}}", "key"),
            ("settings: {a: {configMapRef: {}}}", "not to a ConfigMap"),
            (with_path, "https://a.example"),
            ("settings: {a: 1, a: 2}", "key `a` is not allowed"),
            ("grants: {http: [a.example]}", "not an origin"),
            (unknown_verb, "update"),
        ] {
            let error = Manifest::read(&plugin(rest), None).unwrap_err();
            assert!(error.starts_with("plugin.yaml: "), "{error}");
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn a_site_replaces_settings_and_limits_and_adds_grants() {
        let site = "settings: {region: no}\ngrants: {http: ['https://b.example']}\n\
                    limits: {slots: 5}";
        let manifest = Manifest::read(&plugin(CLEAN), Some(site)).unwrap();
        assert_eq!(manifest.settings["region"], Setting::Value(json!("no")));
        assert!(matches!(manifest.settings["token"], Setting::Secret { .. }));
        assert_eq!(manifest.grants.http.len(), 2);
        assert_eq!(manifest.limits.resolve().slots, 5);
    }

    #[test]
    fn other_namespaces_are_closed_unless_a_setting_or_a_grant_opens_them() {
        let on = "settings: {crossNamespace: true}";
        for (own, site, is_open) in [
            ("", "", false),
            (on, "", true),
            ("", "settings: {crossNamespace: 'true'}", true),
            ("", "grants: {crossNamespace: true}", true),
            (on, "settings: {crossNamespace: false}", false),
        ] {
            let manifest = Manifest::read(&plugin(own), Some(site)).unwrap();
            assert_eq!(manifest.grants.cross_namespace, is_open, "{own} {site}");
        }
    }

    #[test]
    fn an_invalid_file_yields_its_grants_only_if_it_has_that_key() {
        let grants = |rest| FileGrants::read(&plugin(rest));
        assert_eq!(grants("typo: 1\ngrants: {}"), Some(FileGrants::default()));
        assert_eq!(grants("grant: {bootstrapData: true}"), None);
    }
}
