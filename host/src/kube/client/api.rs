//! Requests to one API server, with deadlines, and failures sorted by what they mean.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{AsyncBufReadExt, AsyncReadExt, Stream, TryStreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::capture_connection;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::address_guard::Reach;
use super::circuit_breaker::CircuitBreaker;
use super::metrics::RequestMetrics;
use super::throttle::{Rate, Throttle};
use super::transport;
use crate::kube::error::{CallError, CallResult, Code, chain, root_cause};
use crate::kube::fence::Fence;
use crate::kube::quota::{Account, Charge};
use crate::util::text::{MESSAGE_BYTES, shorten};
use crate::util::units::Size;

const MANAGEMENT_DEADLINE: Duration = Duration::from_secs(20);
/// This and the interval are Cluster API's own figures for workload clusters.
const WORKLOAD_DEADLINE: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_RECONNECT: Duration = Duration::from_millis(500);

const LARGEST_REPLY: Size = Size(128 * 1024 * 1024);
/// A workload cluster's API server is whatever its tenant's kubeconfig names, and parsing can
/// take many times the size of a text. A real one accepts no request of more than 3 MiB.
const LARGEST_WORKLOAD_OBJECT: Size = Size(4 * 1024 * 1024);
/// So much of a reply is not charged, so that a namespace without room can still probe and write.
const UNCHARGED_BYTES: usize = 64 * 1024;

const JSON: &str = "application/json";

pub struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    accept: &'static str,
    body: Vec<u8>,
    deadline: Option<Duration>,
    is_page: bool,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            accept: JSON,
            body: Vec::new(),
            deadline: None,
            is_page: false,
        }
    }

    /// A `PATCH` is a merge patch.
    pub fn write(method: Method, path: String, body: &Value) -> Self {
        Self {
            method,
            body: body.to_string().into_bytes(),
            ..Self::get(path)
        }
    }

    #[must_use]
    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    #[must_use]
    pub fn accepting(mut self, media_type: &'static str) -> Self {
        self.accept = media_type;
        self
    }

    /// For a page of a list, whose reply may be larger than any one object.
    #[must_use]
    pub fn paged(mut self, limit: usize) -> Self {
        self.is_page = true;
        self.with("limit", limit)
    }

    /// For a request that may take longer than most.
    #[must_use]
    pub fn within(mut self, deadline: Duration) -> Self {
        self.deadline = Some(deadline);
        self
    }

    fn build(self) -> CallResult<http::Request<Vec<u8>>> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(self.query).finish();
        let content_type = match self.method {
            Method::PATCH => "application/merge-patch+json",
            _ => JSON,
        };
        let request = http::Request::builder()
            .method(self.method)
            .uri(format!("{}?{query}", self.path))
            .header(ACCEPT, self.accept)
            .header(CONTENT_TYPE, content_type);
        (request.body(self.body)).map_err(|error| Code::Invalid.because(error.to_string()))
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub server: Uri,
    /// It pays for replies while they are read.
    pub account: Account,
    /// Only workload clusters have one.
    link: Option<Arc<CircuitBreaker>>,
    /// Every write must pass it.
    pub fence: Fence,
    throttle: Option<Arc<Throttle>>,
    requests: Arc<RequestMetrics>,
}

impl Api {
    pub fn management(config: kube::Config, fence: Fence) -> anyhow::Result<Self> {
        Self::new(config, None, fence, Reach::Anywhere, Account::unlimited())
    }

    /// Its link stays down unless [`Self::probe`] is running.
    pub fn workload(
        config: kube::Config,
        cluster: String,
        fence: Fence,
        reach: Reach,
        account: Account,
    ) -> anyhow::Result<Self> {
        Self::new(
            config,
            Some(Arc::new(CircuitBreaker::new(cluster))),
            fence,
            reach,
            account,
        )
    }

    fn new(
        mut config: kube::Config,
        link: Option<Arc<CircuitBreaker>>,
        fence: Fence,
        reach: Reach,
        account: Account,
    ) -> anyhow::Result<Self> {
        config.connect_timeout = Some(WORKLOAD_DEADLINE);
        let agent = http::HeaderValue::from_static(super::USER_AGENT);
        config.headers.push((http::header::USER_AGENT, agent));
        // Workload clusters share their series, as there is no end to them.
        let server = config.cluster_url.authority().filter(|_| link.is_none());
        let address = server.and_then(|server| server.as_str().rsplit('@').next());
        let requests = RequestMetrics::of(address.unwrap_or("workload"));
        let client = transport::client(&config, &fence, reach)?;
        Ok(Self {
            client,
            server: config.cluster_url,
            account,
            link,
            fence,
            throttle: None,
            requests,
        })
    }

