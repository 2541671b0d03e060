//! The TLS options of a request.

use capwasm_sdk::http::{Request, Response};

use super::*;

#[test]
fn tls_options_reach_the_server_unless_they_contradict_each_other() {
    let mut host = host_with(json!({}));
    host.grant(Permissions::new().http("*"));
    host.serve(|request| {
        let certificate = request.client_certificate.clone().unwrap();
        Ok(Response::new(200, certificate.chain + &certificate.key))
    });
    run(&mut host, |_| {
        let pinned = |url: &str| Request::new("GET", url).pin_certificate("ab".repeat(32));
        let request = pinned("https://lab.test").client_certificate("chain ", "key");
        assert_eq!(request.send()?.text(), "chain key");
        for refused in [
            pinned("http://lab.test"),
            request.clone().trust_ca("ca"),
            request.clone().trust_only_ca("ca"),
            request.skip_tls_verification(true),
        ] {
            assert_eq!(refused.send().unwrap_err().reason(), "InvalidCall");
        }
        Ok(())
    });
}

#[test]
fn a_server_name_needs_a_grant_for_the_port_of_the_url() {
    let mut host = host_with(json!({}));
    for origin in ["https://lab.test:*", "https://inner.test", "https://[::1]"] {
        host.grant(Permissions::new().http(origin));
    }
    host.serve(|_| Ok(Response::new(200, "")));
    run(&mut host, |_| {
        let send = |url: &str, name: &str| Request::new("GET", url).server_name(name).send();
        send("https://lab.test", "Inner.test")?;
        send("https://lab.test", "::1")?;
        for refused in [
            send("https://lab.test", "other.test"),
            send("https://lab.test:8443", "inner.test"),
        ] {
            assert_eq!(refused.unwrap_err().reason(), "NotGranted");
        }
        Ok(())
    });
}
