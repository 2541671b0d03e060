//! A released host goes to no other machine until it has been reset.

use super::*;

const AWAITS_SCRIPTS: &str = "K8sInstallationSecretUnavailable";
const INSTALLATION_FAILED: &str = "K8sComponentsInstallationFailed";
const JOIN_FAILED: &str = "CloudInitExecutionFailed";

#[derive(Debug, PartialEq)]
enum AfterRelease {
    Reset,
    /// The host goes to the next machine, since its agent has run nothing.
    Unused,
    Withheld,
}

fn delete_web(fixture: &mut Fixture) {
    fixture.delete("ByoMachine", "web");
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
}

/// Does what the agent does about a release, and says whether that included a reset.
fn clean_up(fixture: &mut Fixture) -> bool {
    assert_eq!(fixture.annotation("h1", UNREGISTERING), "");
    let is_reset = fixture.host_condition("h1", INSTALLED)["status"] == "True";
    if is_reset {
        fixture.report("h1", INSTALLED, NODE_ABSENT);
    }
    fixture.report("h1", BOOTSTRAPPED, NODE_ABSENT);
    fixture.pass("ByoHost", "h1");
    fixture.patch("ByoHost", "h1", cleaned_up());
    fixture.patch("ByoHost", "h1", json!({"status": {"machineRef": null}}));
    is_reset
}

fn is_claimed_by_next(fixture: &mut Fixture) -> bool {
    fixture.pass("ByoMachine", "next");
    fixture.get("ByoHost", "h1")["status"]["machineRef"]["name"] == "next"
}

fn state_after_release(fixture: &mut Fixture) -> AfterRelease {
    let is_reset = clean_up(fixture);
    fixture.delete("ByoHost", "h2");
    fixture.add_machine("next", json!({}));
    if is_claimed_by_next(fixture) {
        assert!(!is_reset);
        return AfterRelease::Unused;
    }
    fixture.pass("ByoHost", "h1");
    assert_eq!(is_claimed_by_next(fixture), is_reset);
    if is_reset {
        AfterRelease::Reset
    } else {
        AfterRelease::Withheld
    }
}

#[test]
fn a_host_is_reused_only_after_a_reset_or_if_its_agent_has_run_nothing() {
    for is_marked in [true, false] {
        for (installed, bootstrapped, has_scripts, expected) in [
            (Some(TRUE), Some(TRUE), true, AfterRelease::Reset),
            (Some(TRUE), Some(JOIN_FAILED), true, AfterRelease::Reset),
            // An agent that skips installation reports none.
            (None, Some(TRUE), false, AfterRelease::Reset),
            (None, Some(JOIN_FAILED), false, AfterRelease::Reset),
            (Some(NODE_ABSENT), Some(TRUE), false, AfterRelease::Reset),
            (Some(AWAITS_SCRIPTS), None, false, AfterRelease::Unused),
            (
                Some(INSTALLATION_FAILED),
                None,
                true,
                AfterRelease::Withheld,
            ),
            // These agents may have died between the join and their report.
            (Some(AWAITS_SCRIPTS), None, true, AfterRelease::Withheld),
            (Some(NODE_ABSENT), None, true, AfterRelease::Withheld),
            (None, None, false, AfterRelease::Withheld),
        ] {
            let mut fixture = Fixture::attached(json!({}));
            if !is_marked {
                fixture.remove_mark("h1");
            }
            for (type_, state) in [(INSTALLED, installed), (BOOTSTRAPPED, bootstrapped)] {
                if let Some(state) = state {
                    fixture.report("h1", type_, state);
                }
            }
            if has_scripts {
                fixture.patch(
                    "ByoHost",
                    "h1",
                    json!({"spec": {"installationSecret": {"name": "web"}}}),
                );
            }
            delete_web(&mut fixture);
            let case = (is_marked, installed, bootstrapped, has_scripts);
            assert_eq!(state_after_release(&mut fixture), expected, "{case:?}");
        }
    }
}

