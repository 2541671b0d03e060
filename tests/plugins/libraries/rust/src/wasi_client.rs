//! Sends requests through `wasi:http`, in each order of calls that clients use.

use std::io::{Read, Write};

use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, IncomingBody, Method, OutgoingBody, OutgoingRequest,
    RequestOptions, Scheme,
};
use wasip2::io::poll::poll;

use crate::Request;

/// A request that the host has been given, and its body if that is not finished yet.
struct Started {
    future: FutureIncomingResponse,
    body: Option<OutgoingBody>,
}

pub fn send(request: &Request) -> String {
    try_send(request).unwrap_or_else(|error| format!("{error:?}"))
}

fn try_send(request: &Request) -> Result<String, ErrorCode> {
    let Started { future, mut body } = start(request)?;
    match request.ending.as_str() {
        "dropped" => drop(body.take()),
        "left-open" => {}
        "cancelled" => {
            drop(future);
            OutgoingBody::finish(body.unwrap(), None)?;
            return Ok("cancelled".into());
        }
        "trailers" => {
            let trailers = Fields::from_list(&[("x-sum".into(), b"1".into())]).unwrap();
            OutgoingBody::finish(body.take().unwrap(), Some(trailers))?;
        }
        _ => body
            .take()
            .map_or(Ok(()), |body| OutgoingBody::finish(body, None))?,
    }
    future.subscribe().block();
    read(request, &future)
}

/// Starts all the requests, then finishes their bodies from the last to the first, and only then
/// reads the responses.
pub fn overlap(requests: &[Request]) -> Vec<String> {
    let mut started = Vec::from_iter(requests.iter().map(|it| start(it).unwrap()));
    let pollables = Vec::from_iter(started.iter().map(|it| it.future.subscribe()));
    for (index, Started { future, body }) in started.iter_mut().enumerate().rev() {
        if let Some(body) = body.take() {
            assert!(!pollables[index].ready() && future.get().is_none());
            OutgoingBody::finish(body, None).unwrap();
        }
        let ready = poll(&Vec::from_iter(&pollables));
        assert!(ready.contains(&(index as u32)));
    }
    let pairs = requests.iter().zip(&started);
    pairs
        .map(|(request, it)| read(request, &it.future).unwrap())
        .collect()
}

/// With the ending `early`, the body is written and finished before `handle`. Otherwise it is
/// written after `handle`, and left to the caller.
fn start(request: &Request) -> Result<Started, ErrorCode> {
    let url: http::Uri = request.url.parse().unwrap();
    let headers = Fields::new();
    for (name, value) in &request.headers {
        headers.append(name, value.as_bytes()).unwrap();
    }
    let outgoing = OutgoingRequest::new(headers);
    outgoing
        .set_method(&Method::Other(request.method().into()))
        .unwrap();
    outgoing.set_scheme(Some(&Scheme::Http)).unwrap();
    outgoing
        .set_authority(url.authority().map(|it| it.as_str()))
        .unwrap();
    outgoing
        .set_path_with_query(url.path_and_query().map(|it| it.as_str()))
        .unwrap();
    let options = request.timeout_ms.map(|milliseconds| {
        let options = RequestOptions::new();
        let nanoseconds = u64::from(milliseconds) * 1_000_000;
        options.set_first_byte_timeout(Some(nanoseconds)).unwrap();
        options
    });

    let write = |body: &OutgoingBody| body.write().unwrap().write_all(&request.body()).unwrap();
    let mut body = request.size.map(|_| outgoing.body().unwrap());
    if let Some(body) = body.take_if(|_| request.ending == "early") {
        write(&body);
        OutgoingBody::finish(body, None)?;
    }
    let future = handle(outgoing, options)?;
    body.iter().for_each(write);
    Ok(Started { future, body })
}

fn read(request: &Request, future: &FutureIncomingResponse) -> Result<String, ErrorCode> {
    let response = future.get().unwrap().unwrap()?;
    assert!(matches!(future.get(), Some(Err(()))));
    let header = response.headers().get("X-Echo").pop();
    let body = response.consume().unwrap();
    let mut bytes = Vec::new();
    body.stream().unwrap().read_to_end(&mut bytes).unwrap();
    assert!(response.consume().is_err() && body.stream().is_err());
    let trailers = IncomingBody::finish(body);
    trailers.subscribe().block();
    assert!(matches!(trailers.get(), Some(Ok(Ok(None)))));
    Ok(request.show_response(response.status(), header.as_deref(), &bytes))
}
