//! Encodes a result as an HTTP response.

use bytes::Bytes;
use http::{
    Response,
    header::{CONNECTION, CONTENT_TYPE},
};
use hyper::ext::ReasonPhrase;
use serde_json::{Value, json};

use super::{
    Options, Release,
    error::{Body, Error, Result},
};
use crate::listener::Unframed;

const JSON: &str = "application/json;charset=UTF-8";

pub fn encode(options: &Options, result: Result<Value>) -> Response<Bytes> {
    let is_recent = options.release >= Release::Late8;
    let mut response = Response::builder();
    let error = match result {
        Ok(data) => {
            let body = json!({ "data": data }).to_string();
            let response = response.header(CONTENT_TYPE, JSON).body(body.into());
            return response.expect("a valid header");
        }
        Err(error) => error,
    };
    response = response.status(error.status).header(CONNECTION, "close");
    if !options.proxy_loses_phrases {
        let line = error.phrase.lines().next().unwrap_or_default();
        let phrase = ReasonPhrase::try_from(line.replace(char::is_control, " "));
        response = response.extension(phrase.expect("no control characters"));
    }
    let body = match error.body {
        Body::Json => {
            let mut body = json!({ "data": null });
            if is_recent {
                body["message"] = json!(message(&error));
            }
            if !error.errors.is_empty() {
                body["errors"] = json!(error.errors);
            }
            response = response.header(CONTENT_TYPE, JSON);
            body.to_string()
        }
        Body::Text if is_recent => error.phrase,
        Body::Text | Body::Empty => String::new(),
    };
    // A reverse proxy would add the length.
    if body.is_empty() && !options.proxy_loses_phrases {
        response = response.extension(Unframed {
            sends_close_notify: is_recent,
        });
    }
    response.body(body.into()).expect("a valid status")
}

fn message(error: &Error) -> String {
    let text = &error.phrase;
    match error.status {
        501 => text.clone(),
        // The server takes each byte of the agent's UTF-8 for a character.
        _ if text.starts_with("Agent error") => {
            text.bytes().chain(*b"\n").map(char::from).collect()
        }
        _ => format!("{text}\n"),
    }
}
