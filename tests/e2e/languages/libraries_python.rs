//! Runs urllib, requests, httpx and boto3 in a Python plugin, against servers on loopback.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::*;

use super::drill::{DRILL, DrillBed};
use super::support::*;
use crate::host::web::Web;

const LIBRARIES: [&str; 4] = ["urllib", "requests", "httpx", "boto3"];
const INSTANCES: &str = "<DescribeInstancesResponse><reservationSet><item><instancesSet><item>\
    <instanceId>i-7</instanceId><launchTime>2026-03-01T00:00:00Z</launchTime>\
    </item></instancesSet></item></reservationSet></DescribeInstancesResponse>";

struct Servers {
    plain: Web,
    /// The host's system roots cover this one.
    public: Web,
    /// The key `ca` of the Secret `tls` covers this one.
    private: Web,
    /// This one demands the Secret's client certificate.
    mutual: Web,
}

/// These checks share one installation, which costs more than all of them together.
#[tokio::test]
async fn urllib_requests_httpx_and_boto3_work_unchanged() {
    let client = rcgen::generate_simple_self_signed([]).unwrap();
    let (public, public_ca) = Web::start_tls().await;
    let (private, private_ca) = Web::start_tls().await;
    let servers = Servers {
        plain: Web::start().await,
        public,
        private,
        mutual: Web::start_mutual_tls(&client.cert).await.0,
    };
    let folder = process::scratch("roots");
    let system_roots = folder.path().join("roots.pem");
    std::fs::write(&system_roots, public_ca).unwrap();

    let plugin = Plugin::built("libraries-python")
        .named("drill")
        .allow_http("http://127.0.0.1:*")
        .allow_http("https://127.0.0.1:*");
    plugin.pack().await.unwrap();
    let bed = lease().await;
    let digest = bed.install(&plugin).await;
    let host = bed.host();
    let host = host.env("SSL_CERT_FILE", system_roots.to_str().unwrap());
    let host = host.start().await;
    bed.wait_running("drill", &digest).await;
    let key = client.signing_key.serialize_pem();
    let data = json!({"ca": private_ca, "chain": client.cert.pem(), "key": key});
    let secret = json!({"stringData": data});
    bed.api.create(kinds::SECRET, "tls", secret).await;
    let drills = DrillBed { host, bed };

    bodies_redirects_and_gzip_work(&drills, &servers.plain).await;
    tls_options_are_honoured(&drills, &servers).await;
    failures_are_each_librarys_own(&drills, &servers.plain).await;
    uncaught_failures_are_no_traps(&drills, &servers.plain).await;
    boto3_has_the_services_that_the_plugin_names(&drills, &servers.plain).await;

    let url = json!({"url": servers.plain.origin()});
    let refusals = call(&drills, "sockets", url).await;
    assert_eq!(refusals.len(), 3);
    for refusal in refusals {
        assert_mentions(&refusal, &["OSError: a plugin has no sockets", "requests"]);
    }
}

async fn bodies_redirects_and_gzip_work(drills: &DrillBed, web: &Web) {
    let text = "naïve \"🦀\"";
    for library in ["urllib", "requests", "httpx"] {
        let echo = json!({"url": web.url("/echo?a=%20b"), "body": text});
        assert_eq!(call(drills, library, echo).await, ["201", text]);
        let before = web.visits("/elsewhere").len();
        let redirect = json!({"url": web.url("/redirect")});
        assert_eq!(call(drills, library, redirect).await, ["200", ""]);
        assert!(web.visits("/elsewhere").len() > before, "{library}");
    }
    let echoes = web.visits("/echo");
    assert!(echoes.iter().all(|visit| visit.path == "/echo?a=%20b"));
    for library in ["requests", "httpx"] {
        let packed = json!({"url": web.url("/packed/gzip"), "body": text});
        assert_eq!(call(drills, library, packed).await, ["200", text]);
    }

    let put = json!({"url": web.url("/s3"), "body": text});
    assert_eq!(call(drills, "boto3", put).await, ["200", ""]);
    let visit = web.visits("/s3").remove(0);
    assert_eq!((&*visit.method, &*visit.path), ("PUT", "/s3/crates/one"));
    assert_eq!(visit.body, text.as_bytes());
    let signature = ["aws4-hmac-sha256 credential=drill/", "/eu-west-1/s3/"];
    assert_mentions(&visit.headers.join("\n"), &signature);
    let get = json!({"url": web.url(&saying(text))});
    assert_eq!(call(drills, "boto3", get).await, ["200", text]);
}

