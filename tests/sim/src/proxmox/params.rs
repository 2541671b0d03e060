//! A call's parameters, from its path, its query and its body.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{
    Method, Request,
    header::{CONTENT_TYPE, TRANSFER_ENCODING},
};
use serde_json::{Map, Value};

use super::{
    Release,
    error::{Error, Result},
    upload,
};

#[derive(Default)]
pub struct Params {
    /// The values by name. An array or a repeated key gives several.
    pub values: BTreeMap<String, Vec<String>>,
    pub file: Option<Bytes>,
}

impl Params {
    pub fn read(
        request: &Request<Bytes>,
        in_path: Vec<(&str, String)>,
        release: Release,
    ) -> Result<Self> {
        let headers = request.headers();
        let body = request.body();
        let unsupported = |text: &str| Err(Error::malformed(501, text));
        if headers.contains_key(TRANSFER_ENCODING) {
            return unsupported("chunked transfer encoding not supported");
        }
        let method = request.method();
        if !body.is_empty() && ![Method::POST, Method::PUT].contains(method) {
            return unsupported(&format!("Unexpected content for method '{method}'"));
        }
        let longest = if release < Release::Late8 {
            64 << 10
        } else {
            512 << 10
        };

        let mut params = Self::default();
        let content_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let content_type = content_type.unwrap_or_default();
        match content_type.split(';').next().unwrap_or_default().trim() {
            _ if body.is_empty() => {}
            "multipart/form-data" => params = upload::read(content_type, body, release)?,
            _ if body.len() > longest => return unsupported("for data too large"),
            "" | "application/x-www-form-urlencoded" => params.add_form(body),
            "application/json" => params.add_json(body)?,
            other => {
                let text = format!("upload 'Content-Type '{other}' not implemented");
                return Err(Error::malformed(506, text));
            }
        }
        params.add_form(request.uri().query().unwrap_or_default().as_bytes());
        for (name, value) in in_path {
            if params.text(name).is_some_and(|other| other != value) {
                let text = "duplicate parameter (already defined in URI) with conflicting values!";
                return Err(Error::parameter(name, text));
            }
            params.values.insert(name.into(), vec![value]);
        }
        Ok(params)
    }

    pub fn add(&mut self, name: &str, value: &str) {
        self.values
            .entry(name.into())
            .or_default()
            .push(value.into());
    }

    fn add_form(&mut self, form: &[u8]) {
        let pieces = form.split(|byte| *byte == b';');
        for (name, value) in pieces.flat_map(form_urlencoded::parse) {
            self.add(&name, &value);
        }
    }

    fn add_json(&mut self, body: &[u8]) -> Result<()> {
        let object: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|error| Error::failed(format!("malformed JSON string: {error}")))?;
        for (name, value) in &object {
            let items = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            for item in items {
                match item {
                    Value::String(text) => self.add(name, text),
                    Value::Number(number) => self.add(name, &number.to_string()),
                    Value::Bool(flag) => self.add(name, if *flag { "1" } else { "0" }),
                    _ => return Err(Error::parameter(name, "type check failed")),
                }
            }
        }
        Ok(())
    }

    pub fn all(&self, name: &str) -> &[String] {
        self.values.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.text(name).map(|text| text == "1")
    }

    /// Returns a parameter that the endpoint's schema requires.
    pub fn required(&self, name: &str) -> &str {
        self.text(name).expect("the schema to require it")
    }

    /// An ID that the endpoint's schema requires.
    pub fn id(&self, name: &str) -> u32 {
        self.number(name).expect("the schema to require it")
    }

    /// Returns the parameters for the log, with a space between the items of an array.
    pub fn flattened(&self) -> BTreeMap<String, String> {
        let values = self.values.iter();
        values
            .map(|(name, all)| (name.clone(), all.join(" ")))
            .collect()
    }
}