    /// The result and its clones keep to `rate` together. Watches are exempt.
    #[must_use]
    pub fn throttled(mut self, rate: Option<Rate>) -> Self {
        self.throttle = rate.map(|rate| Arc::new(Throttle::new(rate)));
        self
    }

    pub fn link(&self) -> Option<&CircuitBreaker> {
        self.link.as_deref()
    }

    /// After this long, both sides have given up on a request.
    pub fn deadline(&self) -> Duration {
        match self.link {
            Some(_) => WORKLOAD_DEADLINE,
            None => MANAGEMENT_DEADLINE,
        }
    }

    fn largest_object(&self) -> Size {
        match self.link {
            Some(_) => LARGEST_WORKLOAD_OBJECT,
            None => LARGEST_REPLY,
        }
    }

    /// For an item of a page, before it is parsed.
    pub fn check_object_size(&self, bytes: usize) -> CallResult<()> {
        check_size(bytes, self.largest_object())
    }

    /// Fails at once if requests would.
    pub async fn check(&self) -> CallResult<()> {
        match self.link() {
            Some(link) => link.check().await,
            None => Ok(()),
        }
    }

    pub async fn send(&self, request: Request) -> CallResult<Bytes> {
        self.check().await?;
        let result = self.exchange(request).await;
        result.inspect_err(|error| self.suspect(error))
    }

    /// Has the link probed if `error` may speak of the cluster and not of one request.
    pub fn suspect(&self, error: &CallError) {
        if let Some(link) = self.link()
            && (error.is_silence() || error.status == Some(401))
        {
            link.doubt();
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> CallResult<T> {
        decode(&self.send(request).await?)
    }

    /// The whole lines of a watch, until its connection ends in whatever way. The
    /// caller bounds the wait for them.
    pub async fn lines(
        &self,
        request: Request,
    ) -> CallResult<impl Stream<Item = CallResult<Vec<u8>>> + use<>> {
        let (request, mut answer) = (request.build()?.map(Into::into), None);
        let (largest, account) = (self.largest_object(), self.account.clone());
        let opening = async {
            let response = self.client.send(request).await;
            let response = response.map_err(|error| Code::NotSent.because(root_cause(&error)))?;
            let status = response.status();
            answer = Some(status.as_u16());
            if status.is_success() {
                return Ok(response.into_body());
            }
            let body = self.read_body(response.into_body(), largest).await?;
            Err(refusal_in(status, &body, false))
        };
        let opened = timeout(self.deadline(), opening).await;
        self.requests.count(Method::GET, answer);
        let body =
            opened.unwrap_or_else(|_| Err(Code::NotSent.because(too_slow(self.deadline()))))?;
        let chunks = body.into_data_stream().map_err(std::io::Error::other);
        let reader = Box::pin(chunks).into_async_read();
        Ok(stream::unfold(
            (reader, account),
            move |(mut reader, account)| async move {
                let (mut line, mut charge) = (Vec::new(), account.empty_charge());
                while line.last() != Some(&b'\n') {
                    let mut part = (&mut reader).take(UNCHARGED_BYTES as u64);
                    if part.read_until(b'\n', &mut line).await.ok()? == 0 {
                        return None;
                    }
                    if let Err(error) = make_room(line.len(), largest, &mut charge) {
                        return Some((Err(error), (reader, account)));
                    }
                }
                Some((Ok(line), (reader, account)))
            },
        ))
    }

    async fn read_body(&self, mut body: Body, largest: Size) -> CallResult<Bytes> {
        let (mut bytes, mut charge) = (Vec::new(), self.account.empty_charge());
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Code::NotSent.because(root_cause(&error)))?;
            if let Some(data) = frame.data_ref() {
                make_room(bytes.len() + data.len(), largest, &mut charge)?;
                bytes.extend_from_slice(data);
            }
        }
        Ok(bytes.into())
    }

