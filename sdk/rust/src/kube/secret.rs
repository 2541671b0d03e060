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
    /// The Secret of this name in the subject's namespace.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: None,
        }
    }

    /// The Secret's namespace, for a reference of an object in `own`.
    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        let named = self.namespace.as_deref().filter(|it| !it.is_empty());
        named.unwrap_or(own)
    }

    /// Reads the Secret, which needs the permission to `get` it. A missing one fails the
    /// pass with `SecretNotFound`, and its arrival starts the next.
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
    /// `Opaque` unless set.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// The values, decoded.
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    pub data: BTreeMap<String, Vec<u8>>,
}

impl Resource for Secret {
    const KIND: Kind = Kind::new("", "v1", "Secret", "secrets");
}

impl Object<Secret> {
    /// The text under a key. If there is none, the error has the reason `InvalidSecret`.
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

    /// Like [`text`](Self::text), without the byte order mark, spaces and line ends that
    /// a file or `echo` leaves around a key or a URL.
    pub fn trimmed(&self, key: &str) -> Result<&str> {
        let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
        Ok(self.text(key)?.trim_matches(is_padding))
    }

    /// Like [`trimmed`](Self::trimmed), for a key that may be absent or blank.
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
