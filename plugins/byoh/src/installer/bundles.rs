//! Chooses the bundle of Kubernetes packages for a host's operating system and architecture.

use std::collections::BTreeMap;

use capwasm_sdk::{Error, Result};
use serde::Deserialize;

use crate::kinds::HostInfo;

/// Each release of Ubuntu, and how the names of Platform9's bundles spell it.
const UBUNTU_RELEASES: [(&str, &str); 3] =
    [("20.04", "20.04.1"), ("22.04", "22.04"), ("24.04", "24.04")];

/// The setting `bundles`, which maps `<start of osimage>/<architecture>` to a bundle's name.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Bundles(BTreeMap<String, String>);

impl Bundles {
    pub fn check(&self) -> Result<()> {
        for (system, name) in &self.0 {
            let (image, architecture) = system.rsplit_once('/').unwrap_or_default();
            if [image, architecture, name].contains(&"") {
                return Err(Error::no_retry(
                    "InvalidSettings",
                    format!(
                        "bundles: {system:?} must be <start of osimage>/<architecture>, \
                         and map to the name of a bundle"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Returns the bundle of the longest matching entry, or else a built-in bundle.
    pub fn name_for(&self, system: &HostInfo) -> Result<String> {
        let matching = self.0.iter().filter(|(key, _)| {
            key.rsplit_once('/').is_some_and(|(image, architecture)| {
                architecture == system.architecture && starts_with_words(&system.osimage, image)
            })
        });
        let closest = matching.max_by_key(|(key, _)| key.len());
        let name = closest.map(|(_, name)| name.clone());
        name.or_else(|| built_in(system)).ok_or_else(|| {
            Error::no_retry(
                "UnsupportedOS",
                format!(
                    "there is no bundle for {} on {}; the plugin's setting bundles can name one",
                    system.osimage, system.architecture
                ),
            )
        })
    }
}

/// Returns the built-in bundle for an Ubuntu release. One bundle serves all point releases.
fn built_in(system: &HostInfo) -> Option<String> {
    let (_, release) = UBUNTU_RELEASES
        .into_iter()
        .find(|(release, _)| starts_with_words(&system.osimage, &format!("Ubuntu {release}")))?;
    let processor = match system.architecture.as_str() {
        "amd64" => "x86-64",
        "arm64" => "arm64",
        _ => return None,
    };
    Some(format!("byoh-bundle-ubuntu_{release}_{processor}_k8s"))
}

/// Whether `image` begins with `start`, in whole words and numbers: 1 is not the start of 12.
fn starts_with_words(image: &str, start: &str) -> bool {
    let rest = image.strip_prefix(start);
    rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}