    /// Keeps a workload cluster's link up to date, forever.
    pub async fn probe(self) {
        let Some(link) = self.link() else { return };
        let mut pause = FIRST_RECONNECT;
        loop {
            // Unlike `/version`, this needs valid credentials.
            let reply = self.exchange(Request::get("/api")).await;
            match reply.and_then(|body| check_is_api_server(&body)) {
                Ok(()) => {
                    link.restore();
                    pause = FIRST_RECONNECT;
                    _ = timeout(PROBE_INTERVAL, link.doubted()).await;
                }
                Err(error) => {
                    link.trip(&error);
                    sleep(pause).await;
                    pause = PROBE_INTERVAL.min(pause * 2);
                }
            }
        }
    }

    /// Waits for the rate limit, and returns what is left of the request's deadline. The wait
    /// comes out of that, as callers count on a write being decided by then.
    async fn turn(&self, request: &Request) -> CallResult<Duration> {
        let (deadline, began) = (request.deadline.unwrap_or(self.deadline()), Instant::now());
        let Some(throttle) = &self.throttle else {
            return Ok(deadline);
        };
        let patience = deadline / 2;
        timeout(patience, throttle.turn()).await.map_err(|_| {
            Code::NotSent.because(format!(
                "the host's rate limit held the request up for {patience:.0?}"
            ))
        })?;
        Ok(deadline.saturating_sub(began.elapsed()))
    }

    async fn exchange(&self, request: Request) -> CallResult<Bytes> {
        let is_write = request.method != Method::GET;
        let lost = if is_write {
            Code::UnknownOutcome
        } else {
            Code::NotSent
        };
        let mut deadline = self.turn(&request).await?;
        if is_write {
            // The API server then gives up on it before another host can begin.
            deadline = deadline.min(self.fence.check()?);
        }
        let request = request.with("timeout", format!("{}ms", deadline.as_millis().max(1)));
        let (method, mut answer) = (request.method.clone(), None);
        let is_page = request.is_page;
        let mut request = request.build()?.map(Into::into);
        let connection = capture_connection(&mut request);
        let exchange = async {
            let response = self.client.send(request).await.map_err(|error| {
                let code = if never_left(&error) {
                    Code::NotSent
                } else {
                    lost
                };
                code.because(root_cause(&error))
            })?;
            let status = response.status();
            answer = Some(status.as_u16());
            let largest = if is_page && status.is_success() {
                LARGEST_REPLY
            } else {
                self.largest_object()
            };
            match self.read_body(response.into_body(), largest).await {
                Ok(body) if status.is_success() => Ok(body),
                Ok(body) => Err(refusal_in(status, &body, is_write)),
                Err(error) if is_write => Err(lost.because(error.message)),
                Err(error) => Err(error),
            }
        };
        let result = timeout(deadline, exchange).await;
        self.requests.count(method, answer);
        let code = match *connection.connection_metadata() {
            Some(_) => lost,
            None => Code::NotSent,
        };
        result.unwrap_or_else(|_| Err(code.because(too_slow(deadline))))
    }
}

fn too_slow(deadline: Duration) -> String {
    format!("the API server did not answer within {deadline:.0?}")
}

fn check_size(bytes: usize, largest: Size) -> CallResult<()> {
    if bytes > largest.0 {
        let message = format!("the API server sent more than {largest} at once");
        return Err(Code::TooLarge.because(message));
    }
    Ok(())
}

/// Raises `charge` for a reply that has grown to `bytes`.
fn make_room(bytes: usize, largest: Size, charge: &mut Charge) -> CallResult<()> {
    check_size(bytes, largest)?;
    charge.grow(bytes.saturating_sub(UNCHARGED_BYTES + charge.amount()))
}

/// The fields of a reply that say what it is, and for a `Status` what went wrong.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    kind: String,
    reason: String,
    message: Option<String>,
}

/// No other request goes to a workload cluster until it has passed this.
fn check_is_api_server(versions: &[u8]) -> CallResult<()> {
    if decode(versions).is_ok_and(|head: Head| head.kind == "APIVersions") {
        return Ok(());
    }
    Err(Code::NotSent.because("its kubeconfig names a server that is no Kubernetes API server"))
}

