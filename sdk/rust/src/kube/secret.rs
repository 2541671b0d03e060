//! Secrets, and references to them.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Api, Kind, Object, Resource};
use crate::{Error, Result};

/// Names a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace, if not that of this object.
    pub namespace: Option<String>,
}

impl SecretRef {
    /// Creates a reference to the Secret of this name in the subject's namespace.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: None,
        }
    }

    /// Returns the Secret's namespace, or `own` if the reference gives none. Pass the namespace of
    /// the object that contains the reference.
    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        let named = self.namespace.as_deref().filter(|it| !it.is_empty());
        named.unwrap_or(own)
    }

    /// Reads the Secret, which needs the permission to `get` it. If it does not exist, this fails
    /// with the reason `SecretNotFound`, and the subject gets another pass when it is created.
    pub fn read(&self) -> Result<Object<Secret>> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let secret = Api::new()
            .namespace(namespace)
            .fields(["type", "data"])
            .get(&self.name)?;
        secret.ok_or_else(|| {
            let message = match namespace {
                "" => format!("Secret {} does not exist", self.name),
                _ => format!("Secret {} does not exist in {namespace}", self.name),
            };
            Error::no_retry("SecretNotFound", message)
        })
    }
}

/// The body of a Secret. `Debug` shows its keys only.
#[derive(Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Secret {
    /// The Secret's type. Kubernetes defaults it to `Opaque`.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// The values, decoded from base64.
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    pub data: BTreeMap<String, Vec<u8>>,
}

impl Resource for Secret {
    const KIND: Kind = Kind::new("", "v1", "Secret", "secrets");
}

impl Object<Secret> {
    /// Returns the exact text under a key. Fails with the reason `InvalidSecret` if the key is
    /// missing or its value is not UTF-8.
    pub fn text(&self, key: &str) -> Result<&str> {
        let invalid = |problem| {
            Error::no_retry(
                "InvalidSecret",
                format!("key {key} of Secret {} {problem}", self.metadata.name),
            )
        };
        let bytes = self.data.get(key).ok_or_else(|| invalid("is missing"))?;
        str::from_utf8(bytes).map_err(|_| invalid("is not UTF-8"))
    }

    /// Returns the text under a key, without any byte order mark or whitespace around it. Use it
    /// for tokens and URLs, which often come with a final newline. It fails as [`text`](Self::text)
    /// does.
    pub fn trimmed(&self, key: &str) -> Result<&str> {
        let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
        Ok(self.text(key)?.trim_matches(is_padding))
    }

    /// Works like [`trimmed`](Self::trimmed), but returns `None` if the key is missing or its value
    /// is blank.
    pub fn optional(&self, key: &str) -> Result<Option<&str>> {
        let text = self.data.contains_key(key).then(|| self.trimmed(key));
        Ok(text.transpose()?.filter(|text| !text.is_empty()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret")
            .field("type", &self.type_)
            .field("keys", &self.data.keys())
            .finish()
    }
}

fn encode<S: Serializer>(
    data: &BTreeMap<String, Vec<u8>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(
        data.iter()
            .map(|(key, value)| (key, BASE64_STANDARD.encode(value))),
    )
}

fn decode<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Vec<u8>>, D::Error> {
    BTreeMap::<String, String>::deserialize(deserializer)?
        .into_iter()
        .map(|(key, value)| match BASE64_STANDARD.decode(value) {
            Ok(bytes) => Ok((key, bytes)),
            Err(_) => Err(serde::de::Error::custom(format!("key {key} is not base64"))),
        })
        .collect()
}
