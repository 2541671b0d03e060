//! Implements the resource `outgoing-body` and its stream.

use bytes::Bytes;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use super::error::invalid;
use super::exchange::Exchange;
use super::fields::Fields;
use super::{Guest, Handle, Interface};

/// How much a guest may write at once. The stream is always ready for more.
const MAX_WRITE: usize = 1024 * 1024;

pub struct OutgoingBody {
    exchange: Exchange,
    has_stream: bool,
}

impl OutgoingBody {
    pub fn add(guest: &mut Guest, exchange: Exchange) -> Result<Handle<Self>> {
        let body = Self {
            exchange,
            has_stream: false,
        };
        guest.add_resource(body, 0)
    }
}

impl Drop for OutgoingBody {
    fn drop(&mut self) {
        let error = invalid("the request's body was dropped before it was finished");
        self.exchange.abandon_body(error);
    }
}

struct BodyStream(Exchange);

impl OutputStream for BodyStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.write_body(&bytes)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.0
            .is_body_open()
            .then_some(MAX_WRITE)
            .ok_or(StreamError::Closed)
    }
}

#[async_trait::async_trait]
impl Pollable for BodyStream {
    async fn ready(&mut self) {}
}

pub(super) fn define(types: &mut Interface) -> Result<()> {
    types.resource::<OutgoingBody>("outgoing-body")?;
    types.function("[method]outgoing-body.write", write)?;
    types.0.func_wrap_async(
        "[static]outgoing-body.finish",
        |mut store, (body, trailers)| {
            Box::new(async move { Ok((finish(store.data_mut(), body, trailers).await?,)) })
        },
    )
}

fn write(
    guest: &mut Guest,
    (body,): (Handle<OutgoingBody>,),
) -> Result<Result<Resource<DynOutputStream>, ()>> {
    if guest.update(&body, 0, |body| {
        std::mem::replace(&mut body.has_stream, true)
    })? {
        return Ok(Err(()));
    }
    let stream = BodyStream(guest.resource(&body)?.exchange.clone());
    guest
        .add_to_table::<DynOutputStream>(Box::new(stream))
        .map(Ok)
}

async fn finish(
    guest: &mut Guest,
    body: Handle<OutgoingBody>,
    trailers: Option<Handle<Fields>>,
) -> Result<Result<(), ErrorCode>> {
    let body = guest.remove_resource(body)?;
    if let Some(trailers) = trailers
        && !guest.remove_resource(trailers)?.entries.is_empty()
    {
        let error = invalid("the host cannot send trailers");
        body.exchange.abandon_body(error.clone());
        return Ok(Err(error));
    }
    let finished = body.exchange.finish_body();
    body.exchange.send_if_complete(guest).await?;
    Ok(finished)
}
