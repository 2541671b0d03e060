//! Tests queries, and which changes trigger another pass.

use capwasm_sdk::capi;
use capwasm_sdk::kube::{LabelSelector, Object, Operator};

use super::*;

fn pool() -> FakeHost {
    let mut host = host_with(json!({}));
    for (namespace, name, rack, size) in [
        ("default", "a", "1", 1),
        ("default", "b", "2", 2),
        ("far", "c", "2", 1),
    ] {
        let content =
            json!({"metadata": {"labels": {"example.com/rack": rack}}, "spec": {"size": size}});
        host.management().insert(widget(namespace, name, content));
    }
    host
}

fn names(widgets: Vec<Object<Widget>>) -> Vec<String> {
    widgets
        .into_iter()
        .map(|widget| widget.metadata.name)
        .collect()
}

fn selector(key: &str, operator: &str, values: &[&str]) -> LabelSelector {
    let selector =
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    serde_json::from_value(selector).unwrap()
}

#[test]
fn filters_narrow_a_list() {
    run(&mut pool(), |_| {
        let rack =
            |operator, values| widgets().selector(&selector("example.com/rack", operator, values));
        let cases: [(_, &[&str]); 9] = [
            (
                widgets().selector(&LabelSelector::default())?,
                &["a", "b", "other", "subject"],
            ),
            (widgets().namespace("far"), &["c"]),
            (
                widgets().all_namespaces().label("example.com/rack", "2"),
                &["b", "c"],
            ),
            (rack("NotIn", &["1"])?, &["b", "other", "subject"]),
            (rack("Exists", &[])?, &["a", "b"]),
            (rack("DoesNotExist", &[])?, &["other", "subject"]),
            (widgets().field("spec.size", 2), &["b"]),
            (
                widgets().field(r"metadata.labels.example\.com/rack", "1"),
                &["a"],
            ),
            (
                widgets().where_field("spec.size", Operator::Exists, &[]),
                &["a", "b"],
            ),
        ];
        for (api, expected) in cases {
            assert_eq!(names(api.list()?), expected);
        }
        Ok(())
    });
}

#[test]
fn a_filter_looks_into_an_array_at_the_end_of_its_path() {
    let mut host = pool();
    let content = json!({"spec": {"sizes": [7, 8]}});
    host.management().insert(widget("far", "many", content));
    run(&mut host, |_| {
        let found = widgets().all_namespaces().field("spec.sizes", 8);
        assert_eq!(names(found.list()?), ["many"]);
        Ok(())
    });
}

