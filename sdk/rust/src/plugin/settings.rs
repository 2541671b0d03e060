//! Decodes settings with type conversion, because `--set` gives only strings and YAML guesses
//! types.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess,
    Visitor,
};
use serde_json::{Map, Number, Value};

type Parsed<T> = serde_json::Result<T>;

pub(crate) fn read<S: DeserializeOwned>(json: &str) -> crate::Result<S> {
    serde_json::from_str(json)
        .and_then(|settings| S::deserialize(Lenient(settings)))
        .map_err(|error| crate::Error::no_retry("InvalidSettings", error.to_string()))
}

/// A value that converts itself to the requested type where possible. Its errors never quote the
/// value, because a setting may come from a Secret.
struct Lenient(Value);

impl Lenient {
    /// Parses a string as JSON if possible, and returns any other value unchanged.
    fn unquoted(self) -> Value {
        match self.0 {
            Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
            other => other,
        }
    }

    fn number(self) -> Parsed<Number> {
        match self.unquoted() {
            Value::Number(number) => Ok(number),
            _ => Err(expected("a number")),
        }
    }

    fn members(self) -> Parsed<Map<String, Value>> {
        match self.unquoted() {
            Value::Object(members) => Ok(members),
            _ => Err(expected("a map")),
        }
    }

    fn known_members(self, known: &[&str]) -> Parsed<Map<String, Value>> {
        let mut members = self.members()?;
        match members.keys().find(|key| !known.contains(&key.as_str())) {
            None => {
                // A key with a null value gets its default.
                members.retain(|_, value| !value.is_null());
                Ok(members)
            }
            Some(key) if known.is_empty() => Err(serde_json::Error::custom(format!(
                "unknown setting `{key}`; there are none"
            ))),
            Some(key) => Err(serde_json::Error::custom(format!(
                "unknown setting `{key}`; there are: {}",
                known.join(", ")
            ))),
        }
    }
}

fn expected(what: &str) -> serde_json::Error {
    serde_json::Error::custom(format!("expected {what}"))
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
            let number = self.number()?;
            number.$method(visitor).map_err(|_| expected("a number that fits"))
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_bool(
            self.unquoted()
                .as_bool()
                .ok_or_else(|| expected("true or false"))?,
        )
    }

    numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_f32
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f64
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        match self.0 {
            Value::String(text) => visitor.visit_string(text),
            scalar @ (Value::Bool(_) | Value::Number(_)) => {
                visitor.visit_string(scalar.to_string())
            }
            _ => Err(expected("a string")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        self.known_members(&[])?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Parsed<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Parsed<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        let Value::Array(items) = self.unquoted() else {
            return Err(expected("a list"));
        };
        SeqDeserializer::new(items.into_iter().map(Lenient)).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_map(Members::new(self.members()?))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Parsed<V::Value> {
        visitor.visit_map(Members::new(self.known_members(fields)?))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Parsed<V::Value> {
        match self.0 {
            Value::String(name) if variants.contains(&name.as_str()) => {
                visitor.visit_enum(name.into_deserializer())
            }
            Value::Object(members) => {
                let members = members
                    .into_iter()
                    .map(|(key, value)| (key, Lenient(value)));
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(members)))
            }
            _ => Err(expected(&format!("one of: {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, serde_json::Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The entries of a map. An error in a value is prefixed with its key.
struct Members {
    remaining: serde_json::map::IntoIter,
    current: (String, Value),
}

impl Members {
    fn new(members: Map<String, Value>) -> Self {
        Self {
            remaining: members.into_iter(),
            current: Default::default(),
        }
    }
}

impl<'de> MapAccess<'de> for Members {
    type Error = serde_json::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Parsed<Option<K::Value>> {
        let Some(member) = self.remaining.next() else {
            return Ok(None);
        };
        self.current = member;
        seed.deserialize(Lenient(self.current.0.clone().into()))
            .map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Parsed<V::Value> {
        let (key, value) = std::mem::take(&mut self.current);
        seed.deserialize(Lenient(value))
            .map_err(|error| serde_json::Error::custom(format!("setting `{key}`: {error}")))
    }
}
