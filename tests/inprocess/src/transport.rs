//! Hands a plugin's HTTP requests to the simulators in the same process.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use bytes::Bytes;
use capwasm_sdk::http::{Request, Response};
use capwasm_sdk::testing::Fault;
use capwasm_sim::Service;
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::ext::ReasonPhrase;
use tokio::runtime::{Builder, Runtime};

use crate::Bed;

type Handler =
    Box<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Option<http::Response<Bytes>>>>;

/// An action that runs just before the next request that contains some text.
struct Interception {
    text: String,
    action: Box<dyn FnOnce()>,
}

pub(crate) struct Transport {
    /// It runs the simulators' jobs and tasks, and only inside `run_background_work`.
    runtime: Runtime,
    handlers_by_url: RefCell<Vec<(String, Handler)>>,
    interception: RefCell<Option<Interception>>,
    is_reachable: Cell<bool>,
}

impl Transport {
    pub fn new() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build();
        Self {
            runtime: runtime.expect("a runtime"),
            handlers_by_url: RefCell::default(),
            interception: RefCell::default(),
            is_reachable: Cell::new(true),
        }
    }

    /// Sends a request. One that a fault holds times out for the plugin, and still continues in
    /// the simulator when the fault is lifted.
    pub fn send(&self, request: &Request) -> Result<Response, Fault> {
        let handlers = self.handlers_by_url.borrow();
        let handler = handlers
            .iter()
            .find(|(url, _)| request.url.starts_with(url));
        let (_, handler) = handler
            .filter(|_| self.is_reachable.get())
            .ok_or(Fault::Unreachable)?;

        let is_match = |it: &mut Interception| {
            request.url.contains(&it.text)
                || String::from_utf8_lossy(&request.body).contains(&it.text)
        };
        if let Some(interception) = self.interception.borrow_mut().take_if(is_match) {
            (interception.action)();
        }

        let _context = self.runtime.enter();
        let mut answer = handler(to_http(request));
        match (&mut answer).now_or_never() {
            Some(response) => response.map(from_http).ok_or(Fault::ReplyLost),
            None => {
                self.runtime.spawn(answer);
                Err(Fault::ReplyLost)
            }
        }
    }

    pub fn run_background_work(&self) {
        self.runtime.block_on(tokio::task::yield_now());
    }
}

impl Bed {
    /// Runs a future, such as the start of a simulator.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.transport.runtime.block_on(future)
    }

    /// Has a simulator answer the plugin's requests to `url`. The simulator's jobs or tasks must
    /// be configured to take no time.
    pub fn connect(&self, url: String, service: Arc<impl Service>) {
        let handler: Handler = Box::new(move |request| {
            let service = Arc::clone(&service);
            async move { service.answer(request).await }.boxed()
        });
        self.transport
            .handlers_by_url
            .borrow_mut()
            .push((url, handler));
    }

    /// Makes every request fail as if its connection were refused, or work again.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.transport.is_reachable.set(is_reachable);
    }

    /// Runs `action` just before the simulator gets the next request whose URL or body contains
    /// `text`, as if another client had been quicker.
    pub fn before_request(&self, text: &str, action: impl FnOnce() + 'static) {
        let interception = Interception {
            text: text.into(),
            action: Box::new(action),
        };
        self.transport.interception.replace(Some(interception));
    }
}

fn to_http(request: &Request) -> http::Request<Bytes> {
    let mut builder = http::Request::builder()
        .method(&*request.method)
        .uri(&request.url);
    for (name, value) in &request.headers {
        builder = builder.header(name, value);
    }
    builder
        .body(request.body.clone().into())
        .expect("a valid request")
}

fn from_http(response: http::Response<Bytes>) -> Response {
    let phrase = match response.extensions().get::<ReasonPhrase>() {
        Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()).into(),
        None => response.status().canonical_reason().unwrap_or("").into(),
    };
    let mut converted = Response::new(response.status().as_u16(), response.into_body());
    converted.reason_phrase = phrase;
    converted
}
