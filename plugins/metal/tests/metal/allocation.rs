//! Which Server a machine gets.

use super::*;

#[test]
fn the_first_free_server_of_the_class_is_bound_and_recorded() {
    let mut site = Site::with_servers(&["s1", "s2"]);
    site.add_machine("web", from_class("any"));
    site.patch(
        "MetalMachine",
        "web",
        json!({"metadata": {"labels": {"team": "blue"}}}),
    );
    let pass = site.pass("MetalMachine", "web");

    let (machine, binding) = (
        site.get("MetalMachine", "web"),
        site.get("ServerBinding", "s1"),
    );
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
        (on_server("leaving"), "ServerNotFound", "leaving"),
    ] {
        let mut site = Site::with_servers(&["s1", "leaving"]);
        site.pass("Server", "leaving");
        site.delete("Server", "leaving");
        site.add_machine("web", spec);
        let outcome = site.pass("MetalMachine", "web").outcome;
        assert!(
            matches!(&outcome, Outcome::Failure { reason, message, retry: false, .. }
                if reason == expected && message.contains(words)),
            "{outcome:?}"
        );
        assert_eq!(
            site.get("MetalMachine", "web")["metadata"]["finalizers"],
            json!([MACHINE_FINALIZER])
        );
        site.assert_unprovisioned("web");
        assert_eq!(site.bindings(), NONE);
    }
}

#[test]
fn a_named_server_wins_over_a_class() {
    let mut site = Site::with_servers(&["first", "named"]);
    site.add_machine(
        "web",
        json!({"serverRef": {"name": "named"}, "serverClassRef": {"name": "any"}}),
    );
    site.patch("Server", "named", json!({"spec": {"accepted": false}}));
    assert_waits_without_timer(&site.pass("MetalMachine", "web"), "WaitingForServer");
    assert_eq!(site.bindings(), NONE);

    site.patch("Server", "named", json!({"spec": {"accepted": true}}));
    let pass = site.pass("MetalMachine", "web");
    assert_eq!(site.bindings(), ["named"]);
    assert_eq!(
        site.get("MetalMachine", "web")["spec"]["providerID"],
        "sidero://named"
    );
    assert!(site.get("ServerBinding", "named")["spec"]["serverClassRef"].is_null());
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
            let mut site = Site::with_servers(&[]);
            site.add_server("s1", state.clone());
            site.add_machine("web", spec);
            let pass = site.pass("MetalMachine", "web");
            (site, pass)
        };
        let other_id = json!({"serverRef": {"name": "s1"}, "providerID": "sidero://s2"});
        for spec in [on_server("s1"), other_id, running_on("s1")] {
            let (mut site, waiting) = start(spec);
            assert_waits_without_timer(&waiting, "WaitingForServer");
            assert!(waiting.message().contains(cause), "{}", waiting.message());
            assert_eq!(site.bindings(), NONE);

            site.patch("Server", "s1", free.clone());
            assert!(site.host.wakes(&waiting));
            site.pass("MetalMachine", "web");
            assert_eq!(site.bindings(), ["s1"]);
        }
    }
}

#[test]
fn a_server_whose_provider_id_a_machine_still_has_goes_to_no_other_of_its_namespace() {
    for spec in [from_class("any"), on_server("s1")] {
        let mut site = Site::with_servers(&["s1"]);
        let held = json!({"finalizers": ["example.com/hold"]});
        site.add_claimant("default/old", "s1", held);
        site.add_machine("web", spec);
        let waiting = site.pass("MetalMachine", "web");
        assert_waits_without_timer(&waiting, "WaitingForServer");
        let cause = "MetalMachine default/old still has the provider ID of Server s1";
        assert!(waiting.message().ends_with(cause), "{}", waiting.message());

        site.host.management().delete("MetalMachine", "default/old");
        assert!(site.host.wakes(&waiting));
        site.pass("MetalMachine", "web");
        assert_eq!(site.bindings(), ["s1"]);
    }

    let mut site = Site::with_servers(&["s1", "s2"]);
    site.add_claimant("default/old", "s1", json!({}));
    site.add_machine("web", from_class("any"));
    site.pass("MetalMachine", "web");
    assert_eq!(site.bindings(), ["s2"]);
}

#[test]
fn a_server_bound_to_another_machine_is_not_adopted() {
    for while_binding in [false, true] {
        let mut site = Site::with_servers(&["s1"]);
        site.add_machine("web", on_server("s1"));
        let verb = if while_binding {
            Verb::Create
        } else {
            Verb::Get
        };
        site.host
            .management()
            .before_next(verb, "ServerBinding", |cluster| {
                cluster.insert(binding("s1", "elsewhere/web"))
            });
        let pass = site.pass("MetalMachine", "web");
        assert_eq!(pass.reason(), Some("ServerTaken"));
        assert_eq!(pass.message(), "Server s1 is bound to another machine");
        let machine = site.get("MetalMachine", "web");
        assert!(machine["spec"]["providerID"].is_null() && machine["status"].is_null());
    }
}

