//! Implements the resources `outgoing-request` and `request-options`.

use http::uri::{Authority, PathAndQuery};
use wasmtime::Result;
use wasmtime_wasi_http::p2::bindings::http::types::{Method, Scheme};

use super::body::OutgoingBody;
use super::exchange::Exchange;
use super::fields::Fields;
use super::{Guest, Handle, Interface};

type Request = Handle<OutgoingRequest>;
/// The result of a setter, which refuses a value that is not well-formed.
type Accepted = Result<(), ()>;

pub struct OutgoingRequest {
    pub method: http::Method,
    pub scheme: Option<Scheme>,
    pub authority: Option<Authority>,
    pub path_with_query: Option<String>,
    pub headers: Fields,
    pub has_body: bool,
    pub exchange: Exchange,
}

/// The timeouts, in nanoseconds.
#[derive(Default)]
pub struct RequestOptions {
    pub connect: Option<u64>,
    pub first_byte: Option<u64>,
    pub between_bytes: Option<u64>,
}

pub(super) fn define(types: &mut Interface) -> Result<()> {
    types.resource::<OutgoingRequest>("outgoing-request")?;
    types.function("[constructor]outgoing-request", new)?;
    let name = |method| format!("[method]outgoing-request.{method}");
    types.function(&name("body"), body)?;
    types.function(&name("headers"), headers)?;
    types.getter(&name("method"), |it: &OutgoingRequest| {
        Method::from(it.method.clone())
    })?;
    types.function(&name("set-method"), set_method)?;
    types.getter(&name("scheme"), |it: &OutgoingRequest| it.scheme.clone())?;
    types.function(&name("set-scheme"), set_scheme)?;
    types.getter(&name("authority"), |it: &OutgoingRequest| {
        it.authority.as_ref().map(Authority::to_string)
    })?;
    types.function(&name("set-authority"), set_authority)?;
    types.getter(&name("path-with-query"), |it: &OutgoingRequest| {
        it.path_with_query.clone()
    })?;
    types.function(&name("set-path-with-query"), set_path_with_query)?;

    types.resource::<RequestOptions>("request-options")?;
    types.function("[constructor]request-options", |guest, ()| {
        guest.add_resource(RequestOptions::default(), 0)
    })?;
    define_timeout(types, "connect", |it| &mut it.connect)?;
    define_timeout(types, "first-byte", |it| &mut it.first_byte)?;
    define_timeout(types, "between-bytes", |it| &mut it.between_bytes)
}

fn define_timeout(
    types: &mut Interface,
    name: &str,
    field: fn(&mut RequestOptions) -> &mut Option<u64>,
) -> Result<()> {
    let getter = format!("[method]request-options.{name}-timeout");
    types.function(
        &getter,
        move |guest, (options,): (Handle<RequestOptions>,)| {
            guest.update(&options, 0, |options| *field(options))
        },
    )?;
    let setter = format!("[method]request-options.set-{name}-timeout");
    types.function(
        &setter,
        move |guest, (options, timeout): (Handle<RequestOptions>, Option<u64>)| {
            guest
                .update(&options, 0, |options| *field(options) = timeout)
                .map(Accepted::Ok)
        },
    )
}

fn new(guest: &mut Guest, (headers,): (Handle<Fields>,)) -> Result<Request> {
    let headers = Fields::frozen(guest.remove_resource(headers)?.entries);
    let bytes = headers.size();
    let request = OutgoingRequest {
        method: http::Method::GET,
        scheme: None,
        authority: None,
        path_with_query: None,
        has_body: false,
        exchange: Exchange::new(guest, &headers)?,
        headers,
    };
    guest.add_resource(request, bytes)
}

fn body(guest: &mut Guest, (request,): (Request,)) -> Result<Result<Handle<OutgoingBody>, ()>> {
    if guest.update(&request, 0, |it| std::mem::replace(&mut it.has_body, true))? {
        return Ok(Err(()));
    }
    let exchange = guest.resource(&request)?.exchange.clone();
    OutgoingBody::add(guest, exchange).map(Ok)
}

fn headers(guest: &mut Guest, (request,): (Request,)) -> Result<Handle<Fields>> {
    let headers = guest.resource(&request)?.headers.clone();
    headers.into_resource(guest)
}

fn set_method(guest: &mut Guest, (request, method): (Request, Method)) -> Result<Accepted> {
    let Ok(method) = TryInto::<http::Method>::try_into(method) else {
        return Ok(Err(()));
    };
    let bytes = method.as_str().len();
    guest
        .update(&request, bytes, |it| it.method = method)
        .map(Ok)
}

fn set_scheme(guest: &mut Guest, (request, scheme): (Request, Option<Scheme>)) -> Result<Accepted> {
    // A well-formed scheme has at most 64 bytes, so it is not charged for.
    if let Some(Scheme::Other(name)) = &scheme
        && name.parse::<http::uri::Scheme>().is_err()
    {
        return Ok(Err(()));
    }
    guest.update(&request, 0, |it| it.scheme = scheme).map(Ok)
}

fn set_authority(
    guest: &mut Guest,
    (request, text): (Request, Option<String>),
) -> Result<Accepted> {
    let bytes = text.as_ref().map_or(0, String::len);
    let Ok(authority) = text.map(Authority::try_from).transpose() else {
        return Ok(Err(()));
    };
    guest
        .update(&request, bytes, |it| it.authority = authority)
        .map(Ok)
}

fn set_path_with_query(
    guest: &mut Guest,
    (request, path): (Request, Option<String>),
) -> Result<Accepted> {
    let text = path.as_deref().unwrap_or_default();
    // Text with any other beginning would become part of the URL's authority.
    let is_path = text.starts_with(['/', '?']) && text.parse::<PathAndQuery>().is_ok();
    if !is_path && !text.is_empty() {
        return Ok(Err(()));
    }
    let bytes = text.len();
    guest
        .update(&request, bytes, |it| it.path_with_query = path)
        .map(Ok)
}
