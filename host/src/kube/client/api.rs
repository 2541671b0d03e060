//! A client for one API server, which bounds the time and the memory of every request.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{AsyncBufReadExt, AsyncReadExt, Stream, TryStreamExt, stream};
use http::header::RETRY_AFTER;
use http::{Method, Response, Uri};
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::capture_connection;
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::address_guard::AddressPolicy;
use super::circuit_breaker::CircuitBreaker;
use super::metrics::RequestMetrics;
use super::reply::{check_is_api_server, refusal_in};
pub use super::reply::{decode, never_left, refusal};
pub use super::request::Request;
use super::request::Target;
use super::throttle::{Rate, Throttle};
use super::transport;
use crate::kube::error::{CallError, CallResult, Code, root_cause};
use crate::kube::retry_after::{self, Pauses};
use crate::kube::{Account, Charge, Fence};
use crate::util::Size;
use crate::util::metrics::register;

const MANAGEMENT_TIMEOUT: Duration = Duration::from_secs(20);
/// This timeout and the probe interval are Cluster API's own figures for workload clusters.
const WORKLOAD_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const MIN_RECONNECT_BACKOFF: Duration = Duration::from_millis(500);

const MAX_REPLY_SIZE: Size = Size(128 * 1024 * 1024);
/// A workload cluster's API server is whatever its tenant's kubeconfig names, and parsing can
/// take many times the size of a text. A real one accepts no request of more than 3 MiB.
const MAX_WORKLOAD_OBJECT_SIZE: Size = Size(4 * 1024 * 1024);
/// This much of a reply is not charged to a quota, so that a namespace without room can still probe
/// and write.
const UNCHARGED_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub server: Uri,
    /// Replies are charged to this account while they are read.
    pub account: Account,
    /// Only a workload cluster has a circuit breaker.
    breaker: Option<Arc<CircuitBreaker>>,
    /// No write is sent while the fence is closed.
    pub fence: Fence,
    throttle: Option<Arc<Throttle>>,
    pauses: Arc<Pauses<Target>>,
    requests: Arc<RequestMetrics>,
}

impl Api {
    pub fn management(config: kube::Config, fence: Fence) -> anyhow::Result<Self> {
        let account = Account::unlimited();
        Self::new(config, None, fence, AddressPolicy::Anywhere, account)
    }

    /// With the name of a `workload_cluster`, requests fail unless [`Self::probe`] is running.
    pub fn new(
        mut config: kube::Config,
        workload_cluster: Option<String>,
        fence: Fence,
        address_policy: AddressPolicy,
        account: Account,
    ) -> anyhow::Result<Self> {
        let breaker = workload_cluster.map(|name| Arc::new(CircuitBreaker::new(name)));
        config.connect_timeout = Some(WORKLOAD_TIMEOUT);
        let agent = http::HeaderValue::from_static(super::USER_AGENT);
        config.headers.push((http::header::USER_AGENT, agent));
        // All workload clusters share one series, because their number is unbounded.
        let server = config.cluster_url.authority().filter(|_| breaker.is_none());
        let address = server.and_then(|server| server.as_str().rsplit('@').next());
        let host = address.unwrap_or("workload");
        let requests = register(&[("host", host)], RequestMetrics::default);
        let client = transport::client(&config, &fence, address_policy)?;
        Ok(Self {
            client,
            server: config.cluster_url,
            account,
            breaker,
            fence,
            throttle: None,
            pauses: Arc::default(),
            requests,
        })
    }

