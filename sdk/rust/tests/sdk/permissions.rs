//! Tests that the fake host enforces a plugin's permissions.

use capwasm_sdk::http::{Request, Response};
use capwasm_sdk::kube::{Metadata, Secret};
use capwasm_sdk::{Code, Reader, capi, pass};

use super::*;

#[track_caller]
fn is_granted<T>(result: Result<T>) -> bool {
    result
        .map_err(|error| assert_eq!(error.code(), Some(Code::NotGranted), "{error}"))
        .is_ok()
}

#[test]
fn a_rule_allows_only_what_it_names() {
    let mut host = host_with(json!({}));
    let nodes = Rule::new("", &["nodes"], &[Verb::Get]).names(&["n1"]);
    host.grant(
        Permissions::new()
            .management(Rule::of::<Secret>(&[Verb::Get]))
            .workload(nodes),
    );
    run(&mut host, |_| {
        let secrets = Api::<Secret>::new();
        assert!(is_granted(secrets.get("s")));
        assert!(!is_granted(secrets.list()));
        assert!(!is_granted(secrets.delete(&Metadata::named("s"))));
        assert!(!is_granted(secrets.namespace("far").get("s")));

        let nodes = Api::untyped(Kind::in_group("", "Node"));
        assert!(!is_granted(nodes.get("n1")));
        assert!(is_granted(nodes.clone().workload().get("n1")));
        assert!(!is_granted(nodes.workload().get("n2")));
        assert!(!is_granted(capi::bootstrap_data()));
        Ok(())
    });
}

#[test]
fn a_request_needs_its_origin() {
    let mut host = host_with(json!({}));
    host.serve(|_| Ok(Response::new(200, "")));
    host.grant(
        Permissions::new()
            .http("https://*.acme.test")
            .http("https://lab.test:*")
            .insecure_tls("https://lab.test:8006"),
    );
    run(&mut host, |_| {
        for (url, insecure, granted) in [
            ("https://api.acme.test/vms", false, true),
            ("https://api.acme.test:443", false, true),
            ("https://api.acme.test:8443", false, false),
            ("http://api.acme.test", false, false),
            ("https://notacme.test", false, false),
            ("https://api.acme.test", true, false),
            ("https://lab.test:8006", true, true),
        ] {
            let request = Request::new("GET", url).skip_tls_verification(insecure);
            assert_eq!(is_granted(request.send()), granted, "{url}");
        }
        Ok(())
    });
}

#[test]
fn a_reader_needs_its_name_granted_and_gets_only_what_the_plugin_may_get() {
    let mut host = host_with(json!({}));
    let set = |reader: Reader| is_granted(pass::set_reader(Some(reader)));
    let agent = || Reader::new("agent:1").subject();
    run(&mut host, move |_| {
        assert!(!set(agent()));
        Ok(())
    });

    let own = Rule::of::<Secret>(&[Verb::Get]).names(&["own"]);
    host.grant(Permissions::new().readers("agent:*").management(own));
    run(&mut host, move |_| {
        assert!(set(agent().secret("own")));
        assert!(!set(agent().secret("own").secret("other")));
        Ok(())
    });
    assert_eq!(host.reader("Widget", SUBJECT), Some(&agent().secret("own")));
    run(&mut host, move |_| {
        assert!(!set(Reader::new("stranger").subject()));
        Ok(())
    });
    assert_eq!(host.reader("Widget", SUBJECT), None);
}
