use std::cell::RefCell;
use std::rc::Rc;

use capwasm_sdk::testing::{FakeHost, Fault, Outcome};
use serde_json::json;

use super::*;

const KIND: &str = "ExampleMachine";
const WEB: &str = "default/web";
const MARK: &str = "default/web/5eed";
const BOOTING: &str = r#"[{"id": "vm-7", "label": "default/web/5eed"}]"#;

/// Returns a fake host with one machine, whose service gives these responses in order, and a list
/// that collects the method of each request.
fn host(answers: Vec<Result<&'static str, Fault>>) -> (FakeHost, Rc<RefCell<Vec<String>>>) {
    let mut host = FakeHost::new(plugin, json!({})).unwrap();
    host.grant(Permissions::new().http("https://vms.test"));
    host.management().insert_yaml(
        "
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: ExampleMachine
metadata:
  namespace: default
  name: web
  annotations: {capwasm.cluster.x-k8s.io/mark: default/web/5eed}
  ownerReferences: [{kind: Machine, name: web}]
spec: {image: debian-13, credentials: {name: service}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {namespace: default, name: web}
spec: {bootstrap: {dataSecretName: web}}
---
apiVersion: v1
kind: Secret
metadata: {namespace: default, name: web}
data: {value: am9pbg==}
---
apiVersion: v1
kind: Secret
metadata: {namespace: default, name: service}
data: {url: aHR0cHM6Ly92bXMudGVzdA==, token: dDBr}
",
    );
    let methods = Rc::new(RefCell::new(Vec::new()));
    let seen = methods.clone();
    let mut answers = answers.into_iter();
    host.serve(move |request| {
        seen.borrow_mut().push(request.method.clone());
        let body = answers.next().expect("no further request")?;
        let label = format!("label={}", http::escape(MARK));
        assert_eq!(request.url.contains(&label), request.method == "POST");
        let mut reply = http::Response::new(200, body);
        reply.headers = vec![("x-installation".into(), "north".into())];
        Ok(reply)
    });
    (host, methods)
}

#[test]
fn a_machine_is_provisioned_once_its_vm_has_an_address() {
    let running = r#"[{"id": "vm-7", "label": "default/web/5eed", "ip": "10.0.0.7"}]"#;
    let (mut host, _) = host(vec![Ok("[]"), Ok(r#"{"id": "vm-7"}"#), Ok(running)]);
    assert_eq!(host.reconcile(KIND, WEB).reason(), Some("Booting"));
    assert_eq!(host.reconcile(KIND, WEB).outcome, Outcome::Done);

    let machine = host.management().get(KIND, WEB);
    assert_eq!(machine["spec"]["providerID"], "example://vm-7");
    assert_eq!(machine["status"]["addresses"][0]["address"], "10.0.0.7");
}

#[test]
fn a_lost_reply_makes_no_second_vm() {
    let (mut host, methods) = host(vec![Ok("[]"), Err(Fault::ReplyLost), Ok(BOOTING)]);
    assert_eq!(host.reconcile(KIND, WEB).reason(), Some("UnknownOutcome"));
    assert_eq!(host.reconcile(KIND, WEB).reason(), Some("Booting"));
    assert_eq!(*methods.borrow(), ["GET", "POST", "GET"]);
}

#[test]
fn a_machine_is_removed_once_its_vm_is_gone() {
    let (mut host, _) = host(vec![Ok(BOOTING), Ok(BOOTING), Ok(""), Ok("[]")]);
    host.reconcile(KIND, WEB);
    host.management().delete(KIND, WEB);
    assert_eq!(host.reconcile(KIND, WEB).reason(), Some("Destroying"));
    assert_eq!(host.reconcile(KIND, WEB).outcome, Outcome::Done);
    assert!(host.management().keys(KIND).is_empty());
}

#[test]
fn a_vm_without_the_mark_is_left_alone() {
    let unmarked = r#"[{"id": "vm-3"}]"#;
    let (mut host, methods) = host(vec![Ok(unmarked), Ok(unmarked)]);
    assert_eq!(host.reconcile(KIND, WEB).reason(), Some("NotOwner"));
    host.management().delete(KIND, WEB);
    assert_eq!(host.reconcile(KIND, WEB).outcome, Outcome::Done);
    assert_eq!(*methods.borrow(), ["GET", "GET"]);
}
