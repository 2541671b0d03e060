//! The parameters of a call.

use std::{collections::BTreeMap, str::FromStr};

use bytes::Bytes;
use http::{Method, Request, header::CONTENT_TYPE};

use super::error::{Error, Result};

/// The decoded parameters, under their names as sent. Lookups ignore the case of a name.
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    /// Reads the query and, for a POST that declares a form, the body.
    pub fn of(request: &Request<Bytes>) -> Self {
        let is_form = request.headers().get(CONTENT_TYPE).is_some_and(|kind| {
            kind.as_bytes()
                .starts_with(b"application/x-www-form-urlencoded")
        });
        let body = (is_form && request.method() == Method::POST).then(|| &request.body()[..]);
        let query = request.uri().query().map(str::as_bytes);
        let pairs = query
            .into_iter()
            .chain(body)
            .flat_map(form_urlencoded::parse);
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .0
            .iter()
            .find(|(sent, _)| sent.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.non_empty(name).ok_or_else(|| missing(name))
    }

    /// Returns a parameter's value, treating an empty one as absent.
    pub fn non_empty(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|value| !value.is_empty())
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.non_empty(name)
            .map(|value| parse(name, value))
            .transpose()
    }

    /// Returns a boolean parameter. Anything but `true` is false.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.text(name)
            .map(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        let items = self.text(name).unwrap_or_default().split(',');
        items.filter(|item| !item.is_empty()).collect()
    }

    /// The entries `name[0].field`, `name[1].field` and so on, in the order of their index.
    pub fn maps(&self, name: &str) -> Result<Vec<BTreeMap<&str, &str>>> {
        let mut maps = BTreeMap::<u32, BTreeMap<_, _>>::new();
        for (sent, value) in &self.0 {
            let (stem, rest) = sent.split_once('[').unwrap_or((sent, ""));
            if !stem.eq_ignore_ascii_case(name) {
                continue;
            }
            let (index, field) = rest.split_once("].").ok_or_else(|| {
                Error::new(
                    430,
                    format!("Parameter {sent} should look like {name}[0].field"),
                )
            })?;
            let map = maps.entry(parse(sent, index)?).or_default();
            map.insert(field, value.as_str());
        }
        Ok(maps.into_values().collect())
    }

    /// Whether the parameter is absent or has this value. The database ignores case.
    pub fn allows(&self, name: &str, value: &str) -> bool {
        self.text(name)
            .is_none_or(|wanted| wanted.eq_ignore_ascii_case(value))
    }

    /// Whether the parameter is absent or is part of this value.
    pub fn allows_part(&self, name: &str, value: &str) -> bool {
        self.text(name)
            .is_none_or(|part| value.to_lowercase().contains(&part.to_lowercase()))
    }
}

pub fn parse<T: FromStr>(name: &str, value: &str) -> Result<T> {
    let invalid = |_| Error::invalid(format!("Invalid value {value} for parameter {name}"));
    value.parse().map_err(invalid)
}

pub fn missing(name: &str) -> Error {
    Error::invalid(format!(
        "The call cannot run due to missing parameter {name}"
    ))
}
