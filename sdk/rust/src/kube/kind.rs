//! Identifies kinds of Kubernetes objects.

use std::borrow::Cow;

/// A type that models the body of one kind, which is every field except `apiVersion`, `kind` and
/// `metadata`. Writes never change the fields that the type leaves out.
pub trait Resource {
    /// The kind that this type models.
    const KIND: Kind;
}

/// A kind of object, with its group, version and plural.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Kind {
    group: Cow<'static, str>,
    version: Cow<'static, str>,
    name: Cow<'static, str>,
    resource: Cow<'static, str>,
    cluster_scoped: bool,
}

impl Kind {
    /// Creates a namespaced kind. `group` is empty for the core group, and `resource` is the plural
    /// in lower case. An empty `version` means the cluster's preferred version.
    pub const fn new(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        resource: &'static str,
    ) -> Self {
        Self {
            group: Cow::Borrowed(group),
            version: Cow::Borrowed(version),
            name: Cow::Borrowed(name),
            resource: Cow::Borrowed(resource),
            cluster_scoped: false,
        }
    }

    /// Creates a kind that is known only at run time, in the cluster's preferred version. The
    /// plural is guessed from the name. Permissions and CRDs use the plural, but an
    /// [`Api`](super::Api) does not.
    pub fn in_group(group: &str, name: &str) -> Self {
        Self {
            group: group.to_owned().into(),
            version: "".into(),
            name: name.to_owned().into(),
            resource: plural(name).into(),
            cluster_scoped: false,
        }
    }

    /// Creates a kind from the `apiVersion` and `kind` of an object or a reference. The plural is
    /// guessed, as in [`in_group`](Self::in_group).
    pub fn from_api_version(api_version: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            version: version.to_owned().into(),
            ..Self::in_group(group, name)
        }
    }

    /// Marks the kind as cluster-scoped: its objects have no namespace.
    pub const fn cluster_scoped(mut self) -> Self {
        self.cluster_scoped = true;
        self
    }

    /// Returns the API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// Returns the version, or `None` for the cluster's preferred version.
    pub fn version(&self) -> Option<&str> {
        Some(&*self.version).filter(|version| !version.is_empty())
    }

    /// Returns the kind's name, such as `Machine`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Reports whether a reference with this `apiVersion` and `kind` refers to this kind, in any
    /// version.
    pub fn is(&self, api_version: &str, name: &str) -> bool {
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        self.group == group && self.name == name
    }

    pub(crate) fn resource(&self) -> &str {
        &self.resource
    }

    pub(crate) fn is_cluster_scoped(&self) -> bool {
        self.cluster_scoped
    }

    pub(crate) fn api_version(&self) -> Option<String> {
        self.version().map(|version| match self.group() {
            "" => version.to_owned(),
            group => format!("{group}/{version}"),
        })
    }

    /// Returns the name with its group, such as `Machine.cluster.x-k8s.io`.
    pub fn qualified_name(&self) -> String {
        match self.group() {
            "" => self.name().to_owned(),
            group => format!("{}.{group}", self.name),
        }
    }
}

fn plural(name: &str) -> String {
    let name = name.to_lowercase();
    match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| name.ends_with(end)) => format!("{name}es"),
        _ => format!("{name}s"),
    }
}
