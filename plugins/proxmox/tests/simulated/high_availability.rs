//! Tests of VMs under Proxmox's HA manager.

use crate::manual;
use crate::world::*;

fn start(release: Release) -> World {
    let options = Options {
        release,
        ..Options::default()
    };
    let w = World::start_with(Version::V1Alpha2, options);
    for line in manual::commands("Only for HA") {
        w.sim.pveum(line).unwrap();
    }
    w
}

fn in_ha(extra: Value) -> Value {
    let spec = merged(json!({"enabled": true}), extra);
    json!({"highAvailability": spec, "allowedNodes": [NODES[0], NODES[2]]})
}

fn add_registered(w: &World, name: &str, spec: Value) {
    w.add_machine(name, spec);
    w.join(name);
    wait_registered(w, name);
}

fn wait_registered(w: &World, name: &str) {
    w.wait_machine(name, |it| {
        it.annotation(STATE)
            .is_some_and(|it| it.contains("registered"))
    });
    assert!(w.vm(name).ha);
}

/// Returns the groups and the rules.
fn affinities(w: &World) -> Vec<(String, HaOptions)> {
    let ha = w.sim.datacenter().ha;
    ha.groups.into_iter().chain(ha.rules).collect()
}

#[test]
fn a_vm_is_registered_for_its_nodes_once_its_iso_is_gone_and_leaves_nothing_behind() {
    for (release, limit) in [(Release::Late8, "restricted"), (Release::New, "strict")] {
        let w = start(release);
        w.add_machine("young", in_ha(json!({})));
        w.wait_ready("young");
        add_registered(&w, "web", in_ha(json!({})));
        assert!(!w.vm("young").ha);
        let (name, options) = only(affinities(&w));
        assert_eq!(sorted(options["nodes"].split(',')), [NODES[0], NODES[2]]);
        assert_eq!(options[limit], "1");
        let vm = w.vm("web");
        match release {
            Release::New => assert_eq!(options["resources"], format!("vm:{}", vm.id)),
            _ => assert_eq!(vm.ha_options["group"], name),
        }

        w.sim.edit(|dc| dc.ha.is_paused = true);
        w.remove_machine("web");
        assert_eq!(affinities(&w), []);

        add_registered(&w, "opts-out", in_ha(json!({})));
        let off = json!({"spec": {"highAvailability": null}});
        w.patch(w.px_machines(), "opts-out", off);
        w.wait_until("the VM to leave HA", || !w.vm("opts-out").ha);

        add_registered(&w, "vanishes", in_ha(json!({})));
        let id = w.vm("vanishes").id;
        w.sim.edit(|dc| dc.guests.remove(&id));
        w.remove_machine("vanishes");
        assert_eq!(affinities(&w), []);
    }
}

#[test]
fn a_vm_joins_the_group_or_rule_that_it_names_and_that_stays() {
    for release in [Release::Late8, Release::New] {
        let w = start(release);
        let named = json!({"group": "site", "rule": "site"});
        w.add_machine("early", in_ha(named.clone()));
        w.join("early");
        w.wait_event(
            w.px_machines(),
            "early",
            &["HANotChanged", "HA has no", "site"],
        );
        w.remove_machine("early");

        w.sim.edit(|dc| {
            let mut options = HaOptions::from([("nodes".into(), NODES[0].into())]);
            if release == Release::New {
                dc.guest_mut(FOREIGN_VM).ha = true;
                options.insert("type".into(), "node-affinity".into());
                options.insert("resources".into(), format!("vm:{FOREIGN_VM}"));
                dc.ha.rules.insert("site".into(), options);
            } else {
                dc.ha.groups.insert("site".into(), options);
            }
        });
        let before = affinities(&w);
        add_registered(&w, "web", in_ha(named));
        let vm = w.vm("web");
        let (_, options) = only(affinities(&w));
        match release {
            Release::New => assert_mentions(&options["resources"], &["vm:101", &vm.id.to_string()]),
            _ => assert_eq!(vm.ha_options["group"], "site"),
        }
        w.remove_machine("web");
        assert_eq!(affinities(&w), before);
    }
}

