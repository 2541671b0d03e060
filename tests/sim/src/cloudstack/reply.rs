//! Encodes replies as JSON or XML.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::{error::Result, params::Params};

/// Wraps a result in the one top-level key, and leaves out what is unset.
pub fn encode(params: &Params, key: &str, result: Result<Value>) -> Response<Bytes> {
    let (status, mut body) = match result {
        Ok(body) => (200, body),
        Err(error) => (error.code, error.body()),
    };
    drop_nulls(&mut body);
    if params.text("response") == Some("json") {
        let text = json!({key: body}).to_string();
        respond(status, "application/json;charset=utf-8", text)
    } else {
        let text = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>{}"#,
            xml(key, &body)
        );
        respond(status, "text/xml;charset=utf-8", text)
    }
}

/// Returns the web server's error page, for a request that never reaches the API.
pub fn page(status: StatusCode) -> Response<Bytes> {
    let text = format!("<html><body><h2>HTTP ERROR {status}</h2></body></html>");
    respond(status.as_u16(), "text/html;charset=utf-8", text)
}

fn respond(status: u16, content_type: &'static str, text: String) -> Response<Bytes> {
    let mut response = Response::new(text.into());
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let content_type = HeaderValue::from_static(content_type);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn xml(name: &str, value: &Value) -> String {
    let content = match value {
        Value::Array(items) => return items.iter().map(|item| xml(name, item)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| xml(name, field))
            .collect(),
        Value::String(text) => text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;"),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}
