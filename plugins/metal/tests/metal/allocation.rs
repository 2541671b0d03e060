//! Which Server a machine gets.

use super::*;

#[test]
fn the_first_free_server_of_the_class_is_bound_and_recorded() {
    let mut fixture = Fixture::with_servers(&["s1", "s2"]);
    fixture.add_machine("web", from_class("any"));
    fixture.patch(
        "MetalMachine",
        "web",
        json!({"metadata": {"labels": {"team": "blue"}}}),
    );
    let pass = fixture.pass("MetalMachine", "web");

    let machine = fixture.get("MetalMachine", "web");
    let binding = fixture.get("ServerBinding", "s1");
    assert_eq!(
        machine["spec"]["serverRef"],
        json!({"kind": "Server", "name": "s1"})
    );
    assert_eq!(machine["spec"]["providerID"], "sidero://s1");
    assert_eq!(
        binding["spec"],
        json!({
            "metalMachineRef": {"kind": "MetalMachine", "namespace": "default", "name": "web", "uid": machine["metadata"]["uid"]},
            "serverClassRef": {"kind": "ServerClass", "name": "any"},
        })
    );
    assert_eq!(
        binding["metadata"]["labels"],
        json!({"team": "blue", MOVE: ""})
    );
    let mark = machine["metadata"]["annotations"][MARK].as_str().unwrap();
    assert_eq!(
        binding["metadata"]["annotations"],
        json!({MACHINE_MARK: mark})
    );
    assert!(binding["metadata"]["ownerReferences"][0].is_null());
    let [event] = &pass.events[..] else {
        panic!("{:?}", pass.events)
    };
    assert_eq!(
        (&*event.kind, &*event.key, &*event.reason),
        ("Server", "s1", "Server Allocation")
    );
    assert_eq!(
        event.message,
        "Allocated from ServerClass any to MetalMachine default/web."
    );
}

#[test]
fn a_machine_that_names_nothing_usable_says_so() {
    let both_fields = "spec.serverClassRef or spec.serverRef";
    for (spec, expected, words) in [
        (json!({}), "InvalidSpec", both_fields),
        (json!({"serverRef": {}}), "InvalidSpec", both_fields),
        (from_class("missing"), "ServerClassNotFound", "missing"),
        (on_server("missing"), "ServerNotFound", "missing"),
        (on_server("deleting"), "ServerNotFound", "deleting"),
    ] {
        let mut fixture = Fixture::with_servers(&["s1", "deleting"]);
        fixture.pass("Server", "deleting");
        fixture.delete("Server", "deleting");
        fixture.add_machine("web", spec);
        let outcome = fixture.pass("MetalMachine", "web").outcome;
        assert!(
            matches!(&outcome, Outcome::Failure { reason, message, retry: false, .. }
                if reason == expected && message.contains(words)),
            "{outcome:?}"
        );
        assert_eq!(
            fixture.get("MetalMachine", "web")["metadata"]["finalizers"],
            json!([MACHINE_FINALIZER])
        );
        fixture.assert_unprovisioned("web");
        assert_eq!(fixture.bindings(), NONE);
    }
}

#[test]
fn a_named_server_wins_over_a_class() {
    let mut fixture = Fixture::with_servers(&["first", "named"]);
    fixture.add_machine(
        "web",
        json!({"serverRef": {"name": "named"}, "serverClassRef": {"name": "any"}}),
    );
    fixture.patch("Server", "named", json!({"spec": {"accepted": false}}));
    assert_waits_without_timer(&fixture.pass("MetalMachine", "web"), "WaitingForServer");
    assert_eq!(fixture.bindings(), NONE);

    fixture.patch("Server", "named", json!({"spec": {"accepted": true}}));
    let pass = fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.bindings(), ["named"]);
    assert_eq!(
        fixture.get("MetalMachine", "web")["spec"]["providerID"],
        "sidero://named"
    );
    assert!(fixture.get("ServerBinding", "named")["spec"]["serverClassRef"].is_null());
    let event = &pass.events[0];
    assert_eq!(
        (&*event.key, &*event.reason, event.type_),
        ("named", "Server Assignment", EventType::Normal)
    );
    assert!(event.message.contains("default/web"), "{event:?}");
}