    /// The result and its clones keep to `rate` together. Watches are exempt.
    #[must_use]
    pub fn throttled(mut self, rate: Option<Rate>) -> Self {
        self.throttle = rate.map(|rate| Arc::new(Throttle::new(rate)));
        self
    }

    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        self.breaker.as_deref()
    }

    /// After this long, both sides have given up on a request.
    pub fn deadline(&self) -> Duration {
        match self.breaker {
            Some(_) => WORKLOAD_TIMEOUT,
            None => MANAGEMENT_TIMEOUT,
        }
    }

    fn max_object_size(&self) -> Size {
        match self.breaker {
            Some(_) => MAX_WORKLOAD_OBJECT_SIZE,
            None => MAX_REPLY_SIZE,
        }
    }

    /// Checks the size of an item of a page, before it is parsed.
    pub fn check_object_size(&self, bytes: usize) -> CallResult<()> {
        check_size(bytes, self.max_object_size())
    }

    /// Fails at once if requests would.
    pub async fn check(&self) -> CallResult<()> {
        match self.breaker() {
            Some(breaker) => breaker.check().await,
            None => Ok(()),
        }
    }

    /// Sends a request, and returns the body of a successful reply. A write that fails with
    /// `NotSent` has had no effect. One that fails with `UnknownOutcome` may have had one.
    pub async fn send(&self, request: Request) -> CallResult<Bytes> {
        self.check().await?;
        let result = self.exchange(request).await;
        result.inspect_err(|error| self.suspect(error))
    }

    /// Asks for a probe if `error` suggests that the whole cluster is down.
    pub fn suspect(&self, error: &CallError) {
        if let Some(breaker) = self.breaker()
            && (error.is_unanswered() || error.status == Some(401))
        {
            breaker.request_probe();
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> CallResult<T> {
        decode(&self.send(request).await?)
    }

    /// Streams the complete lines of a watch, until its connection ends in whatever way. The
    /// caller bounds the wait for them.
    pub async fn lines(
        &self,
        request: Request,
    ) -> CallResult<impl Stream<Item = CallResult<Vec<u8>>> + use<>> {
        let target = request.target();
        let latest = Instant::now() + self.deadline() / 2;
        self.pauses.sit_out(&target, latest).await?;
        let request = request.build()?.map(Into::into);
        let max_size = self.max_object_size();
        let mut answer = None;
        let opening = async {
            let response = self.client.send(request).await;
            let response = response.map_err(|error| Code::NotSent.because(root_cause(&error)))?;
            let status = response.status();
            answer = Some(status.as_u16());
            if status.is_success() {
                return Ok(response.into_body());
            }
            Err(self.read_refusal(response, target).await)
        };
        let opened = timeout(self.deadline(), opening).await;
        self.requests.count(Method::GET, answer);
        let timed_out = |_| Code::NotSent.because(timeout_message(self.deadline()));
        let body = opened.map_err(timed_out)??;
        let chunks = body.into_data_stream().map_err(std::io::Error::other);
        let reader = Box::pin(chunks).into_async_read();
        Ok(stream::unfold(
            (reader, self.account.clone()),
            move |(mut reader, account)| async move {
                let mut line = Vec::new();
                let mut charge = account.empty_charge();
                while line.last() != Some(&b'\n') {
                    let mut part = (&mut reader).take(UNCHARGED_BYTES as u64);
                    if part.read_until(b'\n', &mut line).await.ok()? == 0 {
                        return None;
                    }
                    if let Err(error) = charge_reply(line.len(), max_size, &mut charge) {
                        return Some((Err(error), (reader, account)));
                    }
                }
                Some((Ok(line), (reader, account)))
            },
        ))
    }

    /// A refusal counts however its body ends.
    async fn read_refusal(&self, response: Response<Body>, target: Target) -> CallError {
        let (head, body) = response.into_parts();
        let is_write = target.0 != Method::GET;
        let header = head
            .headers
            .get(RETRY_AFTER)
            .and_then(|it| it.to_str().ok());
        if let Some(delay) = retry_after::delay(head.status.as_u16(), header) {
            self.pauses.begin(target, delay);
        }
        let mut bytes = Vec::new();
        _ = self
            .read_body(body, self.max_object_size(), &mut bytes)
            .await;
        refusal_in(head.status, &bytes, is_write)
    }

    /// Holds back requests like this one, for a server that has asked for that inside a watch.
    pub fn pause(&self, request: &Request, delay: Duration) {
        self.pauses.begin(request.target(), delay);
    }

    async fn read_body(
        &self,
        mut body: Body,
        max_size: Size,
        bytes: &mut Vec<u8>,
    ) -> CallResult<()> {
        let mut charge = self.account.empty_charge();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Code::NotSent.because(root_cause(&error)))?;
            if let Some(data) = frame.data_ref() {
                charge_reply(bytes.len() + data.len(), max_size, &mut charge)?;
                bytes.extend_from_slice(data);
            }
        }
        Ok(())
    }

    /// Probes a workload cluster, and updates its circuit breaker. It runs until it is dropped.
    pub async fn probe(self) {
        let Some(breaker) = self.breaker() else {
            return;
        };
        let mut backoff = MIN_RECONNECT_BACKOFF;
        loop {
            // Unlike `/version`, this needs valid credentials.
            let reply = self.exchange(Request::get("/api")).await;
            match reply.and_then(|body| check_is_api_server(&body)) {
                Ok(()) => {
                    breaker.restore();
                    backoff = MIN_RECONNECT_BACKOFF;
                    _ = timeout(PROBE_INTERVAL, breaker.probe_requested()).await;
                }
                Err(error) => {
                    breaker.trip(&error);
                    sleep(backoff).await;
                    backoff = PROBE_INTERVAL.min(backoff * 2);
                }
            }
        }
    }

    /// Sends a request, and again while the API server refuses it with a pause that is short enough.
    /// Waiting comes out of the request's deadline, as callers count on a write being decided by
    /// then, and may take half of it.
    async fn exchange(&self, request: Request) -> CallResult<Bytes> {
        let deadline = request.deadline.unwrap_or(self.deadline());
        let began = Instant::now();
        let latest = began + deadline / 2;
        let target = request.target();
        loop {
            if let Some(throttle) = &self.throttle
                && timeout_at(latest, throttle.acquire()).await.is_err()
            {
                let wait = deadline / 2;
                let message = format!("the host's rate limit held the request up for {wait:.0?}");
                return Err(Code::NotSent.because(message));
            }
            self.pauses.sit_out(&target, latest).await?;
            let time_left = deadline.saturating_sub(began.elapsed());
            let result = self.exchange_once(request.clone(), time_left).await;
            let is_busy = matches!(&result, Err(error) if matches!(error.status, Some(429 | 503)));
            if !is_busy || self.pauses.end(&target).is_none_or(|end| end > latest) {
                return result;
            }
        }
    }

    async fn exchange_once(&self, request: Request, mut deadline: Duration) -> CallResult<Bytes> {
        let is_write = request.method != Method::GET;
        // A write that may have reached the API server has an unknown outcome.
        let failure = |was_sent: bool, message: String| {
            if is_write && was_sent {
                Code::UnknownOutcome.because(message)
            } else {
                Code::NotSent.because(message)
            }
        };
        if is_write {
            // The API server then gives up on it before another host can begin.
            deadline = deadline.min(self.fence.check()?);
        }
        let request = request.with("timeout", format!("{}ms", deadline.as_millis().max(1)));
        let method = request.method.clone();
        let mut answer = None;
        let is_page = request.is_page;
        let target = request.target();
        let mut request = request.build()?.map(Into::into);
        let connection = capture_connection(&mut request);
        let exchange = async {
            let response = self.client.send(request).await;
            let response =
                response.map_err(|error| failure(!never_left(&error), root_cause(&error)))?;
            let status = response.status();
            answer = Some(status.as_u16());
            if !status.is_success() {
                return Err(self.read_refusal(response, target).await);
            }
            let max_size = if is_page {
                MAX_REPLY_SIZE
            } else {
                self.max_object_size()
            };
            let mut bytes = Vec::new();
            match self
                .read_body(response.into_body(), max_size, &mut bytes)
                .await
            {
                Err(error) if is_write => Err(Code::UnknownOutcome.because(error.message)),
                result => result.map(|()| bytes.into()),
            }
        };
        let result = timeout(deadline, exchange).await;
        self.requests.count(method, answer);
        let had_connection = connection.connection_metadata().is_some();
        result.unwrap_or_else(|_| Err(failure(had_connection, timeout_message(deadline))))
    }
}

