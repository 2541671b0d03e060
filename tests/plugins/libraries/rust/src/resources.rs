//! Uses the functions of `wasi:http` that send nothing. With these, the component imports all of
//! `wasi:http/types`, and loads only if the host defines each function with the right type.

use std::hint::black_box;

use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::types::{
    Fields, IncomingRequest, Method, OutgoingRequest, OutgoingResponse, RequestOptions,
    ResponseOutparam, Scheme, http_error_code,
};
use wasip2::io::streams::StreamError;

pub fn exercise() -> Vec<String> {
    let fields =
        Fields::from_list(&[("B".into(), b"1".into()), ("a".into(), b"2".into())]).unwrap();
    fields.append("b", b"3").unwrap();
    fields.set("C", &[b"4".into(), b"5".into()]).unwrap();
    fields.delete("A").unwrap();
    let entries = fields.entries().into_iter();
    let entries = entries.map(|(name, value)| format!("{name}={}", value.escape_ascii()));
    let edits = (
        fields.has("a"),
        fields.append("a b", b""),
        fields.append("a", b"\r\n"),
    );

    let request = OutgoingRequest::new(fields.clone());
    let frozen = (
        request.headers().delete("b"),
        request.headers().clone().delete("b"),
    );
    request.set_method(&Method::Put).unwrap();
    request.set_scheme(Some(&Scheme::Https)).unwrap();
    request.set_authority(Some("a.test:1")).unwrap();
    request.set_path_with_query(Some("/b?c")).unwrap();
    let refusals = [
        request.set_method(&Method::Other("A B".into())),
        request.set_scheme(Some(&Scheme::Other("http://b.test/".into()))),
        request.set_authority(Some("b.test/c")),
        request.set_path_with_query(Some("@b.test/")),
    ];
    assert_eq!(refusals, [Err(()); 4]);
    let target = (
        request.method(),
        request.scheme(),
        request.authority(),
        request.path_with_query(),
    );

    let options = RequestOptions::new();
    options.set_connect_timeout(Some(1)).unwrap();
    options.set_between_bytes_timeout(Some(3)).unwrap();
    let timeouts = [
        options.connect_timeout(),
        options.first_byte_timeout(),
        options.between_bytes_timeout(),
    ];

    let response = OutgoingResponse::new(fields);
    response.set_status_code(204).unwrap();
    let built = (
        response.status_code(),
        response.headers().has("c"),
        response.body().is_ok(),
        response.body().is_ok(),
    );
    vec![
        Vec::from_iter(entries).join(" "),
        format!("{edits:?} {frozen:?}"),
        format!("{target:?}"),
        format!("{timeouts:?}"),
        format!("{built:?}"),
    ]
}

/// Has the host keep far more in headers than the guest's own memory holds.
pub fn hoard_headers() -> Vec<String> {
    let fields = Fields::from_list(&[("a".into(), vec![b'x'; 1 << 20])]).unwrap();
    let copies = Vec::from_iter((0..64).map(|_| fields.clone()));
    vec![copies.len().to_string()]
}

/// An export that the host must ignore.
struct Server;

impl Guest for Server {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        black_box((
            request.method(),
            request.scheme(),
            request.authority(),
            request.path_with_query(),
        ));
        let stream = request.consume().unwrap().stream().unwrap();
        match stream.read(1) {
            Err(StreamError::LastOperationFailed(error)) => {
                ResponseOutparam::set(out, Err(http_error_code(&error).unwrap()));
            }
            _ => ResponseOutparam::set(out, Ok(OutgoingResponse::new(request.headers()))),
        }
    }
}

wasip2::http::proxy::export!(Server);
