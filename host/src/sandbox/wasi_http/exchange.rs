//! Follows one request from the first byte of its body to its answer.
//!
//! The request is sent inside the call that completes it, which is `handle` or the body's `finish`.
//! The guest's own order of calls thus decides the order of requests.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::{Result, bail};
use wasmtime_wasi::p2::{Pollable, StreamError, StreamResult};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;

use super::Guest;
use super::error::{error_code, invalid};
use super::fields::Fields;
use super::response::IncomingResponse;
use crate::sandbox::call::{Call, HttpRequest, Reply};
use crate::sandbox::memory::Charge;

pub type Answer = Result<IncomingResponse, ErrorCode>;

/// The state that a request, its body, the body's stream and the future response share.
#[derive(Clone)]
pub struct Exchange(Arc<Mutex<State>>);

enum State {
    Unsent(Box<Unsent>),
    Answered(Answer),
    /// The guest has taken the answer, or does not want it.
    Over,
}

struct Unsent {
    /// The request without its body, once the guest has passed it to `handle`.
    head: Option<HttpRequest>,
    /// The body, cut off one byte past `body_limit`, which is enough to have it refused.
    body: Vec<u8>,
    body_limit: usize,
    written: u64,
    content_length: Option<u64>,
    is_finished: bool,
    charge: Charge,
}

impl Exchange {
    pub fn new(guest: &Guest, headers: &Fields) -> Result<Self> {
        let unsent = Unsent {
            head: None,
            body: Vec::new(),
            body_limit: guest.limits.body_size.0,
            written: 0,
            content_length: headers.content_length(),
            is_finished: false,
            charge: guest.memory.hold(0)?,
        };
        Ok(Self(Arc::new(Mutex::new(State::Unsent(unsent.into())))))
    }

    pub fn write_body(&self, bytes: &Bytes) -> StreamResult<()> {
        let mut state = self.0.lock();
        let unsent = state.with_open_body().ok_or(StreamError::Closed)?;
        let room = unsent.body_limit.saturating_add(1) - unsent.body.len();
        let kept = &bytes[..bytes.len().min(room)];
        let charged = unsent.charge.add(kept.len());
        charged.map_err(|fault| StreamError::Trap(fault.into()))?;
        unsent.body.extend(kept);
        unsent.written += bytes.len() as u64;
        Ok(())
    }

    pub fn is_body_open(&self) -> bool {
        self.0.lock().with_open_body().is_some()
    }

    /// Fails, and fails the request, if the body differs in length from its `Content-Length`.
    pub fn finish_body(&self) -> Result<(), ErrorCode> {
        let mut state = self.0.lock();
        let Some(unsent) = state.with_open_body() else {
            return Ok(());
        };
        if unsent
            .content_length
            .is_some_and(|length| length != unsent.written)
        {
            let error = ErrorCode::HttpRequestBodySize(Some(unsent.written));
            *state = State::Answered(Err(error.clone()));
            return Err(error);
        }
        unsent.is_finished = true;
        Ok(())
    }

    /// Fails the request, unless its body is finished.
    pub fn abandon_body(&self, error: ErrorCode) {
        let mut state = self.0.lock();
        if state.with_open_body().is_some() {
            *state = State::Answered(Err(error));
        }
    }

    /// Stores the rest of the request, and charges `bytes` of memory for it.
    pub fn set_head(&self, head: HttpRequest, bytes: usize) -> Result<()> {
        if let State::Unsent(unsent) = &mut *self.0.lock() {
            unsent.charge.add(bytes)?;
            unsent.head = Some(head);
        }
        Ok(())
    }

    /// Sends the request if it has its head and its whole body, and stores the answer.
    pub async fn send_if_complete(&self, guest: &mut Guest) -> Result<()> {
        let Some((request, size_error)) = self.take_complete_request() else {
            return Ok(());
        };
        let answer = match guest.call(Call::Http(request)).await? {
            Ok(Reply::Http(response)) => Ok(IncomingResponse::new(guest, response)?),
            Ok(_) => bail!("the host gave the wrong reply"),
            Err(error) => Err(size_error.unwrap_or_else(|| error_code(&error))),
        };
        *self.0.lock() = State::Answered(answer);
        Ok(())
    }

    /// With the request comes the code for its refusal, if its body is past the limit.
    fn take_complete_request(&self) -> Option<(HttpRequest, Option<ErrorCode>)> {
        let mut state = self.0.lock();
        let State::Unsent(unsent) = &mut *state else {
            return None;
        };
        let mut request = unsent.head.take_if(|_| unsent.is_finished)?;
        request.body = std::mem::take(&mut unsent.body);
        let size_error = ErrorCode::HttpRequestBodySize(Some(unsent.written));
        let is_too_large = request.body.len() > unsent.body_limit;
        *state = State::Over;
        Some((request, is_too_large.then_some(size_error)))
    }

    /// Returns `None` until there is an answer, and an error once it has been taken.
    pub fn take_answer(&self) -> Option<Result<Answer, ()>> {
        let mut state = self.0.lock();
        match std::mem::replace(&mut *state, State::Over) {
            State::Answered(answer) => Some(Ok(answer)),
            State::Over => Some(Err(())),
            unsent @ State::Unsent(_) => {
                *state = unsent;
                None
            }
        }
    }

    /// Frees the answer, or keeps the request from being sent.
    pub fn cancel(&self) {
        *self.0.lock() = State::Over;
    }
}

impl State {
    fn with_open_body(&mut self) -> Option<&mut Unsent> {
        match self {
            Self::Unsent(unsent) if !unsent.is_finished => Some(&mut **unsent),
            _ => None,
        }
    }
}

/// A guest cannot finish a body while it waits, so a wait for such a request's answer can only time
/// out. Each wait gets the whole timeout, because a replay does not spend the time between two.
#[async_trait::async_trait]
impl Pollable for Exchange {
    async fn ready(&mut self) {
        let timeout = match &*self.0.lock() {
            State::Unsent(unsent) => unsent.head.as_ref().and_then(|head| head.timeout),
            State::Answered(_) | State::Over => return,
        };
        tokio::time::sleep(timeout.unwrap_or(HttpRequest::DEFAULT_TIMEOUT)).await;
        self.abandon_body(invalid(
            "the request's body must be finished before it can be answered",
        ));
    }
}