#[test]
fn a_named_server_is_waited_for_until_it_is_free_whatever_provider_id_the_machine_has() {
    let free = json!({"spec": {"accepted": true, "cordoned": false}, "status": {"isClean": true, "inUse": false}});
    for (state, cause) in [
        (json!({"spec": {"accepted": false}}), "s1 is not accepted"),
        (json!({"spec": {"cordoned": true}}), "s1 is cordoned"),
        (json!({"status": {"isClean": false}}), "has not been wiped"),
        (json!({"status": {"inUse": true}}), "as in use"),
    ] {
        let start = |spec| {
            let mut fixture = Fixture::with_servers(&[]);
            fixture.add_server("s1", state.clone());
            fixture.add_machine("web", spec);
            let pass = fixture.pass("MetalMachine", "web");
            (fixture, pass)
        };
        let other_id = json!({"serverRef": {"name": "s1"}, "providerID": "sidero://s2"});
        for spec in [on_server("s1"), other_id, running_on("s1")] {
            let (mut fixture, waiting) = start(spec);
            assert_waits_without_timer(&waiting, "WaitingForServer");
            assert!(waiting.message().contains(cause), "{}", waiting.message());
            assert_eq!(fixture.bindings(), NONE);

            fixture.patch("Server", "s1", free.clone());
            assert!(fixture.host.wakes(&waiting));
            fixture.pass("MetalMachine", "web");
            assert_eq!(fixture.bindings(), ["s1"]);
        }
    }
}

#[test]
fn a_server_whose_provider_id_a_machine_still_has_goes_to_no_other_of_its_namespace() {
    for spec in [from_class("any"), on_server("s1")] {
        let mut fixture = Fixture::with_servers(&["s1"]);
        let held = json!({"finalizers": ["example.com/hold"]});
        fixture.add_machine_with_provider_id("default/old", "s1", held);
        fixture.add_machine("web", spec);
        let waiting = fixture.pass("MetalMachine", "web");
        assert_waits_without_timer(&waiting, "WaitingForServer");
        let cause = "MetalMachine default/old still has the provider ID of Server s1";
        assert!(waiting.message().ends_with(cause), "{}", waiting.message());

        fixture
            .host
            .management()
            .delete("MetalMachine", "default/old");
        assert!(fixture.host.wakes(&waiting));
        fixture.pass("MetalMachine", "web");
        assert_eq!(fixture.bindings(), ["s1"]);
    }

    let mut fixture = Fixture::with_servers(&["s1", "s2"]);
    fixture.add_machine_with_provider_id("default/old", "s1", json!({}));
    fixture.add_machine("web", from_class("any"));
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.bindings(), ["s2"]);
}

#[test]
fn a_server_bound_to_another_machine_is_not_adopted() {
    for while_binding in [false, true] {
        let mut fixture = Fixture::with_servers(&["s1"]);
        fixture.add_machine("web", on_server("s1"));
        let verb = if while_binding {
            Verb::Create
        } else {
            Verb::Get
        };
        fixture
            .host
            .management()
            .before_next(verb, "ServerBinding", |cluster| {
                cluster.insert(binding("s1", "elsewhere/web"))
            });
        let pass = fixture.pass("MetalMachine", "web");
        assert_eq!(pass.reason(), Some("ServerTaken"));
        assert_eq!(pass.message(), "Server s1 is bound to another machine");
        let machine = fixture.get("MetalMachine", "web");
        assert!(machine["spec"]["providerID"].is_null() && machine["status"].is_null());
    }
}

#[test]
fn a_lost_reply_or_a_failed_save_leads_to_no_second_binding() {
    for (verb, kind, fault) in [
        (Verb::Create, "ServerBinding", Fault::ReplyLost),
        (Verb::Patch, "MetalMachine", Fault::Unreachable),
    ] {
        let mut fixture = Fixture::with_servers(&["s1", "s2"]);
        fixture.add_machine("web", from_class("any"));
        fixture
            .host
            .management()
            .before_next(Verb::List, "ServerBinding", move |cluster| {
                cluster.fail_next(verb, kind, fault)
            });
        assert!(matches!(
            fixture.pass("MetalMachine", "web").outcome,
            Outcome::Failure { retry: true, .. }
        ));
        assert!(fixture.server_of("web").is_null());

        fixture.pass("MetalMachine", "web");
        assert_eq!(fixture.bindings(), ["s1"]);
        assert_eq!(fixture.server_of("web"), "s1");
    }
}

