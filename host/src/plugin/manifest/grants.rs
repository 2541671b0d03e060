//! Reads the grants of `plugin.yaml` or `site.yaml` even if the rest of the file is invalid.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CROSS_NAMESPACE_SETTING, Manifest, Setting, Site};
use crate::sandbox::Grants;
use crate::util::yaml;

/// The last readable grants of each file, so that a typo in one file cannot delay a narrowing in
/// another. They are stored with the last good revision, for the next host.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GrantsByFile {
    pub stable: Option<FileGrants>,
    pub canary: Option<FileGrants>,
    pub site: Option<FileGrants>,
}

/// What one of the two files grants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FileGrants {
    grants: Grants,
    /// Unlike a grant, this setting in `site.yaml` can take back that of `plugin.yaml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cross_namespace_setting: Option<bool>,
}

impl FileGrants {
    fn new(grants: Grants, settings: &BTreeMap<String, Setting>) -> Self {
        let is_set = settings.contains_key(CROSS_NAMESPACE_SETTING);
        Self {
            grants,
            cross_namespace_setting: is_set.then(|| implied_grants(settings).cross_namespace),
        }
    }

    /// Returns the grants of either file if they can be read, whatever else is wrong with it.
    pub fn read(file: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Lenient {
            grants: Option<Grants>,
            #[serde(default)]
            settings: Value,
        }
        if let Ok(manifest) = yaml::read::<Manifest>(file) {
            return Some(Self::new(manifest.grants, &manifest.settings));
        }
        if let Ok(site) = yaml::read::<Option<Site>>(file) {
            let site = site.unwrap_or_default();
            return Some(Self::new(site.grants, &site.settings));
        }
        let Lenient { grants, settings } = yaml::read(file).ok()?;
        let settings = settings.as_object().into_iter().flatten();
        let settings = settings.map(|(key, value)| (key.clone(), Setting::Value(value.clone())));
        // Without the key `grants`, the mistake may be in its spelling.
        Some(Self::new(grants?, &settings.collect()))
    }

    /// The grants of the manifest that these two files would make.
    pub fn with_site(&self, site: &Self) -> Grants {
        let mut grants = self.grants.clone();
        grants.add(site.grants.clone());
        let overridden = site.cross_namespace_setting;
        let setting = overridden.or(self.cross_namespace_setting);
        grants.cross_namespace |= setting == Some(true);
        grants
    }
}

/// The setting `crossNamespace: true` brings the grant of that name.
pub fn implied_grants(settings: &BTreeMap<String, Setting>) -> Grants {
    let cross_namespace = match settings.get(CROSS_NAMESPACE_SETTING) {
        Some(Setting::Value(Value::String(text))) => text.trim() == "true",
        Some(Setting::Value(value)) => *value == true,
        _ => false,
    };
    Grants {
        cross_namespace,
        ..Grants::default()
    }
}
