//! Credentials for a registry, as Docker's `config.json` and a pull Secret hold them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde::Deserialize;

use super::reference::{Reference, canonical_registry};
use crate::util::yaml::null_as_default;

/// This has no `Debug`, so that no log line can hold a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Login {
    Password {
        username: String,
        password: String,
    },
    /// An OAuth refresh token, which some registries give to `docker login`.
    IdentityToken(String),
}

impl Login {
    pub fn secret(&self) -> &str {
        match self {
            Self::Password { password, .. } => password,
            Self::IdentityToken(token) => token,
        }
    }

    /// The credentials of HTTP's `Basic` scheme.
    pub fn basic(&self) -> Option<String> {
        let Self::Password { username, password } = self else {
            return None;
        };
        Some(BASE64_STANDARD.encode(format!("{username}:{password}")))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DockerConfig {
    #[serde(deserialize_with = "null_as_default")]
    auths: BTreeMap<String, Entry>,
    #[serde(deserialize_with = "null_as_default")]
    cred_helpers: BTreeMap<String, String>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
}

impl DockerConfig {
    pub fn read(json: &[u8]) -> Result<Self, String> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        if json.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        // serde's own message would quote the value that it did not expect.
        serde_json::from_slice(json).map_err(|error| {
            let line = error.line();
            let column = error.column();
            format!("is not in the format of Docker's config.json at line {line}, column {column}")
        })
    }

    pub fn login(&self, reference: &Reference) -> Result<Option<Login>, String> {
        let Some(entry) = closest(&self.auths, reference) else {
            return Ok(None);
        };
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        if let Some(token) = given(&entry.identitytoken) {
            return Ok(Some(Login::IdentityToken(token)));
        }
        let pair = match given(&entry.auth) {
            Some(auth) => Some(decode_auth(&auth).ok_or_else(|| {
                let registry = &reference.registry;
                format!("has an auth for {registry} that is not USER:PASSWORD in base64")
            })?),
            None => given(&entry.username).zip(given(&entry.password)),
        };
        Ok(pair.map(|(username, password)| Login::Password { username, password }))
    }

    /// The `docker-credential-*` program that holds the login instead.
    pub fn helper(&self, reference: &Reference) -> Option<&str> {
        let helper = closest(&self.cred_helpers, reference).or(self.creds_store.as_ref());
        helper.map(String::as_str).filter(|name| !name.is_empty())
    }
}

fn decode_auth(auth: &str) -> Option<(String, String)> {
    // `echo | base64` wraps long lines, and adds a line end that no password means to have.
    let auth = auth.replace(|c: char| c.is_whitespace() || c == '=', "");
    let text = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(auth).ok()?).ok()?;
    let (username, password) = text.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some((username.into(), password.into()))
}

fn closest<'a, T>(by_key: &'a BTreeMap<String, T>, reference: &Reference) -> Option<&'a T> {
    let entries = by_key.iter();
    let matching = entries.filter_map(|(key, value)| Some((specificity(key, reference)?, value)));
    let (_, value) = matching.max_by_key(|(rank, _)| *rank)?;
    Some(value)
}

/// How closely a key covers a reference, if it does. As for the kubelet, a key may have
/// `*` for a label of the host, and may go on to the start of a repository.
fn specificity(key: &str, reference: &Reference) -> Option<(usize, bool)> {
    let key = key.trim().trim_end_matches('/');
    let key = key.split_once("://").map_or(key, |(_, rest)| rest);
    let (registry, path) = key.split_once('/').unwrap_or((key, ""));
    let registry = canonical_registry(registry);
    let patterns = registry.split('.');
    let labels = reference.registry.split('.');
    let covers_registry = patterns.clone().count() == labels.clone().count()
        && patterns
            .zip(labels)
            .all(|(pattern, label)| pattern == "*" || pattern == label);
    let is_api_root = matches!(path, "v1" | "v2");
    let path = if is_api_root { "" } else { path };
    let rest = reference.repository.strip_prefix(path)?;
    let covers_repository = path.is_empty() || rest.is_empty() || rest.starts_with('/');
    (covers_registry && covers_repository).then_some((path.len(), !registry.contains('*')))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn secret_for(reference: &str, auths: &Value) -> Result<Option<String>, String> {
        let config = DockerConfig::read(json!({"auths": auths}).to_string().as_bytes())?;
        let login = config.login(&reference.parse().unwrap())?;
        Ok(login.map(|login| login.secret().into()))
    }

    #[test]
    fn the_closest_entry_serves_and_no_other_registry_gets_it() {
        let keys = [
            "a.example",
            "a.example/team",
            "*.example",
            "https://b.example:5000/v2/",
            "https://index.docker.io/v1/",
        ];
        let entry = |key| (key, json!({"username": "me", "password": key}));
        let auths = keys.into_iter().map(entry).collect();
        for (reference, key) in [
            ("a.example/plugin", Some(keys[0])),
            ("a.example/teams/plugin", Some(keys[0])),
            ("a.example/team/plugin", Some(keys[1])),
            ("b.example/plugin", Some(keys[2])),
            ("b.example:5000/plugin", Some(keys[3])),
            ("docker.io/team/plugin", Some(keys[4])),
            ("a.example:5000/plugin", None),
            ("a.example.org/plugin", None),
            ("c.a.example/plugin", None),
        ] {
            let secret = secret_for(reference, &auths).unwrap();
            assert_eq!(secret.as_deref(), key, "{reference}");
        }
    }

    #[test]
    fn an_entry_is_read_in_each_form_that_tools_write() {
        let encoded = |text| BASE64_STANDARD.encode(text);
        let plain = json!({"auth": "", "username": "me", "password": "p"});
        let token = json!({"auth": encoded("id:"), "identitytoken": "t"});
        for (entry, secret) in [
            (json!({"auth": encoded("me:a:b")}), Some("a:b")),
            (json!({"auth": encoded("me:ab\r\n") + "\n"}), Some("ab")),
            (plain, Some("p")),
            (token, Some("t")),
            (json!({}), None),
        ] {
            let found = secret_for("a.example/b", &json!({"a.example": entry}));
            assert_eq!(found.unwrap().as_deref(), secret, "{entry}");
        }
        for file in ["", "\u{feff}{\r\n\"auths\": null}\r\n"] {
            assert!(DockerConfig::read(file.as_bytes()).is_ok(), "{file:?}");
        }
    }

    #[test]
    fn a_mistake_is_named_without_echoing_credentials() {
        for entry in [json!("hunter2"), json!({"auth": "me:hunter2"})] {
            let error = secret_for("a.example/b", &json!({"a.example": entry})).unwrap_err();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