fn timeout_message(deadline: Duration) -> String {
    format!("the API server did not answer within {deadline:.0?}")
}

fn check_size(bytes: usize, max_size: Size) -> CallResult<()> {
    if bytes > max_size.0 {
        let message = format!("the API server sent more than {max_size} at once");
        return Err(Code::TooLarge.because(message));
    }
    Ok(())
}

/// Raises `charge` for a reply that has grown to `bytes`.
fn charge_reply(bytes: usize, max_size: Size, charge: &mut Charge) -> CallResult<()> {
    check_size(bytes, max_size)?;
    charge.grow(bytes.saturating_sub(UNCHARGED_BYTES + charge.amount()))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::kube::quota::Quota;

    #[test]
    fn a_growing_reply_is_charged_until_its_namespace_has_no_room() {
        let account = Quota::new("--size", 4 * 1000).account(&"a".into());
        let mut charge = account.empty_charge();
        let max_size = MAX_REPLY_SIZE;
        assert!(charge_reply(UNCHARGED_BYTES + 1000, max_size, &mut charge).is_ok());
        assert!(charge_reply(UNCHARGED_BYTES, max_size, &mut account.empty_charge()).is_ok());
        let error = charge_reply(UNCHARGED_BYTES + 1001, max_size, &mut charge).unwrap_err();
        assert!(error.message.contains("--size"), "{error}");
    }

    #[tokio::test]
    async fn a_write_that_times_out_has_an_unknown_outcome_only_once_it_had_a_connection() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        for (scheme, code) in [("https", Code::NotSent), ("http", Code::UnknownOutcome)] {
            let url = format!("{scheme}://{}", silent.local_addr().unwrap());
            let config = kube::Config::new(url.parse().unwrap());
            let api = Api::management(config, Fence::open()).unwrap();
            let write = Request::write(Method::POST, "/".into(), &());
            let result = api.send(write.within(Duration::from_millis(500))).await;
            assert_eq!(result.unwrap_err().code, code, "{scheme}");
        }
    }

    /// Returns a client of a server that answers with these heads, one for each connection.
    async fn answering(heads: &'static [&str]) -> Api {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            for head in heads {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut request = (&mut socket).lines();
                while request.next_line().await.unwrap() != Some(String::new()) {}
                let reply = format!("HTTP/1.1 {head}\r\n\r\n");
                socket.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        Api::management(kube::Config::new(url.parse().unwrap()), Fence::open()).unwrap()
    }

    #[tokio::test]
    async fn a_request_is_sent_again_after_a_short_pause_and_not_without_one() {
        let api = answering(&["429 Busy\r\nRetry-After: 1", "200 OK", "429 Busy"]).await;
        let write = Request::write(Method::POST, "/a".into(), &());
        let began = Instant::now();
        api.send(write.clone()).await.unwrap();
        assert!(began.elapsed() >= Duration::from_secs(1));
        assert_eq!(api.send(write).await.unwrap_err().status, Some(429));
    }

    #[tokio::test]
    async fn a_long_pause_after_a_watch_holds_back_its_list_and_nothing_else() {
        let api = answering(&["429 Busy\r\nRetry-After: 600", "200 OK"]).await;
        let watch = || api.lines(Request::get("/a").with("watch", true));
        assert_eq!(watch().await.err().unwrap().status, Some(429));
        let listed = api.send(Request::get("/a")).await;
        for error in [watch().await.err(), listed.err()] {
            assert!(error.unwrap().message.contains("has asked for a pause"));
        }
        api.send(Request::get("/b")).await.unwrap();
    }
}