async fn tls_options_are_honoured(drills: &DrillBed, servers: &Servers) {
    let [public, private, mutual] =
        [&servers.public, &servers.private, &servers.mutual].map(Web::origin);
    let exceptions = ["URLError", "SSLError", "ConnectError", "SSLError"];
    for (library, exception) in LIBRARIES.into_iter().zip(exceptions) {
        for trusted in [
            json!({"url": public}),
            json!({"url": private, "ca": "ca"}),
            json!({"url": mutual, "verify": false, "identify": true}),
        ] {
            assert_eq!(call(drills, library, trusted).await, ["200", ""]);
        }
        for untrusted in [json!({"url": private}), json!({"url": public, "ca": "ca"})] {
            let results = call(drills, library, untrusted).await;
            assert_eq!(results[0], exception);
            assert_mentions(&results[1], &["invalid peer certificate"]);
        }
    }
}

async fn failures_are_each_librarys_own(drills: &DrillBed, web: &Web) {
    // A socket that does not listen keeps its port, and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed_url = format!("http://{}", closed.local_addr().unwrap());
    for (request, exceptions) in [
        (
            json!({"url": closed_url}),
            "URLError ConnectionError ConnectError EndpointConnectionError",
        ),
        (
            json!({"url": web.url("/hold"), "timeout": 1}),
            "TimeoutError ReadTimeout ReadTimeout ReadTimeoutError",
        ),
        (
            json!({"url": web.url("/drop")}),
            "ConnectionResetError ConnectionError ReadError ConnectionClosedError",
        ),
    ] {
        let calls = LIBRARIES.map(|library| call(drills, library, request.clone()));
        let results = futures::future::join_all(calls).await;
        let names = Vec::from_iter(results.iter().map(|results| &*results[0]));
        assert_eq!(names.join(" "), exceptions, "{results:?}");
    }
}

async fn uncaught_failures_are_no_traps(drills: &DrillBed, web: &Web) {
    let by_name = web.origin().replace("127.0.0.1", "localhost");
    let ungranted = json!({"url": by_name, "catch": false});
    let busy = json!({"url": web.url("/busy"), "catch": false});
    let cases = LIBRARIES.map(|library| (library, &ungranted, "NotGranted", "grants.http"));
    let status = ("requests", &busy, "HTTPError", "503 no free disk");
    for (library, request, reason, words) in cases.into_iter().chain([status]) {
        let drill = run(drills, library, request, reason).await;
        assert_mentions(drill.message("Ready"), &[words]);
    }
}

async fn boto3_has_the_services_that_the_plugin_names(drills: &DrillBed, web: &Web) {
    let request = json!({"url": web.url(&saying(INSTANCES))});
    assert_eq!(call(drills, "ec2", request.clone()).await, ["i-7 2026"]);
    let results = call(drills, "unnamed", request).await;
    assert_eq!(results[0], "UnknownServiceError");
    assert_mentions(&results[1], &["'sqs'", "strings in its own code"]);
}

fn saying(text: &str) -> String {
    format!("/say/{}", BASE64_URL_SAFE_NO_PAD.encode(text))
}

/// Has a library make a request, and returns its results or the exception that it has raised.
async fn call(drills: &DrillBed, library: &str, request: Value) -> Vec<String> {
    let drill = run(drills, library, &request, "Ready").await;
    serde_json::from_value(drill["status"]["results"].clone()).unwrap()
}

/// Deletes the Drill afterwards, so that it sends no further request.
async fn run(drills: &DrillBed, library: &str, request: &Value, reason: &str) -> Object {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("{library}-{}", COUNT.fetch_add(1, Ordering::Relaxed));
    let text = request.to_string();
    let drill = drills.run_until(&name, library, &text, reason).await;
    drills.bed.api.delete(DRILL, &name).await;
    drill
}
