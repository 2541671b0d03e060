//! Runs Go's `http.Transport` and aws-sdk-go-v2 in a plugin, against servers on loopback.

use base64::prelude::*;

use super::drill::{DRILL, DrillBed};
use super::support::*;
use crate::host::web::Web;

const IDENTITY: &str = "<GetCallerIdentityResponse><GetCallerIdentityResult>\
    <Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>";

/// These checks share one installation, which costs more than all of them together.
#[tokio::test]
async fn libraries_work_with_transports_of_their_own() {
    let (public, public_ca) = Web::start_tls().await;
    let (private, private_ca) = Web::start_tls().await;
    let folder = process::scratch("roots");
    let system_roots = folder.path().join("roots.pem");
    std::fs::write(&system_roots, public_ca).unwrap();

    let plugin = Plugin::built("libraries-go").named("drill");
    let plugin = plugin.allow_http("https://127.0.0.1:*");
    plugin.pack().await.unwrap();
    let bed = lease().await;
    let digest = bed.install(&plugin).await;
    let host = bed
        .host()
        .env("SSL_CERT_FILE", system_roots.to_str().unwrap());
    let host = host.start().await;
    bed.wait_running("drill", &digest).await;
    let secret = json!({"stringData": {"ca": private_ca}});
    bed.api.create(kinds::SECRET, "tls", secret).await;
    let drills = DrillBed { host, bed };

    a_tls_config_is_honoured_or_refused(&drills, &public, &private).await;
    the_aws_client_signs_its_request_and_reads_the_answer(&drills, &public).await;
}

async fn a_tls_config_is_honoured_or_refused(drills: &DrillBed, public: &Web, private: &Web) {
    let cases = [
        ("new", private, "Ready", ""),
        ("new", public, "Unreachable", "invalid peer certificate"),
        ("clone", private, "Ready", ""),
        ("clone", public, "Unreachable", "invalid peer certificate"),
        ("system", private, "Ready", ""),
        ("system", public, "Ready", ""),
        ("insecure", private, "NotGranted", "insecureTls"),
        ("direct", private, "InvalidCall", "http.RoundTripper"),
    ];
    for (index, (action, web, reason, words)) in cases.into_iter().enumerate() {
        let name = format!("{action}-{index}");
        let path = format!("/{name}");
        let url = web.url(&path);
        let drill = drills.run_until(&name, action, &url, reason).await;
        assert_mentions(drill.message("Ready"), &[words]);
        assert_eq!(web.visits(&path).is_empty(), reason != "Ready", "{name}");
        drills.bed.api.delete(DRILL, &name).await;
    }
}

async fn the_aws_client_signs_its_request_and_reads_the_answer(drills: &DrillBed, web: &Web) {
    let url = web.url(&format!("/say/{}", BASE64_URL_SAFE_NO_PAD.encode(IDENTITY)));
    assert_eq!(drills.results("sts", &url).await, json!(["123456789012"]));
    let visit = web.visits("/say").remove(0);
    assert_eq!(visit.body, b"Action=GetCallerIdentity&Version=2011-06-15");
    let expected = [
        "authorization: aws4-hmac-sha256 credential=drill/",
        "/eu-west-1/sts/aws4_request",
        "content-length: 43",
    ];
    assert_mentions(&visit.headers.join("\n"), &expected);
}
