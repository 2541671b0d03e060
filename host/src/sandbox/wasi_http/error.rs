//! Chooses the `error-code` for a request that has failed.

use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::IoError;
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use super::Interface;
use crate::kube::{CallError, Code};

/// Only `internal-error` can carry a message. It therefore stands for every failure that a user
/// cannot fix without one, such as a missing grant or an untrusted certificate.
pub fn error_code(error: &CallError) -> ErrorCode {
    match error.code {
        Code::NotSent if error.is_timeout => ErrorCode::ConnectionTimeout,
        Code::UnknownOutcome if error.is_timeout => ErrorCode::ConnectionReadTimeout,
        Code::TooLarge => ErrorCode::HttpResponseBodySize(None),
        code => ErrorCode::InternalError(Some(format!("{}: {error}", code.as_str()))),
    }
}

pub fn invalid(message: impl Into<String>) -> ErrorCode {
    error_code(&Code::Invalid.because(message))
}

pub(super) fn define(types: &mut Interface) -> Result<()> {
    // The stream of a body is a buffer, and never fails with an `error`.
    types.function("http-error-code", |_, _: (Resource<IoError>,)| {
        Ok(None::<ErrorCode>)
    })
}
