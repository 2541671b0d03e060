//! The connections to one API server: some for reads, and others, fenced, for writes.
//!
//! kube's own stack takes no connector, so this one is made of the same parts.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use http::{Method, Request};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder};

use super::address_guard::AddressPolicy;
use super::trust::tls_config;
use crate::kube::{Fence, dns, tenant};

/// This client retries no request, since a create that did commit would come back as AlreadyExists.
pub fn client(
    config: &kube::Config,
    fence: &Fence,
    address_policy: AddressPolicy,
) -> anyhow::Result<kube::Client> {
    address_policy.check_url(&config.cluster_url)?;
    let is_direct = config.proxy_url.is_none();
    ensure!(is_direct, "it has a proxy-url, and the host uses no proxy");
    // A workload cluster's name is its tenant's choice, and its pass is what connects.
    let namespace = tenant::current();
    let resolver = tower::service_fn(move |name: Name| {
        let namespace = Arc::clone(&namespace);
        async move {
            let addresses = dns::resolve(namespace, name.as_str()).await?;
            // This runs for each connection, so a name cannot pass and then lead elsewhere.
            for &address in &addresses {
                address_policy.check(address)?;
            }
            Ok::<_, BoxError>(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0)))
        }
    });
    let tls_config = tls_config(config)?;
    let pool = |fence: &Fence| {
        let mut tcp = HttpConnector::new_with_resolver(resolver.clone());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new().with_tls_config(tls_config.clone());
        let mut tls = tls.https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = ServerName::try_from(name).context("its tls-server-name is no name")?;
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        // The fence is below TLS, because TLS may buffer bytes and send them later.
        let tls = tls.enable_http1().wrap_connector(fence.around(tcp));
        let mut connector = TimeoutConnector::new(tls);
        connector.set_connect_timeout(config.connect_timeout);
        let mut pool = Client::builder(TokioExecutor::new());
        anyhow::Ok(pool.pool_timer(TokioTimer::new()).build(connector))
    };
    let reads = pool(&Fence::open())?;
    let writes = pool(fence)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service_fn(move |request: Request<Body>| match *request.method() {
            Method::GET => reads.request(request),
            _ => writes.request(request),
        });
    Ok(kube::Client::new(service, &config.default_namespace))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::pin::pin;

    use http::request::Parts;
    use hyper::server::conn::http1;
    use hyper::service::service_fn;
    use hyper_util::rt::TokioIo;
    use serde_json::json;
    use tokio::net::TcpListener;
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    use super::*;
    use crate::kube::client::address_guard::LocalAddress;
    use crate::kube::client::api::{Api, Request};
    use crate::kube::client::kubeconfig::tests::load_with;

    /// A kubeconfig for a server that answers everything, and the requests that reach that.
    async fn server(cluster: &str, user: &str) -> (kube::Config, UnboundedReceiver<Parts>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (arrivals, arrived) = unbounded_channel();
        let answer = service_fn(move |request: http::Request<_>| {
            _ = arrivals.send(request.into_parts().0);
            async { Ok::<_, Infallible>(http::Response::new(String::new())) }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, answer.clone()));
            }
        });
        let cluster = format!("server: 'http://{address}/base', {cluster}");
        (load_with(&cluster, user).await.unwrap(), arrived)
    }

    fn write(path: &str) -> Request {
        Request::write(Method::POST, path.into(), &json!({}))
    }

    #[tokio::test]
    async fn a_write_that_has_passed_its_check_stays_behind_a_fence_that_then_closes() {
        let (config, mut arrived) = server("", "").await;
        let fence = Fence::open();
        let api = Api::management(config, fence.clone()).unwrap();
        api.send(write("/early")).await.unwrap();

        // On this runtime's one thread, no connection gets a turn in between.
        let mut late = pin!(api.send(write("/late")));
        assert!(futures::poll!(&mut late).is_pending());
        fence.close();
        let error = late.await.unwrap_err();
        assert!(error.message.contains("Lease"), "{error}");

        api.send(Request::get("/read")).await.unwrap();
        for path in ["/base/early", "/base/read"] {
            assert_eq!(arrived.try_recv().unwrap().uri.path(), path);
        }
        assert!(arrived.is_empty());
    }

    #[tokio::test]
    async fn reads_and_writes_go_as_the_kubeconfigs_user() {
        let (config, mut arrived) = server("", "token: t, as: deputy").await;
        let api = Api::management(config, Fence::open()).unwrap();
        for request in [Request::get("/"), write("/")] {
            api.send(request).await.unwrap();
            let headers = arrived.try_recv().unwrap().headers;
            assert_eq!(headers["authorization"], "Bearer t");
            assert_eq!(headers["impersonate-user"], "deputy");
        }
    }

    #[tokio::test]
    async fn a_host_in_a_pod_does_not_connect_to_loopback_by_address_or_by_name() {
        let (mut config, arrived) = server("", "").await;
        let refused = client(&config, &Fence::open(), AddressPolicy::Remote);
        let error = refused.err().unwrap();
        assert!(error.is::<LocalAddress>(), "{error}");

        let port = config.cluster_url.port_u16().unwrap();
        config.cluster_url = format!("http://localhost:{port}").parse().unwrap();
        for (address_policy, expected) in [
            (AddressPolicy::Remote, 0),
            (AddressPolicy::RemoteOrLoopback, 1),
        ] {
            let client = client(&config, &Fence::open(), address_policy).unwrap();
            let sent = client.send(http::Request::new(Body::empty())).await;
            assert_eq!((sent.is_ok(), arrived.len()), (expected == 1, expected));
        }
    }

    #[tokio::test]
    async fn a_proxy_is_refused_and_not_passed_by() {
        let (config, _) = server("proxy-url: 'http://127.0.0.1:1'", "").await;
        let refused = client(&config, &Fence::open(), AddressPolicy::Anywhere);
        let error = refused.err().unwrap();
        assert!(error.to_string().contains("proxy-url"), "{error}");
    }
}
