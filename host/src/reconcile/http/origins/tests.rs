//! Tests the breaker and the client against real sockets.

use std::net::Ipv4Addr;

use futures::future::{join_all, pending};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use super::*;
use crate::kube::TriggerFlag;
use crate::reconcile::http::tls::tests as tls;
use crate::sandbox::{HttpRequest, Origin};

const SHORT_TIMEOUT: Duration = Duration::from_millis(50);
const REPLY: &[u8] = b"HTTP/1.1 401 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
const BUSY: &[u8] =
    b"HTTP/1.1 429 No\r\nRetry-After: 600\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
const LONG_TIMEOUT: Duration = Duration::from_secs(30);

fn trigger_flag(unanswered: &mut Unanswered) -> TriggerFlag {
    let trigger_flag = TriggerFlag::default();
    unanswered.fire_when_available(&trigger_flag.trigger());
    trigger_flag
}

async fn eventually(mut is_true: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !is_true().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(LONG_TIMEOUT, waiting).await.unwrap();
}

/// Returns a socket and its URL. It refuses connections until it listens, and is then silent.
fn socket() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Answers all but the path `/slow`, and returns the targets of the requests so far.
fn serve(listener: TcpListener) -> Arc<Mutex<Vec<String>>> {
    let targets = Arc::<Mutex<Vec<String>>>::default();
    let seen = Arc::clone(&targets);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let seen = Arc::clone(&seen);
            tokio::spawn(async move {
                let mut stream = BufReader::new(stream);
                let mut line = String::new();
                _ = stream.read_line(&mut line).await;
                let target = line.split(' ').nth(1).unwrap_or_default();
                seen.lock().push(target.into());
                if target != "/slow" {
                    _ = stream
                        .write_all(if target == "/busy" { BUSY } else { REPLY })
                        .await;
                }
                pending::<()>().await;
            });
        }
    });
    targets
}

async fn get(origins: &Origins, url: &str, timeout: Duration) -> (Result<u16, Code>, Unanswered) {
    let request = Prepared::new(HttpRequest {
        method: "GET".into(),
        url: url.into(),
        timeout: Some(timeout),
        ..HttpRequest::default()
    });
    let addresses = vec![Ipv4Addr::LOCALHOST.into()];
    let mut unanswered = Unanswered::default();
    let result = origins.send(request.unwrap(), addresses, Size(1024), &mut unanswered);
    let result = result.await.map(|it| it.status).map_err(|it| it.code);
    (result, unanswered)
}

#[tokio::test]
async fn a_silent_origin_fails_fast_for_all_and_queues_them_when_it_is_back() {
    let origins = Origins {
        probe_delay: SHORT_TIMEOUT,
        probe_timeout: Duration::from_millis(300),
        ..Origins::new(Fence::open())
    };
    let (socket, base) = socket();
    let listener = socket.listen(128).unwrap();
    let url = |path: &str| format!("{base}{path}");

    // The first request is still waiting when the breaker opens.
    let first_url = url("/first");
    let mut first = pin!(get(&origins, &first_url, LONG_TIMEOUT));
    let server = Server {
        origin: Origin::of(&first_url.parse().unwrap()).unwrap(),
        addresses: vec![Ipv4Addr::LOCALHOST.into()],
    };
    let is_open = || {
        let breaker = origins.breakers.get(&server);
        breaker.is_some_and(|it| it.attempt().is_none())
    };
    eventually(async || futures::poll!(&mut first).is_pending() && is_open()).await;

    let (result, mut unanswered) =
        tenant::scope("b".into(), get(&origins, &url("/unsent"), LONG_TIMEOUT)).await;
    assert_eq!(result, Err(Code::NotSent));
    let trigger_flag = trigger_flag(&mut unanswered);
    assert!(!trigger_flag.is_set());

    let targets = serve(listener);
    eventually(async || trigger_flag.is_set()).await;
    assert_eq!(first.await.0, Ok(401));
    assert_eq!(get(&origins, &url("/later"), LONG_TIMEOUT).await.0, Ok(401));
    assert!(!targets.lock().contains(&"/unsent".into()));
}

