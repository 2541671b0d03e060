//! Defines the resources that only a server needs. The host never calls a component's
//! `incoming-handler`, but the runtimes of some languages import these regardless.

use std::convert::Infallible;

use wasmtime::{Result, bail};

use super::body::OutgoingBody;
use super::exchange::Exchange;
use super::fields::Fields;
use super::{Guest, Handle, Interface};

/// Each of these takes a resource that no guest can have.
const UNREACHABLE: [&str; 7] = [
    "[method]incoming-request.method",
    "[method]incoming-request.path-with-query",
    "[method]incoming-request.scheme",
    "[method]incoming-request.authority",
    "[method]incoming-request.headers",
    "[method]incoming-request.consume",
    "[static]response-outparam.set",
];

type Response = Handle<OutgoingResponse>;

/// A guest can build one, as JavaScript's `new Response()` does, but cannot send it.
struct OutgoingResponse {
    status: u16,
    headers: Fields,
    has_body: bool,
}

pub(super) fn define(types: &mut Interface) -> Result<()> {
    types.resource::<Infallible>("incoming-request")?;
    types.resource::<Infallible>("response-outparam")?;
    for name in UNREACHABLE {
        types.0.func_new(name, |_, _, _, _| {
            bail!("a plugin gets no incoming requests")
        })?;
    }

    types.resource::<OutgoingResponse>("outgoing-response")?;
    types.function("[constructor]outgoing-response", new)?;
    types.getter(
        "[method]outgoing-response.status-code",
        |it: &OutgoingResponse| it.status,
    )?;
    types.function("[method]outgoing-response.set-status-code", set_status)?;
    types.function("[method]outgoing-response.headers", headers)?;
    types.function("[method]outgoing-response.body", body)
}

fn new(guest: &mut Guest, (headers,): (Handle<Fields>,)) -> Result<Response> {
    let response = OutgoingResponse {
        status: 200,
        headers: Fields::frozen(guest.remove_resource(headers)?.entries),
        has_body: false,
    };
    let bytes = response.headers.size();
    guest.add_resource(response, bytes)
}

fn set_status(guest: &mut Guest, (response, status): (Response, u16)) -> Result<Result<(), ()>> {
    if http::StatusCode::from_u16(status).is_err() {
        return Ok(Err(()));
    }
    guest.update(&response, 0, |it| it.status = status).map(Ok)
}

fn headers(guest: &mut Guest, (response,): (Response,)) -> Result<Handle<Fields>> {
    let headers = guest.resource(&response)?.headers.clone();
    headers.into_resource(guest)
}

fn body(guest: &mut Guest, (response,): (Response,)) -> Result<Result<Handle<OutgoingBody>, ()>> {
    if guest.update(&response, 0, |it| std::mem::replace(&mut it.has_body, true))? {
        return Ok(Err(()));
    }
    let exchange = Exchange::new(guest, &guest.resource(&response)?.headers)?;
    OutgoingBody::add(guest, exchange).map(Ok)
}