#[test]
fn a_withheld_host_says_why_once_and_serves_again_when_its_owner_says_so() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    fixture.reconcile_web();
    fixture.report("h1", INSTALLED, INSTALLATION_FAILED);
    delete_web(&mut fixture);
    clean_up(&mut fixture);
    assert_eq!(
        events(&fixture.pass("ByoHost", "h1")),
        ["ByoHost NeedsReset"]
    );
    let text = fixture.annotation("h1", NEEDS_RESET).to_string();
    assert!(
        text.contains("installation failed") && text.contains(NEEDS_RESET),
        "{text}"
    );
    let again = fixture.pass("ByoHost", "h1");
    assert_eq!((again.writes.len(), again.events.len()), (0, 0));

    fixture.add_machine("next", json!({}));
    let waiting = fixture.pass("ByoMachine", "next");
    assert!(
        waiting
            .message()
            .contains("default/h1 would, but needs a reset")
    );
    fixture.patch(
        "ByoHost",
        "h1",
        json!({"metadata": {"annotations": {NEEDS_RESET: null}}}),
    );
    assert!(fixture.host.wakes(&waiting));
    assert_eq!(fixture.pass("ByoHost", "h1").writes, []);
    assert!(is_claimed_by_next(&mut fixture));
}

#[test]
fn a_provisioned_machine_has_its_host_reset_though_a_restore_has_dropped_the_agents_report() {
    let mut fixture = Fixture::provisioned();
    fixture.patch("ByoHost", "h1", json!({"status": null}));
    delete_web(&mut fixture);
    assert_eq!(state_after_release(&mut fixture), AfterRelease::Reset);
}

#[test]
fn a_repeated_release_does_not_erase_the_agents_answer() {
    let mut fixture = Fixture::provisioned();
    fixture.delete("ByoMachine", "web");
    let management = fixture.host.management();
    management.fail_next(Verb::Patch, "ByoMachine", Fault::Unreachable);
    fixture.reconcile_web();
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.report("h1", BOOTSTRAPPED, NODE_ABSENT);
    let before = fixture.get("ByoHost", "h1");
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
    assert_eq!(fixture.get("ByoHost", "h1"), before);
}

#[test]
fn a_host_that_an_earlier_release_or_a_person_has_released_is_reset_too() {
    let mut fixture = Fixture::provisioned();
    fixture.remove_mark("h1");
    fixture.patch("ByoHost", "h1", annotated(UNREGISTERING));
    fixture.pass("ByoHost", "h1");
    assert_eq!(fixture.host_condition("h1", INSTALLED)["status"], TRUE);
    delete_web(&mut fixture);
    assert_eq!(state_after_release(&mut fixture), AfterRelease::Reset);
}

#[test]
fn a_reset_before_the_claim_does_not_count_for_a_later_release_by_hand() {
    let mut fixture = Fixture::with(&["h1", "h2"], json!({}));
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.reconcile_web();
    fixture.patch("ByoHost", "h1", annotated(UNREGISTERING));
    assert_eq!(state_after_release(&mut fixture), AfterRelease::Withheld);
}

#[test]
fn a_host_whose_labels_were_removed_goes_to_nobody_until_its_agent_has_reset_it() {
    let mut fixture = Fixture::attached(json!({}));
    fixture.report("h1", BOOTSTRAPPED, TRUE);
    fixture.patch(
        "ByoHost",
        "h1",
        json!({"metadata": {"labels": null, "annotations": null}}),
    );
    fixture.delete("ByoHost", "h2");
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), NONE);
    fixture.pass("ByoHost", "h1");
    assert!(
        fixture
            .annotation("h1", NEEDS_RESET)
            .to_string()
            .contains(UNREGISTERING)
    );

    fixture.patch("ByoHost", "h1", annotated(UNREGISTERING));
    fixture.pass("ByoHost", "h1");
    assert!(clean_up(&mut fixture));
    fixture.pass("ByoHost", "h1");
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
}

#[test]
fn a_host_that_registers_again_after_a_move_is_withheld_beyond_its_machines_deletion() {
    let mut fixture = Fixture::with(&["h1"], json!({"providerID": "byoh://h1/abc123"}));
    let fresh = fixture.pass("ByoHost", "h1");
    fixture.reconcile_web();
    assert!(fixture.host.wakes(&fresh));
    fixture.pass("ByoHost", "h1");

    fixture.delete("ByoMachine", "web");
    assert_eq!(
        events(&fixture.reconcile_web()),
        ["ByoMachine ByoHostNotFound"]
    );
    fixture.pass("ByoHost", "h1");
    fixture.add_machine("next", json!({}));
    assert!(!is_claimed_by_next(&mut fixture));
    assert!(fixture.annotation("h1", UNREGISTERING).is_null());
}

#[test]
fn the_reset_annotation_is_not_removed_from_a_host_that_was_claimed_meanwhile() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    fixture.patch("ByoHost", "h1", annotated(NEEDS_RESET));
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.patch_before_next_write("h1", labelled(json!({MACHINE: "default.rival"})));
    fixture.pass("ByoHost", "h1");
    assert_eq!(fixture.annotation("h1", NEEDS_RESET), "");
}