pub fn decode<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> CallResult<T> {
    // Only the kind of error: serde's message can quote the body.
    serde_json::from_slice(body).map_err(|error| {
        let kind = error.classify();
        Code::UnknownOutcome.because(format!("the API server's reply is unreadable ({kind:?})"))
    })
}

/// Whether a request failed before any of it was sent.
pub fn never_left(error: &(dyn std::error::Error + 'static)) -> bool {
    // hyper cancels a request only if its connection closes before it has begun to write it.
    chain(error).any(|cause| {
        let of_pool = cause.downcast_ref::<hyper_util::client::legacy::Error>();
        let of_connection = cause.downcast_ref::<hyper::Error>();
        of_pool.is_some_and(|it| it.is_connect())
            || of_connection.is_some_and(|it| it.is_canceled())
    })
}

/// Only a `Status` is quoted. Anything else comes from some other server, which the tenant who
/// named it may have no right to read.
fn refusal_in(status: StatusCode, body: &[u8], is_write: bool) -> CallError {
    let head = decode(body)
        .ok()
        .filter(|head: &Head| head.kind == "Status");
    let Head {
        reason, message, ..
    } = head.unwrap_or_default();
    let message = message.unwrap_or_else(|| format!("the API server answered {status}"));
    refusal(status.as_u16(), &reason, &message, is_write)
}

pub fn refusal(status: u16, reason: &str, message: &str, is_write: bool) -> CallError {
    let code = match status {
        // Admission, quotas and terminating namespaces answer 403 as well.
        403 if message.contains("\" cannot ") => Code::MissingRbac,
        // From a proxy or a timed-out etcd, these can follow a commit.
        500 | 502 | 504 if is_write => Code::UnknownOutcome,
        _ => Code::Api,
    };
    CallError {
        status: Some(status),
        reason: Some(reason.to_owned()).filter(|reason| !reason.is_empty()),
        ..code.because(shorten(message.into(), MESSAGE_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::quota::Quota;

    #[test]
    fn only_an_api_servers_words_are_quoted() {
        let message =
            |body: &str| refusal_in(StatusCode::FORBIDDEN, body.as_bytes(), false).message;
        assert_eq!(message(r#"{"kind": "Status", "message": "no"}"#), "no");
        for body in [r#"{"message": "hunter2"}"#, "hunter2"] {
            assert_eq!(message(body), "the API server answered 403 Forbidden");
            assert!(check_is_api_server(body.as_bytes()).is_err());
        }
    }

    #[test]
    fn a_growing_reply_is_charged_until_its_namespace_has_no_room() {
        let account = Quota::new("--size", 4 * 1000).account(&"a".into());
        let (mut charge, largest) = (account.empty_charge(), LARGEST_REPLY);
        assert!(make_room(UNCHARGED_BYTES + 1000, largest, &mut charge).is_ok());
        assert!(make_room(UNCHARGED_BYTES, largest, &mut account.empty_charge()).is_ok());
        let error = make_room(UNCHARGED_BYTES + 1001, largest, &mut charge).unwrap_err();
        assert!(error.message.contains("--size"), "{error}");
    }

    #[tokio::test]
    async fn a_write_that_times_out_has_an_unknown_outcome_only_once_it_had_a_connection() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        for (scheme, code) in [("https", Code::NotSent), ("http", Code::UnknownOutcome)] {
            let url = format!("{scheme}://{}", silent.local_addr().unwrap());
            let config = kube::Config::new(url.parse().unwrap());
            let api = Api::management(config, Fence::open()).unwrap();
            let write = Request::write(Method::POST, "/".into(), &Value::Null);
            let result = api.send(write.within(Duration::from_millis(500))).await;
            assert_eq!(result.unwrap_err().code, code, "{scheme}");
        }
    }

    #[test]
    fn refusals_are_told_apart() {
        let rbac = r#"nodes is forbidden: User "a" cannot list resource "nodes""#;
        for (status, message, is_write, expected) in [
            (403, rbac, false, Code::MissingRbac),
            (403, "exceeded quota", true, Code::Api),
            (409, "", true, Code::Api),
            (429, "", true, Code::Api),
            (504, "", false, Code::Api),
            (504, "", true, Code::UnknownOutcome),
        ] {
            assert_eq!(refusal(status, "", message, is_write).code, expected);
        }
    }
}