#[test]
fn a_selector_that_kubernetes_would_refuse_is_an_error() {
    for (selector, words) in [
        (selector("rack", "Near", &["1"]), "use In, NotIn"),
        (selector("rack", "In", &[]), "needs values"),
        (selector("rack", "Exists", &["1"]), "takes no values"),
        (selector("a b", "Exists", &[]), "no valid label"),
        (
            selector("Example.com/rack", "Exists", &[]),
            "no valid label",
        ),
        (selector("rack", "In", &["-1"]), "no label can have"),
    ] {
        let error = widgets().selector(&selector).err().unwrap();
        assert_eq!(error.reason(), "InvalidSelector");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn an_invalid_filter_fails_the_list() {
    run(&mut pool(), |_| {
        for api in [
            widgets().label("a b", "1"),
            widgets().where_field("spec.size", Operator::In, &[]),
            widgets().field("spec.parts", json!([])),
        ] {
            assert_eq!(
                api.list().unwrap_err().code(),
                Some(capwasm_sdk::Code::Invalid)
            );
        }
        Ok(())
    });
}

#[test]
fn pages_follow_each_other() {
    run(&mut pool(), |_| {
        let api = widgets().all_namespaces().limit(3);
        let first = api.page(None)?;
        let second = api.page(first.cursor)?;
        assert_eq!(names(first.items), ["a", "b", "other"]);
        assert_eq!(names(second.items), ["subject", "c"]);
        assert_eq!(second.cursor, None);
        Ok(())
    });
}

#[test]
fn only_the_fields_that_were_read_trigger_a_pass() {
    let mut host = pool();
    let pass = run(&mut host, |_| {
        let a = widgets().fields(["spec.size"]).get("a")?.unwrap();
        assert!(a.spec.size == 1 && a.metadata.labels.is_empty());
        Ok(())
    });
    host.management()
        .patch("Widget", "default/a", json!({"spec": {"colour": "red"}}));
    assert!(!host.wakes(&pass));
    host.management()
        .patch("Widget", "default/a", json!({"spec": {"size": 5}}));
    assert!(host.wakes(&pass));
}

#[test]
fn an_object_that_cannot_be_decoded_is_named() {
    let mut host = pool();
    host.management()
        .patch("Widget", "default/b", json!({"spec": {"size": "large"}}));
    let pass = try_run(&mut host, |_| widgets().list().map(drop));
    assert_eq!(pass.reason(), Some("InvalidObject"));
    assert!(
        pass.message().starts_with("cannot decode Widget b: "),
        "{pass:?}"
    );
}

#[test]
fn extra_fields_of_the_machine_trigger_a_pass_only_if_requested() {
    let labels = json!({capi::CLUSTER_NAME_LABEL: "main"});
    let mut host = host_with(
        json!({"metadata": {"labels": labels, "ownerReferences": [{"kind": "Machine", "name": "m"}]}}),
    );
    host.management().insert_yaml(
        "
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: default, name: main}
spec: {infrastructureRef: {apiGroup: example.com, kind: Widget, name: other}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {namespace: default, name: m}
spec: {version: v1.34.3}
status: {phase: Pending}
",
    );
    let usual = run(&mut host, |_| {
        assert_eq!(
            capi::machine(&[])?.unwrap().spec.version.as_deref(),
            Some("v1.34.3")
        );
        let to = capi::cluster(&[])?
            .unwrap()
            .spec
            .infrastructure_ref
            .clone()
            .unwrap();
        assert!(
            Api::untyped(Kind::in_group(&to.api_group, &to.kind))
                .get(&to.name)?
                .is_some()
        );
        Ok(())
    });
    let with_phase = run(&mut host, |_| {
        assert_eq!(
            capi::machine(&["status.phase"])?
                .unwrap()
                .field("status.phase"),
            Some(&json!("Pending"))
        );
        Ok(())
    });
    for (kind, key) in [("Cluster", "default/main"), ("Machine", "default/m")] {
        host.management()
            .patch(kind, key, json!({"status": {"phase": "Running"}}));
    }
    assert!(!host.wakes(&usual) && host.wakes(&with_phase));
}

#[test]
fn a_list_can_leave_out_annotated_and_deleted_objects() {
    let mut host = host_with(json!({}));
    for (name, metadata) in [
        ("marked", json!({"annotations": {"example.com/mark": ""}})),
        (
            "going",
            json!({"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["f"]}),
        ),
    ] {
        let object = widget("default", name, json!({"metadata": metadata}));
        host.management().insert(object);
    }
    let pass = run(&mut host, |_| {
        let unmarked = widgets().without_annotation("example.com/mark");
        let found = unmarked.not_deleting().names_only().list()?;
        let names: Vec<_> = found.iter().map(|widget| &widget.metadata.name).collect();
        assert_eq!(names, ["other", "subject"]);
        Ok(())
    });
    host.management()
        .patch("Widget", "default/other", json!({"spec": {"size": 2}}));
    assert!(!host.wakes(&pass));
}

#[test]
fn an_owner_is_found_by_group_and_kind_in_any_version() {
    let owners = json!([
        {"apiVersion": "other.com/v1", "kind": "Widget", "name": "foreign", "controller": true},
        {"apiVersion": "example.com/v9", "kind": "Widget", "name": "ours"},
    ]);
    let mut host = host_with(json!({"metadata": {"ownerReferences": owners}}));
    run(&mut host, |subject| {
        assert_eq!(subject.metadata.owner(&Widget::KIND).unwrap().name, "ours");
        assert_eq!(subject.metadata.controller().unwrap().name, "foreign");
        Ok(())
    });
}
