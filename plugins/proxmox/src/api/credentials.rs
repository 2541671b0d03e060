//! Reads a cluster's Proxmox URL and token from its Secret or from the plugin's settings.

use std::fmt;

use capwasm_sdk::http::base_url;
use capwasm_sdk::kube::Object;
use capwasm_sdk::{Error, Result, SecretRef, pass};

use crate::kinds::ProxmoxCluster;
use crate::settings::Settings;

pub struct Credentials {
    /// The server's URL, without the API's path.
    pub url: String,
    pub(super) authorization: String,
    pub(super) root_ca: String,
    /// Whether to skip TLS verification, or `None` if the credentials do not say.
    pub(super) insecure: Option<bool>,
    pub(super) source: Source,
    /// Whether they belong to another namespace or to the administrator. The cluster's users then
    /// cannot call Proxmox themselves, so forging their objects' annotations could gain them
    /// access.
    pub are_borrowed: bool,
}

/// Where the credentials came from, for error messages.
pub(super) enum Source {
    Settings,
    Secret(String),
}

impl Source {
    pub(super) fn of_root_ca(&self) -> String {
        match self {
            Self::Settings => format!("rootCa in {self}"),
            Self::Secret(_) => format!("root_ca in {self}"),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings => f.write_str("the plugin's settings"),
            Self::Secret(name) => write!(f, "Secret {name}"),
        }
    }
}

impl Credentials {
    pub fn of(cluster: &Object<ProxmoxCluster>) -> Result<Self> {
        let settings: Settings = pass::settings()?;
        let Some(reference) = secret_ref(cluster) else {
            let values = [
                settings.url.trim(),
                settings.token.trim(),
                settings.secret.trim(),
                settings.root_ca.trim(),
                settings.insecure.trim(),
            ];
            if values[..3].contains(&"") {
                let message = "there is no credentialsRef, and the plugin's settings lack url, \
                               token or secret, or the administrator keeps them from this \
                               namespace";
                return Err(Error::no_retry("CredentialsNotFound", message));
            }
            return Self::new(values, Source::Settings, !settings.cross_namespace);
        };
        let secret = reference.read().map_err(|error| match error.reason() {
            "SecretNotFound" => error.with_reason("CredentialsNotFound"),
            _ => error,
        })?;
        let optional = |key| secret.optional(key).map(Option::unwrap_or_default);
        let values = [
            secret.trimmed("url")?,
            secret.trimmed("token")?,
            secret.trimmed("secret")?,
            optional("root_ca")?,
            optional("insecure")?,
        ];
        let is_own = reference.namespace.as_ref() == Some(&cluster.metadata.namespace);
        let source = Source::Secret(reference.name.clone());
        Self::new(values, source, !is_own && !settings.cross_namespace)
    }

    fn new(
        [url, token, secret, root_ca, insecure]: [&str; 5],
        source: Source,
        are_borrowed: bool,
    ) -> Result<Self> {
        let invalid =
            |problem| Error::no_retry("InvalidCredentials", format!("{source}: {problem}"));
        let url =
            base_url(url).ok_or_else(|| invalid("url is not like https://pve.example.com:8006"))?;
        if !token.contains('@') || !token.contains('!') {
            return Err(invalid("token is not like user@realm!name"));
        }
        if secret.is_empty() {
            return Err(invalid("secret is empty"));
        }
        let is_yes = |text: &str| ["1", "on", "true", "yes", "y"].contains(&&*text.to_lowercase());
        Ok(Self {
            url: url.trim_end_matches("/api2/json").to_owned(),
            authorization: format!("PVEAPIToken={token}={secret}"),
            root_ca: root_ca.to_owned(),
            insecure: (!insecure.is_empty()).then(|| is_yes(insecure)),
            source,
            are_borrowed,
        })
    }
}

/// Returns the cluster's `credentialsRef`, with its namespace filled in.
pub fn secret_ref(cluster: &Object<ProxmoxCluster>) -> Option<SecretRef> {
    let reference = cluster.spec.credentials_ref.as_ref()?;
    let mut whole = SecretRef::new(&reference.name);
    whole.namespace = Some(reference.namespace_or(&cluster.metadata.namespace).into());
    Some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str, insecure: &str) -> Result<Credentials> {
        Credentials::new([url, "a@pve!b", "c", "", insecure], Source::Settings, false)
    }

    #[test]
    fn a_url_may_end_in_a_slash_or_the_apis_path() {
        for end in ["", "/", "/api2/json", "/api2/json/"] {
            let credentials = read(&format!("https://pve:8006{end}"), "");
            assert_eq!(credentials.unwrap().url, "https://pve:8006");
        }
        assert!(read("pve:8006", "").is_err());
    }

    #[test]
    fn insecure_is_true_false_or_unset() {
        for (text, meant) in [
            ("Y", Some(true)),
            ("1", Some(true)),
            ("nope", Some(false)),
            ("", None),
        ] {
            assert_eq!(read("https://pve", text).unwrap().insecure, meant);
        }
    }
}
