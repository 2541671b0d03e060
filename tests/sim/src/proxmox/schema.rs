//! Validates a call's parameters against its endpoint's schema. An unknown one is an error.

use std::collections::BTreeMap;

use super::{
    error::{Error, Result},
    params::Params,
};

pub const UNKNOWN: &str =
    "property is not defined in schema and the schema does not allow additional properties";

/// The result of validating a value. The error says what is wrong with it.
pub type Validation = std::result::Result<(), String>;

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    /// The only type that may have several values.
    Array,
    Flag,
    Between(u32, u32),
    VmId,
    OneOf(&'static [&'static str]),
    Pattern(fn(&str) -> bool),
    Format(fn(&str) -> Validation),
    /// A list of parts such as `a=1,b=2`. An error starts with the key of the part.
    Parts(fn(&str) -> Validation),
}

#[derive(Clone, Copy)]
pub struct Param {
    name: &'static str,
    of: Type,
    presence: Presence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Required,
    Optional,
    /// The parameter is optional, and its name is followed by a number below this one.
    Numbered(u8),
}

pub const fn required(name: &'static str, of: Type) -> Param {
    let presence = Presence::Required;
    Param { name, of, presence }
}

pub const fn optional(name: &'static str, of: Type) -> Param {
    let presence = Presence::Optional;
    Param { name, of, presence }
}

pub const fn numbered(name: &'static str, count: u8, of: Type) -> Param {
    let presence = Presence::Numbered(count);
    Param { name, of, presence }
}

impl Param {
    pub fn is_called(&self, name: &str) -> bool {
        match self.presence {
            Presence::Numbered(count) => name
                .strip_prefix(self.name)
                .is_some_and(|suffix| (0..count).any(|number| number.to_string() == suffix)),
            _ => name == self.name,
        }
    }

    pub fn is_flag(&self) -> bool {
        matches!(self.of, Type::Flag)
    }

    pub fn check(&self, name: &str, value: &str) -> Validation {
        match self.of {
            Type::Text | Type::Array => Ok(()),
            Type::Flag if matches!(value, "0" | "1") => Ok(()),
            Type::Flag => Err(format!("type check ('boolean') failed - got '{value}'")),
            Type::Between(least, most) => match integer(value)? {
                number if number < least.into() => {
                    Err(format!("value must have a minimum value of {least}"))
                }
                number if number > most.into() => {
                    Err(format!("value must have a maximum value of {most}"))
                }
                _ => Ok(()),
            },
            Type::VmId => match integer(value)? {
                100..=999_999_999 => Ok(()),
                _ => Err("invalid format - value does not look like a valid VM ID\n".into()),
            },
            Type::OneOf(choices) if choices.contains(&value) => Ok(()),
            Type::OneOf(choices) => Err(format!(
                "value '{value}' does not have a value in the enumeration '{}'",
                choices.join(", ")
            )),
            Type::Pattern(matches) if matches(value) => Ok(()),
            Type::Pattern(_) => Err("value does not match the regex pattern".into()),
            Type::Format(check) => check(value).map_err(|why| format!("invalid format - {why}\n")),
            Type::Parts(check) => {
                check(value).map_err(|why| format!("invalid format - format error\n{name}.{why}\n"))
            }
        }
    }
}

fn integer(value: &str) -> std::result::Result<i64, String> {
    let wrong = |_| format!("type check ('integer') failed - got '{value}'");
    value.parse().map_err(wrong)
}

pub fn verify(schema: &[Param], params: &Params) -> Result<()> {
    let mut errors = BTreeMap::new();
    for (name, values) in &params.values {
        let validation = match (schema.iter().find(|it| it.is_called(name)), &values[..]) {
            (None, _) => Err(UNKNOWN.into()),
            (Some(param), [value]) => param.check(name, value),
            (Some(param), _) if matches!(param.of, Type::Array) => Ok(()),
            _ => Err("type check failed - got ARRAY".into()),
        };
        errors.extend(validation.err().map(|why| (name.clone(), why)));
    }
    for param in schema {
        if param.presence == Presence::Required && params.text(param.name).is_none() {
            let why = "property is missing and it is not optional";
            errors.insert(param.name.into(), why.into());
        }
    }
    if errors.is_empty() {
        return Ok(());
    }
    Err(Error::parameters(errors))
}
