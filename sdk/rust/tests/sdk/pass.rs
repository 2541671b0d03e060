//! Tests outcomes, phases, conditions, events and the memo.

use capwasm_sdk::capi::FailureDomain;
use capwasm_sdk::kube::{Condition, Severity};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::testing::Fault;
use capwasm_sdk::{
    Cluster, ClusterProvider, Code, DeletingCluster, Error, Gone, Infrastructure, pass, secs,
};
use schemars::JsonSchema;

use super::*;

fn failure(reason: &str, message: &str, retry: bool) -> Outcome {
    Outcome::Failure {
        reason: reason.into(),
        message: message.into(),
        retry,
    }
}

#[test]
fn an_error_becomes_a_failure_with_its_reason() {
    let mut host = host_with(json!({}));
    let pass = try_run(&mut host, |_| {
        Err(Error::no_retry("TooBig", "shrink it").context("size"))
    });
    assert_eq!(pass.outcome, failure("TooBig", "size: shrink it", false));

    let pass = try_run(&mut host, |_| Ok("x".parse::<u8>().map(drop)?));
    assert_eq!(
        pass.outcome,
        failure("ReconcileFailed", "invalid digit found in string", true)
    );
}

#[test]
fn a_failed_call_keeps_what_the_host_said() {
    let mut host = host_with(json!({}));
    host.management()
        .fail_next(Verb::Get, "Widget", Fault::Refused(429, "TooManyRequests"));
    let pass = try_run(&mut host, |_| {
        let error = widgets().get("other").unwrap_err();
        assert_eq!(
            (error.code(), error.status(), error.api_reason()),
            (Some(Code::Api), Some(429), Some("TooManyRequests"))
        );
        Err(error)
    });
    assert_eq!(pass.reason(), Some("TooManyRequests"));
}

#[test]
fn a_failed_save_does_not_hide_the_failure_before_it() {
    let mut host = host_with(json!({}));
    host.management()
        .fail_next(Verb::Patch, "Widget", Fault::Unreachable);
    let pass = try_run(&mut host, |subject| {
        subject.spec.size = 1;
        Err(Error::no_retry("Broken", "first"))
    });
    assert_eq!(
        pass.outcome,
        failure(
            "Broken",
            "first; then cannot save the subject: connection refused",
            true
        )
    );
}

#[test]
fn a_paused_subject_gets_the_paused_method() {
    let mut host = host_with(json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}));
    assert_eq!(host.reconcile("Widget", SUBJECT).reason(), Some("Paused"));
}

#[test]
fn conditions_are_merged_by_type() {
    let condition = |type_| json!({"type": type_, "status": "True"});
    let mut host = host_with(
        json!({"status": {"conditions": [condition("A"), condition("B"), condition("C")]}}),
    );
    run(&mut host, |_| {
        pass::remove_condition("C");
        pass::set_condition(
            Condition::new("A", false)
                .because("Worn", "replace it")
                .severity(Severity::Info),
        )
    });
    let worn = json!({"type": "A", "status": "False", "reason": "Worn", "message": "replace it", "severity": "Info"});
    assert_eq!(
        host.management().get("Widget", SUBJECT)["status"]["conditions"],
        json!([worn, condition("B")])
    );
}

#[test]
fn a_memo_entry_lasts_across_passes_until_it_expires() {
    let mut host = host_with(json!({}));
    for (elapsed, is_new) in [(0, true), (59, false), (1, true)] {
        host.advance(secs(elapsed));
        run(&mut host, move |_| {
            assert_eq!(runtime::memo_add("key", b"value", secs(60)), is_new);
            assert_eq!(runtime::memo_get("key").unwrap(), b"value");
            Ok(())
        });
    }
}

#[test]
fn a_pass_reads_its_settings_and_reports_events_and_timers() {
    let report = run(&mut host_with(json!({})), |_| {
        let settings: Value = pass::settings()?;
        runtime::event(EventType::Normal, "Placed", &settings["region"].to_string());
        [30, 10, 20]
            .map(secs)
            .into_iter()
            .for_each(pass::requeue_after);
        Ok(())
    });
    assert_eq!(
        (&*report.events[0].key, &*report.events[0].message),
        (SUBJECT, r#""north""#)
    );
    assert_eq!(report.requeue_after, Some(secs(10)));
}

#[derive(Deserialize, JsonSchema)]
struct AcmeCluster {
    zone: String,
}

impl ClusterProvider for AcmeCluster {
    fn provision(&self, cluster: &Cluster) -> Result<Progress<Infrastructure>> {
        let zone = FailureDomain::new(&self.zone);
        Ok(Done(
            Infrastructure::new()
                .endpoint(format!("{}.acme.test", cluster.name()), 6443)
                .failure_domain(zone),
        ))
    }

    fn delete(&self, cluster: &DeletingCluster) -> Result<Progress<Gone>> {
        assert_eq!(cluster.endpoint().unwrap().host, "main.acme.test");
        Ok(Done(Gone))
    }
}

#[test]
fn a_cluster_provider_publishes_its_results_once_its_spec_is_valid() {
    let mut host = FakeHost::new(
        |()| Ok(Plugin::new("acme", "1").cluster::<AcmeCluster>()),
        json!({}),
    )
    .unwrap();
    host.management().insert_yaml("{apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: AcmeCluster, metadata: {namespace: a, name: main}}");
    let pass = host.reconcile("AcmeCluster", "a/main");
    assert_eq!(
        pass.outcome,
        failure(
            "InvalidSpec",
            "cannot decode spec: missing field `zone`",
            false
        )
    );

    host.management()
        .patch("AcmeCluster", "a/main", json!({"spec": {"zone": "z1"}}));
    host.reconcile("AcmeCluster", "a/main");
    let cluster = host.management().get("AcmeCluster", "a/main");
    assert_eq!(
        cluster["spec"]["controlPlaneEndpoint"],
        json!({"host": "main.acme.test", "port": 6443})
    );
    assert_eq!(cluster["status"]["failureDomains"][0]["name"], "z1");
    assert_eq!(cluster["status"]["ready"], true);

    host.management().delete("AcmeCluster", "a/main");
    host.reconcile("AcmeCluster", "a/main");
    assert!(host.management().keys("AcmeCluster").is_empty());
}

#[test]
fn a_lease_is_not_taken_twice_and_ends_when_dropped() {
    run(&mut host_with(json!({})), |_| {
        let held = runtime::Lease::take("step");
        assert!(held.is_some() && runtime::Lease::take("step").is_none());
        drop(held);
        assert!(runtime::Lease::take("step").is_some());
        Ok(())
    });
}
