//! A served kind, and the paths of its objects.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::kube::names::{GROUP, qualified};
use crate::kube::protected::is_watched_by_metadata;
use crate::kube::selection::Key;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced,
        }
    }

    pub fn secrets() -> Self {
        Self::new("v1", "Secret", "secrets", true)
    }

    pub fn config_maps() -> Self {
        Self::new("v1", "ConfigMap", "configmaps", true)
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "Namespace", "namespaces", false)
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io/v1", "Lease", "leases", true)
    }

    pub fn inquiries() -> Self {
        Self::new(&format!("{GROUP}/v1alpha1"), "Inquiry", "inquiries", true)
    }

    pub fn crds() -> Self {
        let (kind, plural) = ("CustomResourceDefinition", "customresourcedefinitions");
        Self::new("apiextensions.k8s.io/v1", kind, plural, false)
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    pub fn is_secrets(&self) -> bool {
        self.group.is_empty() && self.plural == "secrets"
    }

    pub fn is_watched_by_metadata(&self) -> bool {
        is_watched_by_metadata(&self.group, &self.plural)
    }

    /// Whether both hold the same objects, in whatever version.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        self.plural == other.plural && self.group == other.group
    }

    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        let mut path = group_version_path(&self.group, &self.version);
        if let Some(namespace) = namespace {
            path = format!("{path}/namespaces/{}", escape(namespace));
        }
        format!("{path}/{}", escape(&self.plural))
    }

    pub fn object_path(&self, key: &Key, subresource: Option<&str>) -> String {
        let mut path = self.collection_path(key.namespace());
        for segment in [&*key.name].into_iter().chain(subresource) {
            path = format!("{path}/{}", escape(segment));
        }
        path
    }
}

pub fn group_version_path(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", escape(version)),
        _ => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

fn escape(segment: &str) -> impl fmt::Display {
    utf8_percent_encode(segment, ESCAPED)
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&qualified(&self.plural, &self.group))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = Resource::secrets().object_path(&Key::new("a", "b?watch=1#c/d"), None);
        assert_eq!(path, "/api/v1/namespaces/a/secrets/b%3Fwatch%3D1%23c%2Fd");
    }
}
