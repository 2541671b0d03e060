//! The HTTP client of plugins. It sends each request once, and follows no redirect.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HeaderName, HeaderValue};
use http::{Method, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::ext::ReasonPhrase;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::{HttpConnector, capture_connection, dns::Name};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::timeout;
use tower::util::BoxCloneSyncService;
use url::{Host, Url};

use super::tls::{self, ClientAuth, TlsOptions, Trust, WrongPin};
use crate::kube::client::api::never_left;
use crate::kube::error::{chain, root_cause};
use crate::kube::fence::Fenced;
use crate::kube::{CallError, CallResult, Code, Fence, dns, tenant};
use crate::sandbox::{HttpRequest, HttpResponse, Origin};
use crate::util::Size;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This is below the five seconds after which common servers drop an idle connection. A
/// request that races with that has an unknown outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_POOLS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

type Resolver = BoxCloneSyncService<Name, std::vec::IntoIter<SocketAddr>, Infallible>;
type Connector = TimeoutConnector<HttpsConnector<Fenced<HttpConnector<Resolver>>>>;

/// A request that has been parsed and is well-formed.
pub struct Prepared {
    pub origin: Origin,
    /// The method and the URL without its query, which may hold credentials.
    pub label: String,
    request: http::Request<Full<Bytes>>,
    tls: TlsOptions,
    timeout: Duration,
}

impl Prepared {
    pub fn new(request: HttpRequest) -> CallResult<Self> {
        let bad_url = |why: &dyn std::fmt::Display| invalid(format!("the URL is invalid: {why}"));
        let url = Url::parse(&request.url).map_err(|error| bad_url(&error))?;
        let origin = Origin::of(&url).map_err(|error| bad_url(&error))?;
        let method = Method::from_bytes(request.method.as_bytes())
            .ok()
            .filter(|method| method != Method::CONNECT)
            .ok_or_else(|| invalid(format!("{:?} is not a usable method", request.method)))?;
        let label = format!("{method} {origin}{}", url.path());
        // The URI comes from the parsed URL, so that the client connects to what was checked.
        let target = &url[..url::Position::AfterQuery];
        let uri: Uri = target.parse().map_err(|error| bad_url(&error))?;
        let tls = TlsOptions::of(&request, &origin)?;

        let length = request.body.len();
        let has_body = length > 0 || matches!(method, Method::POST | Method::PUT | Method::PATCH);
        let mut built = http::Request::new(Full::from(request.body));
        *built.method_mut() = method;
        *built.uri_mut() = uri;
        let headers = built.headers_mut();
        let too_many = |_| invalid("too many headers");
        for (name, value) in &request.headers {
            let (name, value) = header(name, value)?;
            headers.try_append(name, value).map_err(too_many)?;
        }
        if has_body {
            let inserted = headers.try_insert(CONTENT_LENGTH, length.into());
            inserted.map_err(too_many)?;
        }
        Ok(Self {
            origin,
            label,
            request: built,
            tls,
            timeout: request.timeout.unwrap_or(HttpRequest::DEFAULT_TIMEOUT),
        })
    }

    pub fn skips_verification(&self) -> bool {
        self.origin.tls && self.tls.trust == Trust::Anyone
    }

    /// Returns the URL's origin with the server name as its host, if the request has a server name.
    pub fn server_name_origin(&self) -> Option<Origin> {
        let name = self.tls.server_name.as_ref()?.to_str();
        let host = match name.parse() {
            Ok(IpAddr::V4(address)) => Host::Ipv4(address),
            Ok(IpAddr::V6(address)) => Host::Ipv6(address),
            Err(_) => Host::Domain(name.to_ascii_lowercase()),
        };
        Some(Origin {
            host,
            ..self.origin
        })
    }

    pub async fn resolve(&self) -> CallResult<Vec<IpAddr>> {
        let name = match &self.origin.host {
            Host::Ipv4(address) => return Ok(vec![(*address).into()]),
            Host::Ipv6(address) => return Ok(vec![(*address).into()]),
            Host::Domain(name) => name.as_str(),
        };
        let found = dns::resolve(tenant::current(), name).await;
        found.map_err(|cause| Code::NotSent.because(cause.to_string()).during(&self.label))
    }
}

fn header(name: &str, value: &str) -> CallResult<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).map_err(|_| invalid("a header's name is invalid"))?;
    if HttpRequest::RESERVED_HEADERS.contains(&name.as_str()) {
        return Err(invalid(format!("the host sets the header {name} itself")));
    }
    let value = HeaderValue::try_from(value)
        .map_err(|_| invalid(format!("the header {name} holds a control character")))?;
    Ok((name, value))
}

