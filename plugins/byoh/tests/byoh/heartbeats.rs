//! No machine gets a host whose agent's heartbeat has stopped.

use std::time::Duration;

use capwasm_sdk::{secs, time};

use super::*;

const CONNECTED: &str = "AgentConnected";

/// The fake host's time when a test begins.
const START: &str = "2026-01-01T00:00:00Z";

/// A free host `h1`, with the clock of its computer.
struct Computer {
    fixture: Fixture,
    clock: Duration,
}

impl Computer {
    fn new(settings: Value, clock: &str) -> Self {
        let mut fixture = Fixture::new(settings);
        fixture.add_host("h1");
        let clock = time::parse(clock).unwrap();
        let mut computer = Self { fixture, clock };
        computer.beat();
        computer
    }

    fn beat(&mut self) {
        let status = json!({"lastHeartbeatTime": time::format(self.clock)});
        self.fixture
            .patch("ByoHost", "h1", json!({"status": status}));
    }

    /// Lets time go by, and runs the host's pass.
    fn pass_after(&mut self, seconds: u64) -> Report {
        self.advance(seconds);
        self.fixture.pass("ByoHost", "h1")
    }

    fn advance(&mut self, seconds: u64) {
        self.clock += secs(seconds);
        self.fixture.host.advance(secs(seconds));
    }

    fn is_connected(&mut self) -> bool {
        self.fixture.host_condition("h1", CONNECTED)["status"] == TRUE
    }
}

#[test]
fn a_host_whose_heartbeat_has_stopped_goes_to_no_machine_until_the_next_one() {
    let mut computer = Computer::new(json!({}), START);
    assert_eq!(computer.pass_after(20).requeue_after, Some(secs(100)));
    assert_eq!(
        events(&computer.pass_after(100)),
        ["ByoHost AgentDisconnected"]
    );
    assert!(!computer.is_connected());
    let again = computer.pass_after(600);
    assert_eq!((again.writes.len(), again.events.len()), (0, 0));

    computer.fixture.add_machine("web", json!({}));
    let waiting = computer.fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");
    let message = waiting.message();
    assert!(
        message.contains("default/h1 would, but its agent's heartbeat"),
        "{message}"
    );

    computer.beat();
    computer.pass_after(0);
    assert!(computer.is_connected() && computer.fixture.host.wakes(&waiting));
    computer.fixture.assert_provisions_on("h1");
}

#[test]
fn a_machine_passes_over_a_dead_host_that_has_had_no_pass_and_takes_one_without_heartbeats() {
    let mut computer = Computer::new(json!({}), START);
    computer.advance(120);
    let mut fixture = computer.fixture;
    fixture.add_host("h2");
    fixture.add_machine("web", json!({}));
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h2"]);
}

#[test]
fn a_wrong_clock_neither_hides_a_live_agent_nor_a_dead_one() {
    for clock in [START, "2025-12-31T12:00:00Z", "2026-01-01T12:00:00Z"] {
        let mut computer = Computer::new(json!({}), clock);
        computer.pass_after(0);
        for beat in 1..10 {
            computer.advance(30);
            computer.beat();
            let writes = computer.pass_after(0).writes;
            assert!(computer.is_connected(), "{clock}");
            assert!(beat == 1 || writes.is_empty(), "{clock}: {writes:?}");
        }
        computer.pass_after(119);
        assert!(computer.is_connected(), "{clock}");
        computer.pass_after(1);
        assert!(!computer.is_connected(), "{clock}");
    }
}

#[test]
fn heartbeats_wake_no_machine_and_an_attached_host_stays_with_its_machine() {
    let mut computer = Computer::new(json!({}), START);
    computer.fixture.add_machine("web", json!({}));
    computer.fixture.assert_provisions_on("h1");
    let settled = computer.fixture.reconcile_web();
    computer.advance(30);
    computer.beat();
    assert!(!computer.fixture.host.wakes(&settled));

    computer.pass_after(600);
    assert_eq!(computer.fixture.reconcile_web().outcome, Outcome::Done);
    assert_eq!(computer.fixture.host_ready()["status"], TRUE);
}

#[test]
fn a_host_serves_again_once_its_owner_has_removed_the_last_heartbeat() {
    let mut computer = Computer::new(json!({}), START);
    computer.pass_after(120);
    let mut fixture = computer.fixture;
    fixture.patch(
        "ByoHost",
        "h1",
        json!({"status": {"lastHeartbeatTime": null}}),
    );
    fixture.pass("ByoHost", "h1");
    assert!(fixture.host_condition("h1", CONNECTED).is_null());
    fixture.add_machine("web", json!({}));
    fixture.assert_provisions_on("h1");
}

#[test]
fn the_timeout_is_a_setting_that_cannot_be_zero() {
    let mut computer = Computer::new(json!({"heartbeatTimeoutSeconds": "600"}), START);
    assert_eq!(computer.pass_after(120).requeue_after, Some(secs(480)));

    let zero = json!({"heartbeatTimeoutSeconds": 0});
    let error = FakeHost::new(capwasm_byoh::plugin, zero).err().unwrap();
    assert!(
        error.to_string().contains("heartbeatTimeoutSeconds"),
        "{error}"
    );
}
