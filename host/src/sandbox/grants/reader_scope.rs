//! Which users a plugin may make the readers of its subjects.

use super::Grants;
use crate::kube::Key;

/// Whether a subject is namespaced, which decides the grant and the kinds of RBAC objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReaderScope {
    Namespace,
    Cluster,
}

impl ReaderScope {
    pub const ALL: [Self; 2] = [Self::Namespace, Self::Cluster];

    pub fn of(subject: &Key) -> Self {
        subject
            .namespace()
            .map_or(Self::Cluster, |_| Self::Namespace)
    }

    /// The granted users. Each entry is a name, or a prefix followed by `*`.
    pub fn users(self, grants: &Grants) -> &[String] {
        match self {
            Self::Namespace => &grants.readers,
            Self::Cluster => &grants.cluster_readers,
        }
    }

    pub fn allows(self, grants: &Grants, user: &str) -> bool {
        self.users(grants).iter().any(|pattern| {
            let start = pattern.strip_suffix('*');
            start.map_or(pattern == user, |start| user.starts_with(start))
        })
    }

    /// The line that would grant this user.
    pub fn line(self, user: &str) -> String {
        let key = match self {
            Self::Namespace => "readers",
            Self::Cluster => "clusterReaders",
        };
        format!("`- {user:?}` to grants.{key}")
    }
}

#[cfg(test)]
mod tests {
    use super::ReaderScope::*;
    use super::*;
    use crate::util::yaml;

    #[test]
    fn a_grant_covers_a_name_or_a_prefix_in_one_scope() {
        let text = "{readers: ['agent:*', one], clusterReaders: [wide]}";
        let grants: Grants = yaml::read(text).unwrap();
        for (scope, user, allowed) in [
            (Namespace, "agent:a", true),
            (Namespace, "my-agent:a", false),
            (Namespace, "one", true),
            (Namespace, "one-more", false),
            (Namespace, "wide", false),
            (Cluster, "wide", true),
            (Cluster, "agent:a", false),
        ] {
            assert_eq!(scope.allows(&grants, user), allowed, "{scope:?} {user}");
        }
    }
}
