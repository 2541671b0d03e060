//! Which Servers belong to a class.

use super::*;

#[test]
fn a_class_lists_accepted_uncordoned_servers_by_use_alone() {
    let mut fixture = Fixture::with_servers(&[]);
    assert_eq!(
        fixture.get("ServerClass", "any")["status"],
        json!({"serversAvailable": [], "serversInUse": []})
    );
    let empty = fixture.pass("ServerClass", "any");

    fixture.add_server("z-clean", json!({}));
    fixture.add_server("a-dirty", json!({"status": {"isClean": false}}));
    fixture.add_server("bound", json!({"status": {"inUse": true}}));
    fixture.add_server("cordoned", json!({"spec": {"cordoned": true}}));
    fixture.add_server("unaccepted", json!({"spec": {"accepted": false}}));
    assert!(fixture.host.wakes(&empty));
    let listed = fixture.pass("ServerClass", "any");
    assert_eq!(
        fixture.get("ServerClass", "any")["status"],
        json!({"serversAvailable": ["a-dirty", "z-clean"], "serversInUse": ["bound"]})
    );

    fixture.patch("Server", "cordoned", json!({"spec": {"cordoned": false}}));
    fixture.patch("Server", "bound", json!({"status": {"inUse": false}}));
    fixture.delete("Server", "z-clean");
    assert!(fixture.host.wakes(&listed));
    fixture.pass("ServerClass", "any");
    assert_eq!(
        fixture.get("ServerClass", "any")["status"],
        json!({"serversAvailable": ["a-dirty", "bound", "cordoned"], "serversInUse": []})
    );
}

fn disks(types: &[&str]) -> Value {
    json!({"devices": types.iter().map(|type_| json!({"type": type_})).collect::<Value>()})
}

/// Checks the class's list, and that a machine can be given its first member.
#[track_caller]
fn assert_members(spec: Value, expected: &[&str]) {
    let mut fixture = Fixture::with_servers(&[]);
    for (name, labels, hardware) in [
        (
            "a",
            json!({"rack": "1", "example.com/gpu": "yes"}),
            json!({"storage": disks(&["SSD", "HDD"])}),
        ),
        (
            "b",
            json!({"rack": "2"}),
            json!({"storage": disks(&["HDD", "SSD"]), "compute": {"totalCoreCount": 64}}),
        ),
        ("c", json!({"rack": "3"}), Value::Null),
    ] {
        fixture.add_server(
            name,
            json!({"metadata": {"labels": labels}, "spec": {"hardware": hardware}}),
        );
    }
    fixture.add_class("picky", spec);
    assert_eq!(
        fixture.get("ServerClass", "picky")["status"]["serversAvailable"],
        json!(expected)
    );

    fixture.add_machine("web", from_class("picky"));
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.server_of("web"), json!(expected.first()));
}

#[test]
fn selector_and_qualifiers_must_all_match() {
    assert_members(json!({"selector": {}, "qualifiers": {}}), &["a", "b", "c"]);
    assert_members(
        json!({"selector": {"matchLabels": {"rack": "2", "example.com/gpu": "yes"}}}),
        &[],
    );
    let no_gpu =
        json!({"matchExpressions": [{"key": "example.com/gpu", "operator": "DoesNotExist"}]});
    assert_members(
        json!({"selector": no_gpu, "qualifiers": {"hardware": [{}]}}),
        &["b"],
    );
    assert_members(
        json!({"qualifiers": {"hardware": [{}], "labelSelectors": [{"rack": "3"}]}}),
        &[],
    );
}

#[test]
fn a_hardware_entry_compares_only_what_it_sets() {
    let hardware = |entries| json!({"qualifiers": {"hardware": entries}});
    let cores = |count| json!({"compute": {"totalCoreCount": count}});
    assert_members(hardware(json!([cores(2), cores(64)])), &["b"]);
    assert_members(
        hardware(json!([{"compute": {"totalCoreCount": 64, "processorCount": 2}}])),
        &[],
    );
    assert_members(
        hardware(json!([{"compute": {"totalCoreCount": 0}, "system": {"uuid": ""}}])),
        &["a", "b"],
    );
    assert_members(
        hardware(json!([{"unknownToTheMetalManager": 1}])),
        &["a", "b"],
    );
}

#[test]
fn hardware_lists_compare_by_position() {
    let storage = |types| json!({"qualifiers": {"hardware": [{"storage": disks(types)}]}});
    assert_members(storage(&["SSD"]), &["a"]);
    assert_members(storage(&["", "SSD"]), &["b"]);
    assert_members(storage(&["", ""]), &["a", "b"]);
    assert_members(storage(&["", "", ""]), &[]);
}

#[test]
fn any_single_label_of_any_entry_qualifies() {
    let labels = |entries| json!({"qualifiers": {"labelSelectors": entries}});
    assert_members(
        labels(json!([{"rack": "2", "example.com/gpu": "yes"}])),
        &["a", "b"],
    );
    assert_members(labels(json!([{"rack": "9"}, {"rack": "3"}])), &["c"]);
    assert_members(
        labels(json!([{"not a label": "x", "example.com/gpu": "not a value"}, {"rack": "3"}])),
        &["c"],
    );
    assert_members(labels(json!([{}])), &[]);
}

#[test]
fn an_invalid_selector_fails_only_its_class() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    let selector = |operator: &str, values: &[&str]| {
        let requirement = json!({"key": "rack", "operator": operator, "values": values});
        json!({"selector": {"matchExpressions": [requirement]}})
    };
    for operator in ["In", "NotIn"] {
        let pass = fixture.add_class("broken", selector(operator, &[]));
        assert!(matches!(pass.outcome, Outcome::Failure { .. }), "{pass:?}");
        assert_eq!(
            (pass.reason(), pass.writes.len()),
            (Some("InvalidSelector"), 0)
        );
    }
    for (kind, name) in [("Server", "s1"), ("ServerClass", "any")] {
        assert_eq!(fixture.pass(kind, name).outcome, Outcome::Done);
    }

    fixture.patch(
        "ServerClass",
        "broken",
        json!({"spec": selector("NotIn", &["1"])}),
    );
    fixture.pass("ServerClass", "broken");
    assert_eq!(
        fixture.get("ServerClass", "broken")["status"],
        json!({"serversAvailable": ["s1"], "serversInUse": []})
    );
}

#[test]
fn the_class_any_loses_its_qualifiers_and_keeps_the_rest() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    let qualifiers = json!({"labelSelectors": [{"rack": "9"}], "hardware": [{}]});
    fixture.add_class(
        "any",
        json!({"qualifiers": qualifiers, "bootFromDiskMethod": "http-404"}),
    );
    let any = fixture.get("ServerClass", "any");
    assert_eq!(
        any["spec"],
        json!({"qualifiers": {}, "bootFromDiskMethod": "http-404"})
    );
    assert_eq!(any["status"]["serversAvailable"], json!(["s1"]));
}

#[test]
fn deleting_the_class_any_wakes_a_server_that_restores_it() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    let settled = fixture.pass("Server", "s1");
    fixture.delete("ServerClass", "any");
    assert!(fixture.host.wakes(&settled));

    fixture.host.management().fail_next(
        Verb::Create,
        "ServerClass",
        Fault::Refused(409, "AlreadyExists"),
    );
    assert_eq!(fixture.pass("Server", "s1").outcome, Outcome::Done);
    fixture.pass("Server", "s1");
    assert_eq!(fixture.host.management().keys("ServerClass"), ["any"]);
}
