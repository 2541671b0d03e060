//! Checks a custom resource against the OpenAPI keywords of its schema.

use std::{
    collections::HashMap,
    fmt::Display,
    net::{Ipv4Addr, Ipv6Addr},
    sync::{Arc, LazyLock},
};

use base64::prelude::*;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

use super::Node;
use crate::{
    json::join,
    status::{FieldErrors, Result, Status},
};

static REGEXES_BY_PATTERN: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> =
    LazyLock::new(Mutex::default);

impl Node<'_> {
    pub(super) fn check_keywords(&self, errors: &mut FieldErrors) -> Result<()> {
        let Self { schema, value, .. } = *self;
        if self.is_unchanged() || value.is_null() && schema.nullable {
            return Ok(());
        }
        let actual = type_name(value);
        let is_expected = match &*schema.r#type {
            _ if schema.is_int_or_string => ["integer", "string"].contains(&actual),
            "" => true,
            "number" => value.is_number(),
            expected => expected == actual,
        };
        if !is_expected {
            self.wrong_type(&schema.r#type, actual, errors);
            return Ok(());
        }
        if !schema.r#enum.is_empty() && !schema.r#enum.contains(value) {
            errors.not_supported(&self.path, value, &schema.r#enum);
        }
        self.check_any_of(errors)?;
        match value {
            Value::String(text) => self.check_string(text, errors)?,
            Value::Number(number) => self.check_number(number.as_f64().unwrap_or_default(), errors),
            Value::Array(items) => self.check_list(items, errors),
            Value::Object(fields) => self.check_object(fields, errors),
            Value::Null | Value::Bool(_) => {}
        }
        let children = self.children();
        children
            .iter()
            .try_for_each(|child| child.check_keywords(errors))
    }

    fn check_any_of(&self, errors: &mut FieldErrors) -> Result<()> {
        for schema in &self.schema.any_of {
            let alternative = Node {
                schema,
                path: self.path.clone(),
                ..*self
            };
            let mut its_errors = FieldErrors::default();
            alternative.check_keywords(&mut its_errors)?;
            if its_errors.is_empty() {
                return Ok(());
            }
        }
        if !self.schema.any_of.is_empty() {
            self.invalid("must validate at least one schema (anyOf)", errors);
        }
        Ok(())
    }

    fn check_string(&self, text: &str, errors: &mut FieldErrors) -> Result<()> {
        let schema = self.schema;
        let length = text.chars().count();
        if let Some(max) = schema.max_length.filter(|&max| length > max) {
            errors.too_long(&self.path, max);
        } else if let Some(min) = schema.min_length.filter(|&min| length < min) {
            self.invalid(format!("should be at least {min} chars long"), errors);
        } else if let Some(pattern) = &schema.pattern
            && !regex(pattern)?.is_match(text)
        {
            self.invalid(format!("should match '{pattern}'"), errors);
        }
        let has_format = match &*schema.format {
            "" => true,
            "byte" => BASE64_STANDARD.decode(text).is_ok(),
            "date-time" => text.parse::<jiff::Timestamp>().is_ok(),
            "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
            other => return Err(Status::unsupported(format!("the string format {other}"))),
        };
        if !has_format {
            self.wrong_type(&schema.format, text, errors);
        }
        Ok(())
    }

    fn check_number(&self, number: f64, errors: &mut FieldErrors) {
        let schema = self.schema;
        for (bound, is_exclusive, sign, relation) in [
            (
                schema.minimum,
                schema.exclusive_minimum,
                -1.0,
                "greater than",
            ),
            (schema.maximum, schema.exclusive_maximum, 1.0, "less than"),
        ] {
            let Some(bound) = bound else { continue };
            let excess = (number - bound) * sign;
            if is_exclusive && excess >= 0.0 {
                self.invalid(format!("should be {relation} {bound}"), errors);
            } else if excess > 0.0 {
                self.invalid(format!("should be {relation} or equal to {bound}"), errors);
            }
        }
        if let Some(factor) = schema.multiple_of.filter(|factor| number % factor != 0.0) {
            self.invalid(format!("should be a multiple of {factor}"), errors);
        }
    }

    fn check_list(&self, items: &[Value], errors: &mut FieldErrors) {
        let schema = self.schema;
        self.check_count(
            items.len(),
            schema.min_items,
            schema.max_items,
            "items",
            errors,
        );
        let keys = match &*schema.list_type {
            "set" => items.to_vec(),
            "map" => items.iter().map(|item| schema.map_key(item)).collect(),
            _ => return,
        };
        for (index, key) in keys.iter().enumerate() {
            if keys[..index].contains(key) {
                errors.duplicate(&format!("{}[{index}]", self.path), key);
            }
        }
    }

    fn check_object(&self, fields: &Map<String, Value>, errors: &mut FieldErrors) {
        let schema = self.schema;
        let count = fields.len();
        self.check_count(
            count,
            schema.min_properties,
            schema.max_properties,
            "properties",
            errors,
        );
        for name in schema
            .required
            .iter()
            .filter(|&name| !fields.contains_key(name))
        {
            errors.required(&join(&self.path, name));
        }
    }

    fn check_count(
        &self,
        count: usize,
        min: Option<usize>,
        max: Option<usize>,
        noun: &str,
        errors: &mut FieldErrors,
    ) {
        if let Some(min) = min.filter(|&min| count < min) {
            let why = format!("{} in body should have at least {min} {noun}", self.path);
            errors.invalid(&self.path, count, why);
        }
        if let Some(max) = max.filter(|&max| count > max) {
            let message = format!("Too many: {count}: must have at most {max} items");
            errors.add(&self.path, "TooMany", message);
        }
    }

    fn invalid(&self, why: impl Display, errors: &mut FieldErrors) {
        let why = format!("{} in body {why}", self.path);
        errors.invalid(&self.path, self.value.clone(), why);
    }

    fn wrong_type(&self, expected: &str, actual: &str, errors: &mut FieldErrors) {
        let path = &self.path;
        let message = format!(
            "Invalid value: {actual:?}: {path} in body must be of type {expected}: {actual:?}"
        );
        errors.add(path, "TypeInvalid", message);
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn regex(pattern: &str) -> Result<Arc<Regex>> {
    let mut regexes = REGEXES_BY_PATTERN.lock();
    if !regexes.contains_key(pattern) {
        let regex = Regex::new(pattern)
            .map_err(|error| Status::unsupported(format!("this pattern: {error}")))?;
        regexes.insert(pattern.into(), Arc::new(regex));
    }
    Ok(regexes[pattern].clone())
}