fn invalid(message: impl Into<String>) -> CallError {
    Code::Invalid.because(message)
}

/// Why a request got no answer.
pub struct SendError {
    pub error: CallError,
    /// What TLS objected to, if it did.
    pub tls: Option<rustls::Error>,
}

impl From<CallError> for SendError {
    fn from(error: CallError) -> Self {
        Self { error, tls: None }
    }
}

#[derive(Clone)]
struct Pool {
    client: Client<Connector, Full<Bytes>>,
    client_auth: Arc<ClientAuth>,
}

/// One plugin's connections. A pool serves one set of checked addresses with one set of TLS
/// options, and has its own TLS sessions. So a connection that is reused or resumed never carries
/// over an earlier DNS answer, a laxer request's trust or another tenant's client certificate.
pub struct HttpClient {
    pub fence: Fence,
    pools: Mutex<LruCache<(Vec<IpAddr>, TlsOptions), Pool>>,
}

impl HttpClient {
    /// Every request must pass `fence`, since some services change things on a GET.
    pub fn new(fence: Fence) -> Self {
        let pools = Mutex::new(LruCache::sparse(MAX_POOLS));
        Self { fence, pools }
    }

    pub async fn send(
        &self,
        mut prepared: Prepared,
        addresses: Vec<IpAddr>,
        body_limit: Size,
    ) -> Result<HttpResponse, SendError> {
        self.fence.check()?;
        let pool = self.pool(addresses, prepared.tls)?;
        let connection = capture_connection(&mut prepared.request);
        let exchange = exchange(pool, prepared.request, body_limit);
        let result = timeout(prepared.timeout, exchange).await;
        let result = result.unwrap_or_else(|_| {
            // The exchange has been dropped, so a request without a connection never gets one.
            let (code, missing) = match *connection.connection_metadata() {
                Some(_) => (Code::UnknownOutcome, "answer"),
                None => (Code::NotSent, "connection"),
            };
            let message = format!("no {missing} within {:?}", prepared.timeout);
            Err(code.timed_out(message).into())
        });
        result.map_err(|SendError { error, tls }| SendError {
            error: error.during(prepared.label),
            tls,
        })
    }

    fn pool(&self, mut addresses: Vec<IpAddr>, tls: TlsOptions) -> CallResult<Pool> {
        addresses.sort();
        let key = (addresses, tls);
        if let Some(pool) = self.pools.lock().get(&key) {
            return Ok(pool.clone());
        }
        let (addresses, tls) = &key;
        let (connector, client_auth) = connector(addresses.clone(), tls, &self.fence)?;
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        let pool = Pool {
            client,
            client_auth,
        };
        Ok(self.pools.lock().get_or_insert(key, || pool).clone())
    }
}

/// Returns a connector that connects to `addresses`, whatever name it is asked for, and the
/// [`ClientAuth`] that its handshakes use.
pub fn connector(
    addresses: Vec<IpAddr>,
    options: &TlsOptions,
    fence: &Fence,
) -> CallResult<(Connector, Arc<ClientAuth>)> {
    let addresses = Vec::from_iter(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0)));
    let resolve = tower::service_fn(move |_| ready(Ok(addresses.clone().into_iter())));
    let mut tcp = HttpConnector::new_with_resolver(Resolver::new(resolve));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // This timeout is divided among the addresses. The one below covers the TLS handshake too.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let client_auth = Arc::new(ClientAuth::new(options.client_certificate.as_ref())?);
    let config = options.trust.config_builder()?;
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.with_client_cert_resolver(client_auth.clone()))
        .https_or_http();
    if let Some(name) = &options.server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
    }
    let tls = tls.enable_http1().wrap_connector(fence.around(tcp));
    let mut connector = TimeoutConnector::new(tls);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok((connector, client_auth))
}

/// Says why a request got no response, and whether the server may have acted on it.
fn explain(error: &legacy::Error, client_auth: &ClientAuth) -> CallError {
    let is_timeout = |cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut;
    let mut causes = chain(error).filter_map(|cause| cause.downcast_ref());
    if error.is_connect() && causes.any(is_timeout) {
        return Code::NotSent.timed_out(format!("no connection within {CONNECT_TIMEOUT:?}"));
    }
    let tls_error = tls::find_error(error);
    if let Some(wrong_pin) = tls_error.and_then(WrongPin::find) {
        return Code::NotSent.because(wrong_pin.to_string());
    }
    if let Some(rustls::Error::AlertReceived(alert)) = tls_error
        && let Some(refusal) = client_auth.refusal(*alert)
    {
        return refusal;
    }
    let code = if never_left(error) {
        Code::NotSent
    } else {
        Code::UnknownOutcome
    };
    let cause = root_cause(error);
    match client_auth.hint() {
        Some(hint) if !error.is_connect() => code.because(format!("{cause}; {hint}")),
        _ => code.because(cause),
    }
}

