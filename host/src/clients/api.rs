//! Requests to one API server, with deadlines, and failures sorted by what they mean.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{AsyncBufReadExt, AsyncReadExt, Stream, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::client::legacy::connect::capture_connection;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::fence::Fence;
use super::link::Link;
use super::throttle::{Rate, Throttle};
use super::transport;
use crate::metrics::RequestMetrics;
use crate::model::error::{CallError, CallResult, Code, chain, root_cause};
use crate::model::limits::Size;
use crate::model::text::{MESSAGE_BYTES, shorten};

const MANAGEMENT_DEADLINE: Duration = Duration::from_secs(20);
/// This and the interval are Cluster API's own figures for workload clusters.
const WORKLOAD_DEADLINE: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_RECONNECT: Duration = Duration::from_millis(500);

/// A workload cluster's API server is whatever its tenant's kubeconfig names.
const LARGEST_REPLY: Size = Size(128 * 1024 * 1024);

const JSON: &str = "application/json";

pub struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    accept: &'static str,
    body: Vec<u8>,
    deadline: Option<Duration>,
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
    /// Only workload clusters have one.
    link: Option<Arc<Link>>,
    /// Every write must pass it.
    pub fence: Fence,
    throttle: Option<Arc<Throttle>>,
    requests: Arc<RequestMetrics>,
}

impl Api {
    pub fn management(config: kube::Config, fence: Fence) -> anyhow::Result<Self> {
        Self::new(config, None, fence)
    }

    /// Its link stays down unless [`Self::probe`] is running.
    pub fn workload(config: kube::Config, cluster: String, fence: Fence) -> anyhow::Result<Self> {
        Self::new(config, Some(Arc::new(Link::new(cluster))), fence)
    }

    fn new(
        mut config: kube::Config,
        link: Option<Arc<Link>>,
        fence: Fence,
    ) -> anyhow::Result<Self> {
        config.connect_timeout = Some(WORKLOAD_DEADLINE);
        let agent = http::HeaderValue::from_static(super::USER_AGENT);
        config.headers.push((http::header::USER_AGENT, agent));
        // Workload clusters share their series, as there is no end to them.
        let server = config.cluster_url.authority().filter(|_| link.is_none());
        let address = server.and_then(|server| server.as_str().rsplit('@').next());
        let requests = RequestMetrics::of(address.unwrap_or("workload"));
        let client = transport::client(&config, &fence)?;
        Ok(Self {
            client,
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

    pub fn link(&self) -> Option<&Link> {
        self.link.as_deref()
    }

    /// After this long, both sides have given up on a request.
    pub fn deadline(&self) -> Duration {
        match self.link {
            Some(_) => WORKLOAD_DEADLINE,
            None => MANAGEMENT_DEADLINE,
        }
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
        let opening = self.client.request_stream(request.build()?);
        let opened = timeout(self.deadline(), opening).await;
        let status = match &opened {
            Ok(Ok(_)) => Some(StatusCode::OK.as_u16()),
            Ok(Err(kube::Error::Api(status))) => Some(status.code),
            _ => None,
        };
        self.requests.count(Method::GET, status);
        let stream = match opened {
            Ok(Ok(stream)) => stream,
            Ok(Err(kube::Error::Api(status))) => {
                return Err(refusal(status.code, &status.reason, &status.message, false));
            }
            Ok(Err(error)) => return Err(Code::NotSent.because(root_cause(&error))),
            Err(_) => return Err(Code::NotSent.because(too_slow(self.deadline()))),
        };
        Ok(stream::unfold(Box::pin(stream), async |mut stream| {
            let mut line = Vec::new();
            let mut bounded = (&mut stream).take(LARGEST_REPLY.0 as u64);
            let length = bounded.read_until(b'\n', &mut line).await.ok()?;
            match line.last() {
                Some(b'\n') => Some((Ok(line), stream)),
                _ if length == LARGEST_REPLY.0 => Some((Err(too_large(Code::TooLarge)), stream)),
                _ => None,
            }
        }))
    }

    /// Keeps a workload cluster's link up to date, forever.
    pub async fn probe(self) {
        let Some(link) = self.link() else { return };
        let mut pause = FIRST_RECONNECT;
        loop {
            // Unlike `/version`, this needs valid credentials.
            match self.exchange(Request::get("/api")).await {
                Ok(_) => {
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
            let body = Limited::new(response.into_body(), LARGEST_REPLY.0)
                .collect()
                .await;
            match body.map(|body| body.to_bytes()) {
                Ok(body) if status.is_success() => Ok(body),
                Ok(body) => Err(refusal_in(status, &body, is_write)),
                Err(error) if error.is::<LengthLimitError>() => Err(too_large(lost)),
                Err(error) => Err(lost.because(root_cause(&*error))),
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

fn too_large(code: Code) -> CallError {
    code.because(format!(
        "the API server sent more than {LARGEST_REPLY} at once"
    ))
}

pub fn decode<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> CallResult<T> {
    // Only the kind of error: serde's message can quote the body.
    serde_json::from_slice(body).map_err(|error| {
        let kind = error.classify();
        Code::UnknownOutcome.because(format!("the API server's reply is unreadable ({kind:?})"))
    })
}

/// Whether a request failed before any of it was sent.
pub(super) fn never_left(error: &(dyn std::error::Error + 'static)) -> bool {
    // hyper cancels a request only if its connection closes before it has begun to write it.
    chain(error).any(|cause| {
        let of_pool = cause.downcast_ref::<hyper_util::client::legacy::Error>();
        let of_connection = cause.downcast_ref::<hyper::Error>();
        of_pool.is_some_and(|it| it.is_connect())
            || of_connection.is_some_and(|it| it.is_canceled())
    })
}

fn refusal_in(status: StatusCode, body: &[u8], is_write: bool) -> CallError {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let fallback = format!("the API server answered {status}");
    let message = body["message"].as_str().unwrap_or(&fallback);
    let reason = body["reason"].as_str().unwrap_or_default();
    refusal(status.as_u16(), reason, message, is_write)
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
