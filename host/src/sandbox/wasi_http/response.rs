//! Implements the resources of a response, from its future to its trailers.

use bytes::Bytes;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::pipe::{ClosedInputStream, MemoryInputPipe};
use wasmtime_wasi::p2::{DynInputStream, DynPollable};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use super::exchange::Exchange;
use super::fields::Fields;
use super::{Guest, Handle, Interface};
use crate::sandbox::call::HttpResponse;
use crate::sandbox::memory::Charge;

/// What a future's `get` returns: nothing until it is ready, then its result, and then an error.
type Polled<T> = Option<Result<Result<T, ErrorCode>, ()>>;

pub struct FutureResponse(pub Exchange);

impl Drop for FutureResponse {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub struct IncomingResponse {
    status: u16,
    headers: Fields,
    body: Option<Bytes>,
}

impl IncomingResponse {
    pub fn new(guest: &Guest, response: HttpResponse) -> Result<Self> {
        let headers = response.headers.into_iter();
        let headers = Fields::frozen(headers.map(|(name, value)| (name, value.into())).collect());
        let body = ChargedBody {
            _charge: guest.memory.hold(headers.size() + response.body.len())?,
            bytes: response.body,
        };
        Ok(Self {
            status: response.status,
            headers,
            body: Some(Bytes::from_owner(body)),
        })
    }
}

/// Keeps a response charged for while its body moves from one resource to the next.
struct ChargedBody {
    bytes: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for ChargedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The bytes, until the guest asks for their stream.
struct IncomingBody(Option<Bytes>);

/// The host keeps no trailers, so this is ready at once and has none.
struct FutureTrailers {
    is_taken: bool,
}

pub(super) fn define(types: &mut Interface) -> Result<()> {
    types.resource::<FutureResponse>("future-incoming-response")?;
    types.function("[method]future-incoming-response.subscribe", subscribe)?;
    types.function("[method]future-incoming-response.get", get)?;

    types.resource::<IncomingResponse>("incoming-response")?;
    types.getter(
        "[method]incoming-response.status",
        |it: &IncomingResponse| it.status,
    )?;
    types.function("[method]incoming-response.headers", headers)?;
    types.function("[method]incoming-response.consume", consume)?;

    types.resource::<IncomingBody>("incoming-body")?;
    types.function("[method]incoming-body.stream", stream)?;
    types.function("[static]incoming-body.finish", finish)?;

    types.resource::<FutureTrailers>("future-trailers")?;
    types.function("[method]future-trailers.subscribe", subscribe_to_trailers)?;
    types.function("[method]future-trailers.get", get_trailers)
}

fn subscribe(
    guest: &mut Guest,
    (future,): (Handle<FutureResponse>,),
) -> Result<Resource<DynPollable>> {
    let exchange = guest.resource(&future)?.0.clone();
    guest.add_pollable(exchange)
}

fn get(
    guest: &mut Guest,
    (future,): (Handle<FutureResponse>,),
) -> Result<Polled<Handle<IncomingResponse>>> {
    Ok(match guest.resource(&future)?.0.take_answer() {
        None => None,
        Some(Err(())) => Some(Err(())),
        Some(Ok(Err(error))) => Some(Ok(Err(error))),
        Some(Ok(Ok(response))) => {
            let bytes = response.headers.size();
            Some(Ok(Ok(guest.add_resource(response, bytes)?)))
        }
    })
}

fn headers(guest: &mut Guest, (response,): (Handle<IncomingResponse>,)) -> Result<Handle<Fields>> {
    let headers = guest.resource(&response)?.headers.clone();
    headers.into_resource(guest)
}

fn consume(
    guest: &mut Guest,
    (response,): (Handle<IncomingResponse>,),
) -> Result<Result<Handle<IncomingBody>, ()>> {
    let Some(bytes) = guest.update(&response, 0, |it| it.body.take())? else {
        return Ok(Err(()));
    };
    guest.add_resource(IncomingBody(Some(bytes)), 0).map(Ok)
}

fn stream(
    guest: &mut Guest,
    (body,): (Handle<IncomingBody>,),
) -> Result<Result<Resource<DynInputStream>, ()>> {
    let Some(bytes) = guest.update(&body, 0, |it| it.0.take())? else {
        return Ok(Err(()));
    };
    let stream: DynInputStream = Box::new(MemoryInputPipe::new(bytes));
    guest.add_to_table(stream).map(Ok)
}

fn finish(guest: &mut Guest, (body,): (Handle<IncomingBody>,)) -> Result<Handle<FutureTrailers>> {
    guest.remove_resource(body)?;
    guest.add_resource(FutureTrailers { is_taken: false }, 0)
}

fn subscribe_to_trailers(
    guest: &mut Guest,
    _: (Handle<FutureTrailers>,),
) -> Result<Resource<DynPollable>> {
    // A closed stream is always ready.
    guest.add_pollable(ClosedInputStream)
}

fn get_trailers(
    guest: &mut Guest,
    (future,): (Handle<FutureTrailers>,),
) -> Result<Polled<Option<Handle<Fields>>>> {
    let was_taken = guest.update(&future, 0, |it| std::mem::replace(&mut it.is_taken, true))?;
    Ok(Some(if was_taken { Err(()) } else { Ok(Ok(None)) }))
}
