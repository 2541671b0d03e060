//! A served kind, and the paths of its objects.

use std::any::TypeId;
use std::fmt;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, DynamicObject, GroupVersion, Resource as _};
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

    /// The resource of a built-in kind.
    pub fn of<K: k8s_openapi::Resource<Scope: 'static>>() -> Self {
        let namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
        Self::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, namespaced)
    }

    pub fn secrets() -> Self {
        Self::of::<Secret>()
    }

    pub fn config_maps() -> Self {
        Self::of::<ConfigMap>()
    }

    pub fn namespaces() -> Self {
        Self::of::<Namespace>()
    }

    pub fn leases() -> Self {
        Self::of::<Lease>()
    }

    pub fn inquiries() -> Self {
        Self::new(&format!("{GROUP}/v1alpha1"), "Inquiry", "inquiries", true)
    }

    pub fn crds() -> Self {
        Self::of::<CustomResourceDefinition>()
    }

    pub fn api_version(&self) -> String {
        GroupVersion::gv(&self.group, &self.version).api_version()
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
        let kind = GroupVersion::gv(&self.group, &self.version).with_kind(&self.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &self.plural);
        DynamicObject::url_path(&resource, namespace)
    }

    pub fn object_path(&self, key: &Key, subresource: Option<&str>) -> String {
        let mut path = self.collection_path(key.namespace());
        for segment in [&*key.name].into_iter().chain(subresource) {
            path = format!("{path}/{}", utf8_percent_encode(segment, ESCAPED));
        }
        path
    }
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