#[test]
fn the_loser_of_a_race_takes_the_next_server() {
    let mut fixture = Fixture::with_servers(&["s1", "s2"]);
    fixture.add_machine("web", from_class("any"));
    fixture
        .host
        .management()
        .before_next(Verb::Create, "ServerBinding", |cluster| {
            cluster.insert(binding("s1", "default/quicker"))
        });
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.server_of("web"), "s2");
}

#[test]
fn ten_machines_share_three_servers_with_three_creates() {
    let mut fixture = Fixture::with_servers(&["s1", "s2", "s3"]);
    let passes: Vec<_> = (0..10)
        .map(|lane| {
            fixture.add_machine(&format!("m{lane}"), from_class("any"));
            fixture.host.set_lane(lane);
            fixture.pass("MetalMachine", &format!("m{lane}"))
        })
        .collect();
    assert_eq!(
        ["m0", "m1", "m2"].map(|machine| fixture.server_of(machine)),
        ["s1", "s3", "s2"]
    );
    assert_eq!(
        passes
            .iter()
            .map(|pass| count(pass, Verb::Create))
            .sum::<usize>(),
        3
    );
    for pass in &passes[3..] {
        assert_waits_without_timer(pass, "WaitingForServer");
    }
}

#[test]
fn a_stale_list_is_walked_in_order_past_unusable_servers() {
    let mut fixture = Fixture::with_servers(&["a-free", "bound", "raced", "wanted"]);
    let unusable = [
        (
            "deleting",
            json!({"metadata": {"finalizers": ["example.com/hold"], "deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        ),
        ("cordoned", json!({"spec": {"cordoned": true}})),
        ("unaccepted", json!({"spec": {"accepted": false}})),
        ("dirty", json!({"status": {"isClean": false}})),
        ("in-use", json!({"status": {"inUse": true}})),
    ];
    let mut list = vec!["missing"];
    for (name, changes) in unusable {
        fixture.add_server(name, changes);
        list.push(name);
    }
    list.extend(["bound", "raced", "wanted", "a-free"]);
    fixture.bind("bound", "default/other");
    fixture
        .host
        .management()
        .before_next(Verb::Create, "ServerBinding", |cluster| {
            cluster.insert(binding("raced", "default/quicker"))
        });
    fixture.patch(
        "ServerClass",
        "any",
        json!({"status": {"serversAvailable": list}}),
    );
    fixture.add_machine("web", from_class("any"));
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.server_of("web"), "wanted");
    assert_eq!(fixture.bindings(), ["bound", "raced", "wanted"]);
}

#[test]
fn a_server_that_only_the_cache_calls_clean_is_skipped() {
    let mut fixture = Fixture::with_servers(&["s1", "s2"]);
    fixture.add_machine("web", from_class("any"));
    let not_clean = json!({"status": {"isClean": false}});
    fixture
        .host
        .management()
        .before_next(Verb::Get, "Server", |cluster| {
            cluster.patch("Server", "s1", not_clean)
        });
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.bindings(), ["s2"]);
}

#[test]
fn a_large_pool_costs_few_reads() {
    let names: Vec<_> = (0..1000).map(|number| format!("s{number:03}")).collect();
    let mut fixture = Fixture::with_servers(&names.iter().map(String::as_str).collect::<Vec<_>>());
    fixture.add_machine("first", from_class("any"));
    assert!(fixture.pass("MetalMachine", "first").reads() <= 13);

    for name in &names[1..999] {
        fixture.patch("Server", name, json!({"status": {"isClean": false}}));
    }
    fixture.add_machine("last", from_class("any"));
    assert!(fixture.pass("MetalMachine", "last").reads() < 32);
    assert_eq!(fixture.bindings(), ["s000", "s999"]);
}

#[test]
fn a_server_is_found_behind_many_whose_status_lags_their_binding() {
    let names: Vec<_> = (0..100).map(|number| format!("s{number:03}")).collect();
    let mut fixture = Fixture::with_servers(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for name in &names[..99] {
        fixture.bind(name, "default/other");
    }
    fixture.add_machine("web", from_class("any"));
    let pass = fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.server_of("web"), "s099");
    assert_eq!(count(&pass, Verb::Create), 1);
}
