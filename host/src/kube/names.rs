//! Names that the host and its users must agree on, and the syntax of names.

pub const GROUP: &str = "capwasm.cluster.x-k8s.io";
pub const DEFAULT_PLUGIN_NAMESPACE: &str = "capwasm-system";

pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const PLUGIN_LABEL: &str = "capwasm.cluster.x-k8s.io/plugin";
pub const CHUNK_LABEL: &str = "capwasm.cluster.x-k8s.io/chunk-of";
pub const CANARY_LABEL: &str = "capwasm.cluster.x-k8s.io/canary-of";
pub const SHARD_LABEL: &str = "capwasm.cluster.x-k8s.io/shard";
pub const LAST_GOOD_LABEL: &str = "capwasm.cluster.x-k8s.io/last-good";
pub const DIGEST_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/digest";
pub const AGGREGATION_LABEL: &str = "capwasm.cluster.x-k8s.io/aggregate-to-host";

/// Returns the name of the ConfigMap that holds a plugin's canary.
pub fn canary_name(plugin: &str) -> String {
    format!("{plugin}-canary")
}

/// Returns the name of the ConfigMap that holds a plugin's `site.yaml`.
pub fn site_name(plugin: &str) -> String {
    format!("{plugin}-site")
}

/// Returns the name of the ClusterRole that `capwasm pack` prints for a plugin.
pub fn plugin_role_name(plugin: &str, namespace: &str) -> String {
    match namespace {
        DEFAULT_PLUGIN_NAMESPACE => format!("capwasm-plugin-{plugin}"),
        _ => format!("capwasm-plugin-{plugin}.{namespace}"),
    }
}

/// Checks a plugin's name, which must also differ from any name that another plugin's ConfigMaps
/// can have.
pub fn check_plugin_name(name: &str) -> Result<(), &'static str> {
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if !is_dns_label(name) {
        Err("a plugin's name has up to 63 lower-case letters, digits and inner hyphens")
    } else if name.ends_with("-site")
        || name.ends_with("-canary")
        || unnumbered.ends_with("-chunk-")
    {
        Err("a plugin's name cannot end in -site, -canary or -chunk-N, as another's ConfigMaps do")
    } else {
        Ok(())
    }
}

/// Whether `name` is an RFC 1123 label, as the names of namespaces are.
pub fn is_dns_label(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    is_word(name, is_allowed)
}

/// Whether `name` is an RFC 1123 subdomain, as the names of API groups are.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

/// Whether `name` can stand as one segment of an API path.
pub fn is_object_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 253 && !name.contains(['/', '%'])
}

/// Whether `key` is a word with an optional `example.com/` prefix, as label keys,
/// finalizers and condition types are.
pub fn is_qualified_name(key: &str) -> bool {
    let name = match key.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => key,
    };
    !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_word(value, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_word(word: &str, allowed: impl Fn(char) -> bool) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word.chars().all(allowed)
}

/// Writes a kind or resource as kubectl writes it: `servers.example.com/status`, or the
/// name alone in the core group.
pub fn qualified(name: &str, group: &str) -> String {
    match name.split_once('/') {
        _ if group.is_empty() => name.to_owned(),
        Some((resource, subresource)) => format!("{resource}.{group}/{subresource}"),
        None => format!("{name}.{group}"),
    }
}

/// Returns the name without the hash that Kustomize adds to a generated object, if it has one.
pub fn before_kustomize(name: &str) -> Option<&str> {
    let (given, hash) = name.rsplit_once('-')?;
    let is_hash = hash.len() == 10 && hash.chars().all(|c| "2456789bcdfghkmt".contains(c));
    is_hash.then_some(given)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_name_cannot_leave_its_path_segment() {
        for name in ["", ".", "..", "a/b", "../secrets", "a%2Fb"] {
            assert!(!is_object_name(name), "{name:?}");
        }
        for name in ["a", "system:node:a", "a.b-c"] {
            assert!(is_object_name(name), "{name:?}");
        }
    }

    #[test]
    fn a_plugin_cannot_have_the_name_of_anothers_config_map() {
        for name in [&site_name("a"), &canary_name("a"), "a-chunk-12", "a.b"] {
            assert!(check_plugin_name(name).is_err(), "{name}");
        }
        for name in ["site", "onsite", "a-site-2", "a-chunk"] {
            assert_eq!(check_plugin_name(name), Ok(()), "{name}");
        }
    }

    #[test]
    fn label_keys_follow_the_api_servers_rules() {
        for key in ["rack", "example.com/Rack_1"] {
            assert!(is_qualified_name(key), "{key:?}");
        }
        for key in ["", "a b", "-a", "a/b/c", "Example.com/a", "a/", "a,b"] {
            assert!(!is_qualified_name(key), "{key:?}");
        }
    }
}
