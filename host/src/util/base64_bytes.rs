//! Encodes bytes as Base64. The module can be used with `serde(with)`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serializer, de};
use serde_json::Value;

pub fn serialize<S: Serializer>(bytes: impl AsRef<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

pub fn deserialize<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<Vec<u8>>,
{
    let text = String::deserialize(deserializer)?;
    let bytes = BASE64_STANDARD.decode(text).map_err(de::Error::custom)?;
    T::try_from(bytes).map_err(|_| de::Error::custom("these bytes have the wrong length"))
}

/// Decodes an entry of a Secret's `data` or a ConfigMap's `binaryData`.
pub fn decode(entry: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(entry.as_str()?).ok()
}