#[tokio::test]
async fn requests_that_time_out_on_a_healthy_origin_fail_no_other_and_queue_nobody() {
    let origins = Origins::new(Fence::open());
    let (socket, base) = socket();
    let targets = serve(socket.listen(128).unwrap());
    let url = |path: &str| format!("{base}{path}");
    let slow = url("/slow");
    let mut subjects = Vec::new();
    // The second probe shows that the first has been taken in.
    for probes in 1..=2 {
        let requests = (0..10).map(|_| get(&origins, &slow, Duration::from_millis(500)));
        for (result, mut unanswered) in join_all(requests).await {
            assert_eq!(result, Err(Code::UnknownOutcome));
            subjects.push((trigger_flag(&mut unanswered), unanswered));
        }
        eventually(async || targets.lock().iter().filter(|it| *it == "*").count() >= probes).await;
    }
    assert_eq!(get(&origins, &url("/"), LONG_TIMEOUT).await.0, Ok(401));
    assert!(subjects.iter().all(|(flag, _)| !flag.is_set()));
}

#[tokio::test]
async fn an_origin_that_refused_connections_queues_its_waiters_once_it_listens() {
    let origins = Origins::new(Fence::open());
    let (socket, base) = socket();
    let (result, mut unanswered) = get(&origins, &base, LONG_TIMEOUT).await;
    assert_eq!(result, Err(Code::NotSent));
    let trigger_flag = trigger_flag(&mut unanswered);
    eventually(async || !unanswered.origins[0].0.breaker.is_answering()).await;
    serve(socket.listen(128).unwrap());
    eventually(async || trigger_flag.is_set()).await;
}

#[tokio::test]
async fn a_server_that_demands_a_client_certificate_of_the_probe_counts_as_answering() {
    let url = tls::Server::start(&[tls::P384_SEC1]).await.url;
    let server = Server {
        origin: Origin::of(&url.parse().unwrap()).unwrap(),
        addresses: vec![Ipv4Addr::LOCALHOST.into()],
    };
    let breaker = Breaker::new(server, LONG_TIMEOUT);
    breaker.probe_once().await;
    assert!(breaker.is_answering());
}

#[tokio::test]
async fn a_timeout_is_an_unknown_outcome_only_once_the_request_had_a_connection() {
    let origins = Origins::new(Fence::open());
    let (socket, base) = socket();
    let _listener = socket.listen(128).unwrap();
    for (scheme, code) in [("https", Code::NotSent), ("http", Code::UnknownOutcome)] {
        let url = base.replace("http", scheme);
        let (result, _) = get(&origins, &url, Duration::from_millis(500)).await;
        assert_eq!(result, Err(code), "{scheme}");
    }
}

#[tokio::test]
async fn a_namespace_waits_for_few_origins_and_none_is_remembered_without_a_waiter() {
    let origins = Origins::new(Fence::open());
    let sockets = Vec::from_iter((0..=MAX_AWAITED_PER_NAMESPACE).map(|_| socket()));
    let fail = async |namespace: &str, url: &str| {
        let request = get(&origins, url, LONG_TIMEOUT);
        tenant::scope(namespace.into(), request).await.1
    };
    let mut subjects = Vec::new();
    for (_, url) in &sockets[1..] {
        subjects.push(fail("a", url).await);
    }
    assert!(!subjects.iter().any(|it| it.origins.is_empty()));
    assert!(fail("a", &sockets[0].1).await.origins.is_empty());
    assert!(!fail("a", &sockets[1].1).await.origins.is_empty());
    assert!(!fail("b", &sockets[0].1).await.origins.is_empty());

    let breaker = Arc::downgrade(&subjects[0].origins[0].0.breaker);
    drop(subjects);
    assert_eq!(breaker.strong_count(), 0);
    assert!(!fail("a", &sockets[0].1).await.origins.is_empty());
}

#[tokio::test]
async fn a_namespace_sends_nothing_to_an_origin_that_has_asked_it_for_a_pause() {
    let origins = Origins::new(Fence::open());
    let (socket, url) = socket();
    let targets = serve(socket.listen(8).unwrap());
    let get = async |namespace: &str, path| {
        let url = format!("{url}{path}");
        tenant::scope(namespace.into(), get(&origins, &url, LONG_TIMEOUT))
            .await
            .0
    };
    assert_eq!(get("eager", "/busy").await, Ok(429));
    assert_eq!(get("eager", "/held").await, Err(Code::NotSent));
    assert_eq!(get("b", "/other").await, Ok(401));
    assert_eq!(*targets.lock(), ["/busy", "/other"]);
}