#[test]
fn a_token_without_the_privileges_for_ha_gets_a_warning_and_a_ready_machine() {
    let w = World::start(Version::V1Alpha2);
    w.add_machine("web", in_ha(json!({})));
    w.join("web");
    w.wait_event(w.px_machines(), "web", &["HANotChanged", "403"]);
    assert!(w.after_pass("web").holds("Ready"));
    w.remove_machine("web");
    assert!(!w.has_vm("web"));
}

#[test]
fn a_request_to_the_ha_manager_is_named_and_not_repeated_at_once() {
    for w in &World::both_versions() {
        w.add_ready("web");
        w.sim.edit(|dc| {
            dc.ha.is_paused = true;
            dc.vm_mut("web").ha = true;
            dc.vm_mut("web").power = Power::Stopped;
        });
        w.after_pass("web");
        for (command, earlier) in [("start", 1), ("stop", 0)] {
            w.wait_shown("web", "WaitingForHA", &[command, "ha-manager"]);
            w.wait_passes(w.px_machines(), "web", 3);
            assert_eq!(w.calls_about("web", command).len(), earlier + 1);
            w.sim.edit(|dc| dc.ha.is_paused = false);
            if command == "start" {
                w.wait_machine("web", |machine| machine.holds("Ready"));
                w.sim.edit(|dc| dc.ha.is_paused = true);
                w.begin_removal("web");
            }
        }
        w.wait_removed("web");
    }
}

#[test]
fn a_vm_stays_out_of_ha_while_its_group_or_rule_is_missing() {
    for release in [Release::Late8, Release::New] {
        let w = start(release);
        w.add_machine("web", in_ha(json!({"group": "site", "rule": "site"})));
        w.join("web");
        w.wait_event(w.px_machines(), "web", &["HANotChanged", "HA has no"]);
        assert!(!w.vm("web").ha);
    }
}

#[test]
fn a_vm_that_is_in_ha_already_is_put_into_its_group() {
    let w = start(Release::Late8);
    w.add_machine("web", in_ha(json!({})));
    w.wait_ready("web");
    w.sim.edit(|dc| dc.vm_mut("web").ha = true);
    w.join("web");
    wait_registered(&w, "web");
    let (name, _) = only(affinities(&w));
    assert_eq!(w.vm("web").ha_options.get("group"), Some(&name));
}

/// Replaces a registered machine's VM with a stranger's that is in HA, and deletes the machine.
fn remove_under_taken_id(w: &World, keeps_options: bool) {
    add_registered(w, "web", in_ha(json!({})));
    let vm = w.vm("web");
    let options = Some(vm.ha_options)
        .filter(|_| keeps_options)
        .unwrap_or_default();
    w.sim.edit(|dc| {
        let stranger = dc.add_vm(vm.id, NODES[0], "stranger");
        (stranger.ha, stranger.ha_options) = (true, options.clone());
    });
    w.remove_machine("web");
    let stranger = w.vm("stranger");
    assert_eq!((stranger.ha, stranger.ha_options), (true, options));
}

#[test]
fn a_machine_whose_id_is_taken_removes_its_group_or_rule_and_leaves_the_resource() {
    for release in [Release::Late8, Release::New] {
        let w = start(release);
        remove_under_taken_id(&w, false);
        assert_eq!(affinities(&w), []);
    }
}

#[test]
fn a_group_that_another_guest_uses_is_named_and_holds_no_deletion() {
    let w = start(Release::Late8);
    remove_under_taken_id(&w, true);
    let (name, _) = only(affinities(&w));
    w.wait_event(w.px_machines(), "web", &["HANotChanged", &name]);
}
