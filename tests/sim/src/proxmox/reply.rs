//! Encodes a result as an HTTP response.

use bytes::Bytes;
use http::{
    Response,
    header::{CONNECTION, CONTENT_TYPE},
};
use hyper::ext::ReasonPhrase;
use serde_json::{Value, json};

use super::{Options, Release, error::Result};

const JSON: &str = "application/json;charset=UTF-8";

pub fn encode(options: &Options, result: Result<Value>) -> Response<Bytes> {
    let mut response = Response::builder();
    let body = match result {
        Ok(data) => Some(json!({ "data": data })),
        Err(error) => {
            response = response.status(error.status).header(CONNECTION, "close");
            if !options.proxy_loses_phrases {
                let line = error.phrase.replace(char::is_control, " ");
                let phrase = ReasonPhrase::try_from(line).expect("no control characters");
                response = response.extension(phrase);
            }
            let mut body = json!({ "data": null });
            if options.release == Release::New {
                body["message"] = json!(format!("{}\n", error.phrase));
            }
            if !error.errors.is_empty() {
                body["errors"] = json!(error.errors);
            }
            error.has_body.then_some(body)
        }
    };
    let response = match body {
        Some(body) => response
            .header(CONTENT_TYPE, JSON)
            .body(body.to_string().into()),
        None => response.body(Bytes::new()),
    };
    response.expect("a valid status")
}
