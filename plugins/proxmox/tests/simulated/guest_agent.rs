//! Tests of the proof that a guest has read its ISO, and of guests that cannot give the usual one.

use crate::world::*;

const WAITING: &str = "WaitingForCloudInit";

fn with_guest(change: impl FnOnce(&mut Guest)) -> World {
    let w = World::new_installation(Version::V1Alpha2, Release::New);
    w.sim.edit(|dc| change(dc.guest_mut(TEMPLATE)));
    w
}

/// Adds a machine whose guest sees no drive when it boots.
fn add_blind(w: &World, owner: Value) {
    let start = w.inject("blind", "start", Effect::HoldTask);
    w.add_machine_to(MAIN, "blind", json!({}), owner);
    w.wait_hits(&start, 1);
    w.sim.edit(|dc| {
        let vm = dc.vm_mut("blind").set("machine", "q35");
        vm.system = System::DebianCloud;
    });
}

#[test]
fn cloud_init_that_is_disabled_or_done_without_the_iso_is_no_success() {
    for has_fallback_source in [false, true] {
        let w = with_guest(|vm| vm.has_fallback_source = has_fallback_source);
        add_blind(&w, json!({}));
        let machine = w.wait_shown("blind", "BootstrapDataNotRead", &["NoCloud"]);
        assert!(!w.is_ready(&machine));
    }
}

#[test]
fn an_ignition_guest_is_not_asked_about_cloud_init_but_must_have_read_its_iso() {
    let w = with_guest(|vm| vm.system = System::Flatcar);
    w.add_machine_to(MAIN, "flatcar", json!({}), w.with_ignition());
    w.wait_ready("flatcar");
    assert_eq!(w.calls_about("flatcar", "agent-exec"), []);

    add_blind(&w, w.with_ignition());
    w.wait_shown("blind", WAITING, &["has not read its ISO"]);
}

#[test]
fn a_guest_that_runs_no_commands_is_judged_by_its_address() {
    let by_the_agent = with_guest(|vm| vm.agent = Agent::ExecForbidden);
    let by_the_token = with_guest(|_| {});
    let lacks = ["VM.GuestAgent.Unrestricted"].into();
    by_the_token
        .sim
        .edit(|dc| dc.token_mut(TOKEN).lacks = lacks);
    for w in [by_the_agent, by_the_token] {
        w.add_ready("web");
        assert_eq!(w.warnings("web"), ["CloudInitNotChecked"]);
        add_blind(&w, json!({}));
        w.wait_shown("blind", WAITING, &["has not read its ISO"]);
    }
}

#[test]
fn a_clone_gets_the_agents_device_and_an_older_vm_without_it_is_named() {
    let w = with_guest(|vm| {
        vm.unset("agent");
    });
    w.add_ready("new");

    let start = w.inject("old", "start", Effect::HoldTask);
    w.add_machine("old", json!({}));
    w.wait_hits(&start, 1);
    w.sim.edit(|dc| {
        dc.vm_mut("old").unset("agent");
    });
    start.lift();
    w.wait_shown("old", WAITING, &["agent: 1", "skipQemuGuestAgent"]);
    assert_eq!(w.calls_about("old", "agent-osinfo"), []);
}

#[test]
fn a_silent_agent_is_named_and_asked_less_and_less_often() {
    let w = with_guest(|vm| vm.agent = Agent::NotRunning);
    w.add_machine("web", json!({}));
    w.wait_shown("web", WAITING, &["not answering", "skipQemuGuestAgent"]);
    let questions = || w.calls_about("web", "agent-osinfo").len();
    let started = w.elapsed();
    w.after_pass("web");
    assert_eq!(questions(), 1);
    w.wait_until("eight questions", || questions() == 8);
    let seconds = (w.elapsed() - started).as_secs_f64().round();
    assert_eq!(seconds, f64::from(10 + 20 + 30 + 40 + 50 + 60 + 60));
    w.sim.edit(|dc| dc.vm_mut("web").agent = Agent::Running);
    w.wait_ready("web");
}

#[test]
fn a_token_that_may_not_ask_the_agent_is_told_the_privilege_and_the_way_around() {
    for (release, privileges) in [
        (Release::Late8, &["VM.Monitor"][..]),
        (
            Release::New,
            &["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"],
        ),
    ] {
        let w = World::new_installation(Version::V1Alpha2, release);
        w.sim
            .edit(|dc| dc.token_mut(TOKEN).lacks.extend(privileges));
        w.add_machine("web", json!({}));
        let machine = w.wait_shown(
            "web",
            WAITING,
            &[privileges[0], "checks.skipQemuGuestAgent"],
        );
        assert!(!w.is_ready(&machine));
        w.sim.edit(|dc| dc.token_mut(TOKEN).lacks.clear());
        w.wait_ready("web");
    }
}
