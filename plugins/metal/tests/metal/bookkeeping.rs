//! The status and finalizers of Servers and bindings.

use super::*;

#[test]
fn a_binding_is_ready_while_its_server_exists() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.bind("s1", "default/web");
    let pass = fixture.pass("ServerBinding", "s1");
    assert_eq!(fixture.get("ServerBinding", "s1")["status"]["ready"], false);

    fixture.add_server("s1", json!({}));
    assert!(fixture.host.wakes(&pass));
    let pass = fixture.pass("ServerBinding", "s1");
    assert_eq!(fixture.get("ServerBinding", "s1")["status"]["ready"], true);

    fixture.delete("Server", "s1");
    assert!(fixture.host.wakes(&pass));
    fixture.pass("ServerBinding", "s1");
    assert_eq!(fixture.get("ServerBinding", "s1")["status"]["ready"], false);
}

#[test]
fn a_server_is_in_use_while_bound_and_is_never_made_clean() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    let free = fixture.pass("Server", "s1");
    fixture.bind("s1", "default/web");
    assert!(fixture.host.wakes(&free));
    assert_eq!(fixture.pass("Server", "s1").events, []);
    assert_eq!(
        fixture.get("Server", "s1")["status"],
        json!({"inUse": true, "isClean": false})
    );

    fixture.delete("ServerBinding", "s1");
    let event = fixture.pass("Server", "s1").events.remove(0);
    assert_eq!(
        (&*event.reason, event.type_),
        ("Server Allocation", EventType::Normal)
    );
    assert_eq!(
        fixture.get("Server", "s1")["status"],
        json!({"inUse": false, "isClean": false})
    );
    assert_eq!(fixture.pass("Server", "s1").events, []);
}

#[test]
fn an_unaccepted_server_is_not_clean_and_accepting_it_does_not_make_it_clean() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add_server("s1", json!({"spec": {"accepted": false}}));
    fixture.pass("Server", "s1");
    assert_eq!(
        fixture.get("Server", "s1")["status"],
        json!({"isClean": false})
    );

    fixture.patch("Server", "s1", json!({"spec": {"accepted": true}}));
    let pass = fixture.pass("Server", "s1");
    assert!(
        pass.writes
            .iter()
            .all(|write| write.body["status"].is_null()),
        "{pass:?}"
    );
}

#[test]
fn a_binding_that_the_cache_lacks_still_holds_its_server() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add_server("s1", json!({"status": {"inUse": true, "isClean": false}}));
    // The first read finds nothing, and the second is the one that asks the API server.
    fixture
        .host
        .management()
        .before_next(Verb::Get, "ServerBinding", |cluster| {
            cluster.before_next(Verb::Get, "ServerBinding", |cluster| {
                cluster.insert(binding("s1", "default/web"))
            });
        });
    fixture.pass("Server", "s1");
    assert_eq!(fixture.get("Server", "s1")["status"]["inUse"], true);
}

#[test]
fn a_deleted_server_stays_until_it_is_released() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.pass("Server", "s1");
    assert_eq!(
        fixture.get("Server", "s1")["metadata"]["finalizers"],
        json!([SERVER_FINALIZER])
    );
    fixture.delete("Server", "s1");
    let held = fixture.pass("Server", "s1");
    assert_waits_without_timer(&held, "ServerInUse");
    assert_eq!(
        fixture.get("Server", "s1")["metadata"]["finalizers"],
        json!([SERVER_FINALIZER])
    );

    fixture.delete("ServerBinding", "s1");
    assert!(fixture.host.wakes(&held));
    fixture.pass("Server", "s1");
    assert!(fixture.get("Server", "s1").is_null());
}

#[test]
fn a_deleted_server_without_a_binding_goes_at_once() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.pass("Server", "s1");
    assert_eq!(
        fixture.get("Server", "s1")["metadata"]["finalizers"],
        json!([SERVER_FINALIZER])
    );
    fixture.delete("Server", "s1");
    fixture.pass("Server", "s1");
    assert!(fixture.get("Server", "s1").is_null());
}

#[test]
fn what_the_metal_manager_writes_meanwhile_survives() {
    let mut fixture = Fixture::with_bound_machine();
    for (kind, ours) in [("Server", "inUse"), ("ServerBinding", "ready")] {
        let conditions = json!([{"type": "Theirs", "status": "True", "unknown": 1}]);
        let theirs = json!({"spec": {"siderolink": {"address": "fd00::1"}}, "status": {"conditions": conditions}});
        fixture
            .host
            .management()
            .before_next(Verb::Patch, kind, move |cluster| {
                cluster.patch(kind, "s1", theirs)
            });
        fixture.pass(kind, "s1");
        let after = fixture.get(kind, "s1");
        assert_eq!(after["status"][ours], true);
        assert_eq!(after["status"]["conditions"], conditions);
        assert_eq!(after["spec"]["siderolink"]["address"], "fd00::1");
    }
}
