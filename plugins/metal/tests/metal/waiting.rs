//! What wakes a machine that has no Server, and what does not.

use super::*;

fn wait_for(fixture: &mut Fixture, class: &str) -> Report {
    fixture.add_machine("new", from_class(class));
    let pass = fixture.pass("MetalMachine", "new");
    assert_waits_without_timer(&pass, "WaitingForServer");
    pass
}

#[test]
fn a_released_server_wakes_nobody_until_it_is_wiped() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.bind("s1", "default/old");
    fixture.pass("Server", "s1");
    fixture.pass("ServerClass", "any");
    let waiting = wait_for(&mut fixture, "any");

    fixture.delete("ServerBinding", "s1");
    fixture.pass("Server", "s1");
    fixture.pass("ServerClass", "any");
    assert_eq!(
        fixture.get("ServerClass", "any")["status"]["serversAvailable"],
        json!(["s1"])
    );
    assert!(!fixture.host.wakes(&waiting));
    assert_waits_without_timer(&fixture.pass("MetalMachine", "new"), "WaitingForServer");

    fixture.patch("Server", "s1", json!({"status": {"isClean": true}}));
    assert!(fixture.host.wakes(&waiting));
    fixture.pass("MetalMachine", "new");
    assert_eq!(fixture.server_of("new"), "s1");
}

#[test]
fn only_a_member_of_its_class_wakes_a_machine() {
    let server = |rack, cores| json!({"metadata": {"labels": {"rack": rack}}, "spec": {"hardware": {"compute": {"totalCoreCount": cores}}}});
    let cores = |count| json!({"compute": {"totalCoreCount": count}});
    for spec in [
        json!({"selector": {"matchLabels": {"rack": "2"}}}),
        json!({"qualifiers": {"labelSelectors": [{"example.com/gpu": "yes", "rack": "2"}]}}),
        json!({"qualifiers": {"hardware": [cores(32), cores(64)]}}),
    ] {
        let mut fixture = Fixture::with_servers(&[]);
        fixture.add_class("large", spec);
        let waiting = wait_for(&mut fixture, "large");

        fixture.add_server("small", server("1", 8));
        fixture.bind("elsewhere", "default/other");
        fixture.pass("ServerClass", "large");
        assert!(!fixture.host.wakes(&waiting));

        fixture.add_server("big", server("2", 64));
        assert!(fixture.host.wakes(&waiting));
    }
}

#[test]
fn a_list_that_lags_the_pool_wakes_the_machine_when_it_catches_up() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add_server("s1", json!({}));
    let waiting = wait_for(&mut fixture, "any");
    fixture.pass("ServerClass", "any");
    assert!(fixture.host.wakes(&waiting));
}

#[test]
fn a_missing_class_or_server_wakes_the_machine_when_it_appears() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add_machine("by-class", from_class("late"));
    fixture.add_machine("by-name", on_server("late"));
    let passes = ["by-class", "by-name"].map(|name| fixture.pass("MetalMachine", name));
    fixture.add_class("late", json!({}));
    assert_eq!(
        passes.each_ref().map(|pass| fixture.host.wakes(pass)),
        [true, false]
    );
    fixture.add_server("late", json!({}));
    assert!(fixture.host.wakes(&passes[1]));
    fixture.pass("MetalMachine", "by-name");
    assert_eq!(
        fixture.get("MetalMachine", "by-name")["spec"]["providerID"],
        "sidero://late"
    );

    fixture.add_server("member", json!({}));
    fixture.pass("ServerClass", "late");
    fixture.pass("MetalMachine", "by-class");
    assert_eq!(fixture.server_of("by-class"), "member");
}

#[test]
fn an_invalid_class_offers_nothing_until_it_is_fixed() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.patch(
        "ServerClass",
        "any",
        json!({"spec": {"selector": {"matchLabels": {"a b": ""}}}}),
    );
    let waiting = wait_for(&mut fixture, "any");
    assert!(waiting.message().starts_with("ServerClass any is invalid"));
    fixture.patch("ServerClass", "any", json!({"spec": {"selector": null}}));
    assert!(fixture.host.wakes(&waiting));
}

#[test]
fn a_waiting_machine_gets_a_new_server_once_it_is_accepted_and_wiped() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add(POOL, "Server", "s1", json!({"spec": {"accepted": false}}));
    let waiting = wait_for(&mut fixture, "any");
    fixture.assert_unprovisioned("new");

    fixture.patch(
        "Server",
        "s1",
        json!({"spec": {"accepted": true}, "status": {"isClean": true}}),
    );
    assert!(fixture.host.wakes(&waiting));
    fixture.pass("ServerClass", "any");
    fixture.pass("MetalMachine", "new");
    assert_eq!(fixture.server_of("new"), "s1");
}
