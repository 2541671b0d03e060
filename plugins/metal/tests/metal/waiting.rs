//! What wakes a machine that has no Server, and what does not.

use super::*;

fn wait_for(site: &mut Site, class: &str) -> Report {
    site.add_machine("new", from_class(class));
    let pass = site.pass("MetalMachine", "new");
    assert_waits_without_timer(&pass, "WaitingForServer");
    pass
}

#[test]
fn a_released_server_wakes_nobody_until_it_is_wiped() {
    let mut site = Site::with_servers(&["s1"]);
    site.bind("s1", "default/old");
    site.pass("Server", "s1");
    site.pass("ServerClass", "any");
    let waiting = wait_for(&mut site, "any");

    site.delete("ServerBinding", "s1");
    site.pass("Server", "s1");
    site.pass("ServerClass", "any");
    assert_eq!(
        site.get("ServerClass", "any")["status"]["serversAvailable"],
        json!(["s1"])
    );
    assert!(!site.host.wakes(&waiting));
    assert_waits_without_timer(&site.pass("MetalMachine", "new"), "WaitingForServer");

    site.patch("Server", "s1", json!({"status": {"isClean": true}}));
    assert!(site.host.wakes(&waiting));
    site.pass("MetalMachine", "new");
    assert_eq!(site.server_of("new"), "s1");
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
        let mut site = Site::with_servers(&[]);
        site.add_class("large", spec);
        let waiting = wait_for(&mut site, "large");

        site.add_server("small", server("1", 8));
        site.bind("elsewhere", "default/other");
        site.pass("ServerClass", "large");
        assert!(!site.host.wakes(&waiting));

        site.add_server("big", server("2", 64));
        assert!(site.host.wakes(&waiting));
    }
}

#[test]
fn a_list_that_lags_the_pool_wakes_the_machine_when_it_catches_up() {
    let mut site = Site::with_servers(&[]);
    site.add_server("s1", json!({}));
    let waiting = wait_for(&mut site, "any");
    site.pass("ServerClass", "any");
    assert!(site.host.wakes(&waiting));
}

#[test]
fn a_missing_class_or_server_wakes_the_machine_when_it_appears() {
    let mut site = Site::with_servers(&[]);
    site.add_machine("by-class", from_class("late"));
    site.add_machine("by-name", on_server("late"));
    let passes = ["by-class", "by-name"].map(|name| site.pass("MetalMachine", name));
    site.add_class("late", json!({}));
    assert_eq!(
        passes.each_ref().map(|pass| site.host.wakes(pass)),
        [true, false]
    );
    site.add_server("late", json!({}));
    assert!(site.host.wakes(&passes[1]));
    site.pass("MetalMachine", "by-name");
    assert_eq!(
        site.get("MetalMachine", "by-name")["spec"]["providerID"],
        "sidero://late"
    );

    site.add_server("member", json!({}));
    site.pass("ServerClass", "late");
    site.pass("MetalMachine", "by-class");
    assert_eq!(site.server_of("by-class"), "member");
}

#[test]
fn an_invalid_class_offers_nothing_until_it_is_mended() {
    let mut site = Site::with_servers(&["s1"]);
    site.patch(
        "ServerClass",
        "any",
        json!({"spec": {"selector": {"matchLabels": {"a b": ""}}}}),
    );
    let waiting = wait_for(&mut site, "any");
    assert!(waiting.message().starts_with("ServerClass any is invalid"));
    site.patch("ServerClass", "any", json!({"spec": {"selector": null}}));
    assert!(site.host.wakes(&waiting));
}

#[test]
fn a_waiting_machine_gets_a_new_server_once_it_is_accepted_and_wiped() {
    let mut site = Site::with_servers(&[]);
    site.add(POOL, "Server", "s1", json!({"spec": {"accepted": false}}));
    let waiting = wait_for(&mut site, "any");
    site.assert_unprovisioned("new");

    site.patch(
        "Server",
        "s1",
        json!({"spec": {"accepted": true}, "status": {"isClean": true}}),
    );
    assert!(site.host.wakes(&waiting));
    site.pass("ServerClass", "any");
    site.pass("MetalMachine", "new");
    assert_eq!(site.server_of("new"), "s1");
}