#[test]
fn a_lost_reply_or_a_failed_save_leads_to_no_second_binding() {
    for (verb, kind, fault) in [
        (Verb::Create, "ServerBinding", Fault::ReplyLost),
        (Verb::Patch, "MetalMachine", Fault::Unreachable),
    ] {
        let mut site = Site::with_servers(&["s1", "s2"]);
        site.add_machine("web", from_class("any"));
        site.host
            .management()
            .before_next(Verb::List, "ServerBinding", move |cluster| {
                cluster.fail_next(verb, kind, fault)
            });
        assert!(matches!(
            site.pass("MetalMachine", "web").outcome,
            Outcome::Failure { retry: true, .. }
        ));
        assert!(site.server_of("web").is_null());

        site.pass("MetalMachine", "web");
        assert_eq!(site.bindings(), ["s1"]);
        assert_eq!(site.server_of("web"), "s1");
    }
}

#[test]
fn the_loser_of_a_race_takes_the_next_server() {
    let mut site = Site::with_servers(&["s1", "s2"]);
    site.add_machine("web", from_class("any"));
    site.host
        .management()
        .before_next(Verb::Create, "ServerBinding", |cluster| {
            cluster.insert(binding("s1", "default/quicker"))
        });
    site.pass("MetalMachine", "web");
    assert_eq!(site.server_of("web"), "s2");
}

#[test]
fn ten_machines_share_three_servers_with_three_creates() {
    let mut site = Site::with_servers(&["s1", "s2", "s3"]);
    let passes: Vec<_> = (0..10)
        .map(|lane| {
            site.add_machine(&format!("m{lane}"), from_class("any"));
            site.host.set_lane(lane);
            site.pass("MetalMachine", &format!("m{lane}"))
        })
        .collect();
    assert_eq!(
        ["m0", "m1", "m2"].map(|machine| site.server_of(machine)),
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
    let mut site = Site::with_servers(&["a-free", "bound", "raced", "wanted"]);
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
        site.add_server(name, changes);
        list.push(name);
    }
    list.extend(["bound", "raced", "wanted", "a-free"]);
    site.bind("bound", "default/other");
    site.host
        .management()
        .before_next(Verb::Create, "ServerBinding", |cluster| {
            cluster.insert(binding("raced", "default/quicker"))
        });
    site.patch(
        "ServerClass",
        "any",
        json!({"status": {"serversAvailable": list}}),
    );
    site.add_machine("web", from_class("any"));
    site.pass("MetalMachine", "web");
    assert_eq!(site.server_of("web"), "wanted");
    assert_eq!(site.bindings(), ["bound", "raced", "wanted"]);
}

#[test]
fn a_server_that_only_the_cache_calls_clean_is_skipped() {
    let mut site = Site::with_servers(&["s1", "s2"]);
    site.add_machine("web", from_class("any"));
    let soil = json!({"status": {"isClean": false}});
    site.host
        .management()
        .before_next(Verb::Get, "Server", |cluster| {
            cluster.patch("Server", "s1", soil)
        });
    site.pass("MetalMachine", "web");
    assert_eq!(site.bindings(), ["s2"]);
}

#[test]
fn a_large_pool_costs_few_reads() {
    let names: Vec<_> = (0..1000).map(|number| format!("s{number:03}")).collect();
    let mut site = Site::with_servers(&names.iter().map(String::as_str).collect::<Vec<_>>());
    site.add_machine("first", from_class("any"));
    assert!(site.pass("MetalMachine", "first").reads() <= 13);

    for name in &names[1..999] {
        site.patch("Server", name, json!({"status": {"isClean": false}}));
    }
    site.add_machine("last", from_class("any"));
    assert!(site.pass("MetalMachine", "last").reads() < 32);
    assert_eq!(site.bindings(), ["s000", "s999"]);
}

#[test]
fn a_server_is_found_behind_many_whose_status_lags_their_binding() {
    let names: Vec<_> = (0..100).map(|number| format!("s{number:03}")).collect();
    let mut site = Site::with_servers(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for name in &names[..99] {
        site.bind(name, "default/other");
    }
    site.add_machine("web", from_class("any"));
    let pass = site.pass("MetalMachine", "web");
    assert_eq!(site.server_of("web"), "s099");
    assert_eq!(count(&pass, Verb::Create), 1);
}
