//! Implements the interface `outgoing-handler`, which makes an [`HttpRequest`] of a guest's request.

use std::time::Duration;

use http::uri::Authority;
use wasmtime::Result;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, Scheme};

use super::error::invalid;
use super::request::{OutgoingRequest, RequestOptions};
use super::response::FutureResponse;
use super::{Guest, Handle, Interface};
use crate::sandbox::call::HttpRequest;
use crate::util::units::LONGEST_DELAY;

pub(super) fn define(handler: &mut Interface) -> Result<()> {
    handler
        .0
        .func_wrap_async("handle", |mut store, (request, options)| {
            Box::new(async move { Ok((handle(store.data_mut(), request, options).await?,)) })
        })
}

async fn handle(
    guest: &mut Guest,
    request: Handle<OutgoingRequest>,
    options: Option<Handle<RequestOptions>>,
) -> Result<Result<Handle<FutureResponse>, ErrorCode>> {
    let request = guest.remove_resource(request)?;
    let options = options.map(|it| guest.remove_resource(it)).transpose()?;
    let head = match head(&request, &options.unwrap_or_default()) {
        Ok(head) => head,
        Err(error) => return Ok(Err(error)),
    };
    if !request.has_body
        && let Err(error) = request.exchange.finish_body()
    {
        return Ok(Err(error));
    }
    let bytes = head.method.len() + head.url.len() + request.headers.size();
    request.exchange.set_head(head, bytes)?;
    // The handle comes first, so that no request goes out whose answer the guest cannot hold.
    let future = guest.add_resource(FutureResponse(request.exchange.clone()), 0)?;
    request.exchange.send_if_complete(guest).await?;
    Ok(Ok(future))
}

/// Returns the request without its body.
fn head(request: &OutgoingRequest, options: &RequestOptions) -> Result<HttpRequest, ErrorCode> {
    let authority = request.authority.as_ref();
    let authority = authority.ok_or(ErrorCode::HttpRequestUriInvalid)?;
    let scheme = match &request.scheme {
        Some(Scheme::Http) => "http",
        Some(Scheme::Https) | None => "https",
        Some(Scheme::Other(name)) => name,
    };
    let path = request.path_with_query.as_deref().unwrap_or_default();
    let mut headers = Vec::new();
    for (name, value) in &request.headers.entries {
        let not_text = |_| invalid(format!("the header {name} is not UTF-8"));
        let value = str::from_utf8(value).map_err(not_text)?;
        if !is_left_to_host(name, value, authority) {
            headers.push((name.clone(), value.into()));
        }
    }
    Ok(HttpRequest {
        method: request.method.to_string(),
        url: format!("{scheme}://{authority}{path}"),
        headers,
        timeout: timeout(options),
        ..HttpRequest::default()
    })
}

/// A `Host` that names another server stays in the request and has it refused. Without that
/// header, the request would reach a site that the guest did not mean.
fn is_left_to_host(name: &str, value: &str, authority: &Authority) -> bool {
    let name = name.to_ascii_lowercase();
    if name == "host" {
        let named = value.parse::<Authority>();
        return named.is_ok_and(|it| it.host().eq_ignore_ascii_case(authority.host()));
    }
    HttpRequest::RESERVED_HEADERS.contains(&name.as_str())
}

/// The host limits only the whole exchange, so the timeouts of its parts add up.
fn timeout(options: &RequestOptions) -> Option<Duration> {
    let [connect, first_byte, between_bytes] =
        [options.connect, options.first_byte, options.between_bytes]
            .map(|it| it.map(Duration::from_nanos));
    connect.or(first_byte).or(between_bytes)?;
    let sum = connect.unwrap_or_default()
        + first_byte.unwrap_or(HttpRequest::DEFAULT_TIMEOUT)
        + between_bytes.unwrap_or_default();
    Some(sum.min(LONGEST_DELAY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_add_up_and_one_for_connecting_does_not_shorten_the_wait_for_an_answer() {
        const SECOND: Option<u64> = Some(1_000_000_000);
        for (connect, first_byte, between_bytes, seconds) in [
            (None, None, None, None),
            (None, SECOND, None, Some(1)),
            (SECOND, SECOND, SECOND, Some(3)),
            (SECOND, None, None, Some(31)),
            (SECOND, Some(u64::MAX), None, Some(LONGEST_DELAY.as_secs())),
        ] {
            let options = RequestOptions {
                connect,
                first_byte,
                between_bytes,
            };
            assert_eq!(timeout(&options), seconds.map(Duration::from_secs));
        }
    }
}
