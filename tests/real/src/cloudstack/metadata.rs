//! The router's web server, from which cloud-init reads a VM's metadata and user data.

use std::{
    future::ready,
    net::{IpAddr, SocketAddr},
};

use capwasm_sim::cloudstack::Router;
use http_body_util::Full;
use hyper::{Response, StatusCode, body::Bytes, http, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::watch};

pub async fn serve(listener: TcpListener, config: watch::Receiver<Router>) {
    loop {
        let (stream, client) = listener.accept().await.expect("accepting a connection");
        let config = config.clone();
        let service = service_fn(move |request| {
            ready(answer(&config.borrow(), client, request.uri().path()))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

fn answer(router: &Router, client: SocketAddr, path: &str) -> http::Result<Response<Full<Bytes>>> {
    let content = match client.ip() {
        IpAddr::V4(client) => router.serve(client, path),
        IpAddr::V6(_) => None,
    };
    match content {
        Some(content) => Response::builder().body(content.into()),
        None => Response::builder()
            .status(StatusCode::NOT_FOUND)
            .body(Full::default()),
    }
}