async fn exchange(
    pool: Pool,
    request: http::Request<Full<Bytes>>,
    body_limit: Size,
) -> Result<HttpResponse, SendError> {
    let response = pool.client.request(request).await;
    let response = response.map_err(|error| SendError {
        error: explain(&error, &pool.client_auth),
        tls: tls::find_error(&error).cloned(),
    })?;
    pool.client_auth.note_answer();
    let (head, body) = response.into_parts();
    let mut frames = Limited::new(body, body_limit.0);
    let mut body = Vec::new();
    while let Some(frame) = frames.frame().await {
        match frame {
            Ok(frame) => body.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => {
                let message = format!("the reply is past limits.bodySize, {body_limit}");
                return Err(Code::TooLarge.because(message).into());
            }
            // An error's status is the answer, however its body ends. Some servers send
            // errors with neither a length nor TLS's `close_notify`.
            Err(_) if head.status.as_u16() >= 400 => break,
            Err(error) => return Err(Code::UnknownOutcome.because(root_cause(&*error)).into()),
        }
    }
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let headers = head.headers.iter();
    let headers = headers.map(|(name, value)| (name.to_string(), text(value.as_bytes())));
    Ok(HttpResponse {
        status: head.status.as_u16(),
        // hyper keeps the phrase only where it is not the usual one.
        reason_phrase: match head.extensions.get::<ReasonPhrase>() {
            Some(phrase) => text(phrase.as_bytes()),
            None => head.status.canonical_reason().unwrap_or_default().into(),
        },
        headers: headers.collect(),
        body,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepare(method: &str, url: &str, header: Option<(&str, &str)>) -> CallResult<Prepared> {
        Prepared::new(HttpRequest {
            method: method.into(),
            url: url.into(),
            headers: Vec::from_iter(header.map(|(name, value)| (name.into(), value.into()))),
            ..HttpRequest::default()
        })
    }

    #[test]
    fn the_label_leaves_out_the_query_and_an_empty_post_has_a_length() {
        let prepared = prepare("POST", "https://a.example:8443/api?key=hunter2#x", None).unwrap();
        assert_eq!(prepared.label, "POST https://a.example:8443/api");
        assert_eq!(prepared.request.uri().query(), Some("key=hunter2"));
        assert_eq!(prepared.request.headers()[CONTENT_LENGTH], "0");
    }

    #[test]
    fn a_pool_in_use_outlasts_any_number_of_others() {
        let client = HttpClient::new(Fence::open());
        let addresses = |number: u8| vec![IpAddr::from([127, 0, 0, number])];
        for number in 2..200 {
            client.pool(addresses(1), TlsOptions::UNVERIFIED).unwrap();
            client
                .pool(addresses(number), TlsOptions::UNVERIFIED)
                .unwrap();
            let key = (addresses(1), TlsOptions::UNVERIFIED);
            assert!(client.pools.lock().contains(&key));
        }
        assert_eq!(client.pools.lock().len(), MAX_POOLS.get());
    }

    #[test]
    fn other_spellings_of_an_address_are_checked_as_that_address() {
        for url in ["http://0x7f.1/", "http://2130706433/", "http://127.1/"] {
            let prepared = prepare("GET", url, None).unwrap();
            assert_eq!(prepared.origin.to_string(), "http://127.0.0.1");
            assert_eq!(prepared.request.uri().host(), Some("127.0.0.1"));
        }
    }

    #[test]
    fn a_request_cannot_change_its_own_framing_or_destination() {
        let url = "https://a.example";
        for (method, url, header) in [
            ("GET", url, Some(("Host", "b.example"))),
            ("GET", url, Some(("Transfer-Encoding", "chunked"))),
            ("GET", url, Some(("X-Token", "hunter2\r\nHost: b.example"))),
            ("CONNECT", url, None),
            ("GET / HTTP/1.1\r\n", url, None),
            ("GET", "https://me:hunter2@a.example", None),
            ("GET", "file:///hunter2", None),
        ] {
            let error = prepare(method, url, header).err().unwrap();
            assert_eq!(error.code, Code::Invalid);
            assert!(!error.message.contains("hunter2"), "{error}");
        }
    }
}
