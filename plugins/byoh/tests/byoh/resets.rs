//! A released host is reset, or goes to nobody.

use super::*;

const AWAITS_SCRIPTS: &str = "K8sInstallationSecretUnavailable";
const INSTALLATION_FAILED: &str = "K8sComponentsInstallationFailed";
const JOIN_FAILED: &str = "CloudInitExecutionFailed";

#[derive(Debug, PartialEq)]
enum Fate {
    Reset,
    /// It goes to the next machine, since its agent has run nothing.
    Unused,
    Withheld,
}

fn delete_web(site: &mut Site) {
    site.delete("ByoMachine", "web");
    assert_eq!(site.web().outcome, Outcome::Done);
}

/// Does what the agent does about a release, and says whether that included a reset.
fn clean_up(site: &mut Site) -> bool {
    assert_eq!(site.annotation("h1", UNREGISTERING), "");
    let is_reset = site.host_condition("h1", INSTALLED)["status"] == "True";
    if is_reset {
        site.report("h1", INSTALLED, ABSENT);
    }
    site.report("h1", BOOTSTRAPPED, ABSENT);
    site.pass("ByoHost", "h1");
    site.patch("ByoHost", "h1", cleaned_up());
    site.patch("ByoHost", "h1", json!({"status": {"machineRef": null}}));
    is_reset
}

fn is_claimed_by_next(site: &mut Site) -> bool {
    site.pass("ByoMachine", "next");
    site.get("ByoHost", "h1")["status"]["machineRef"]["name"] == "next"
}

fn fate(site: &mut Site) -> Fate {
    let is_reset = clean_up(site);
    site.delete("ByoHost", "h2");
    site.add_machine("next", json!({}));
    if is_claimed_by_next(site) {
        assert!(!is_reset);
        return Fate::Unused;
    }
    site.pass("ByoHost", "h1");
    assert_eq!(is_claimed_by_next(site), is_reset);
    if is_reset {
        Fate::Reset
    } else {
        Fate::Withheld
    }
}

#[test]
fn a_host_goes_on_only_after_a_reset_or_if_its_agent_has_run_nothing() {
    for is_marked in [true, false] {
        for (installed, bootstrapped, has_scripts, expected) in [
            (Some(TRUE), Some(TRUE), true, Fate::Reset),
            (Some(TRUE), Some(JOIN_FAILED), true, Fate::Reset),
            // An agent that skips installation reports none.
            (None, Some(TRUE), false, Fate::Reset),
            (None, Some(JOIN_FAILED), false, Fate::Reset),
            (Some(ABSENT), Some(TRUE), false, Fate::Reset),
            (Some(AWAITS_SCRIPTS), None, false, Fate::Unused),
            (Some(INSTALLATION_FAILED), None, true, Fate::Withheld),
            // These agents may have died between the join and their report.
            (Some(AWAITS_SCRIPTS), None, true, Fate::Withheld),
            (Some(ABSENT), None, true, Fate::Withheld),
            (None, None, false, Fate::Withheld),
        ] {
            let mut site = Site::attached(json!({}));
            if !is_marked {
                site.unmark("h1");
            }
            for (type_, state) in [(INSTALLED, installed), (BOOTSTRAPPED, bootstrapped)] {
                if let Some(state) = state {
                    site.report("h1", type_, state);
                }
            }
            if has_scripts {
                site.patch(
                    "ByoHost",
                    "h1",
                    json!({"spec": {"installationSecret": {"name": "web"}}}),
                );
            }
            delete_web(&mut site);
            let case = (is_marked, installed, bootstrapped, has_scripts);
            assert_eq!(fate(&mut site), expected, "{case:?}");
        }
    }
}

#[test]
fn a_withheld_host_says_why_once_and_serves_again_when_its_owner_says_so() {
    let mut site = Site::with(&["h1"], json!({}));
    site.web();
    site.report("h1", INSTALLED, INSTALLATION_FAILED);
    delete_web(&mut site);
    clean_up(&mut site);
    assert_eq!(events(&site.pass("ByoHost", "h1")), ["ByoHost NeedsReset"]);
    let text = site.annotation("h1", NEEDS_RESET).to_string();
    assert!(
        text.contains("installation failed") && text.contains(NEEDS_RESET),
        "{text}"
    );
    let again = site.pass("ByoHost", "h1");
    assert_eq!((again.writes.len(), again.events.len()), (0, 0));

    site.add_machine("next", json!({}));
    let waiting = site.pass("ByoMachine", "next");
    assert!(
        waiting
            .message()
            .contains("default/h1 would, but needs a reset")
    );
    site.patch(
        "ByoHost",
        "h1",
        json!({"metadata": {"annotations": {NEEDS_RESET: null}}}),
    );
    assert!(site.host.wakes(&waiting));
    assert_eq!(site.pass("ByoHost", "h1").writes, []);
    assert!(is_claimed_by_next(&mut site));
}

#[test]
fn a_provisioned_machine_has_its_host_reset_though_a_restore_has_dropped_the_agents_report() {
    let mut site = Site::provisioned();
    site.patch("ByoHost", "h1", json!({"status": null}));
    delete_web(&mut site);
    assert_eq!(fate(&mut site), Fate::Reset);
}

#[test]
fn a_repeated_release_does_not_erase_the_agents_answer() {
    let mut site = Site::provisioned();
    site.delete("ByoMachine", "web");
    let management = site.host.management();
    management.fail_next(Verb::Patch, "ByoMachine", Fault::Unreachable);
    site.web();
    site.report("h1", INSTALLED, ABSENT);
    site.report("h1", BOOTSTRAPPED, ABSENT);
    let before = site.get("ByoHost", "h1");
    assert_eq!(site.web().outcome, Outcome::Done);
    assert_eq!(site.get("ByoHost", "h1"), before);
}

#[test]
fn a_host_that_an_earlier_release_or_a_person_has_released_is_reset_too() {
    let mut site = Site::provisioned();
    site.unmark("h1");
    site.patch("ByoHost", "h1", annotated(UNREGISTERING));
    site.pass("ByoHost", "h1");
    assert_eq!(site.host_condition("h1", INSTALLED)["status"], TRUE);
    delete_web(&mut site);
    assert_eq!(fate(&mut site), Fate::Reset);
}

#[test]
fn a_reset_before_the_claim_does_not_count_for_a_later_release_by_hand() {
    let mut site = Site::with(&["h1", "h2"], json!({}));
    site.report("h1", INSTALLED, ABSENT);
    site.web();
    site.patch("ByoHost", "h1", annotated(UNREGISTERING));
    assert_eq!(fate(&mut site), Fate::Withheld);
}

#[test]
fn a_host_whose_labels_were_removed_goes_to_nobody_until_its_agent_has_reset_it() {
    let mut site = Site::attached(json!({}));
    site.report("h1", BOOTSTRAPPED, TRUE);
    site.patch(
        "ByoHost",
        "h1",
        json!({"metadata": {"labels": null, "annotations": null}}),
    );
    site.delete("ByoHost", "h2");
    site.web();
    assert_eq!(site.claimed(), NONE);
    site.pass("ByoHost", "h1");
    assert!(
        site.annotation("h1", NEEDS_RESET)
            .to_string()
            .contains(UNREGISTERING)
    );

    site.patch("ByoHost", "h1", annotated(UNREGISTERING));
    site.pass("ByoHost", "h1");
    assert!(clean_up(&mut site));
    site.pass("ByoHost", "h1");
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
}

#[test]
fn a_host_that_registers_anew_after_a_move_is_withheld_beyond_its_machines_deletion() {
    let mut site = Site::with(&["h1"], json!({"providerID": "byoh://h1/abc123"}));
    let fresh = site.pass("ByoHost", "h1");
    site.web();
    assert!(site.host.wakes(&fresh));
    site.pass("ByoHost", "h1");

    site.delete("ByoMachine", "web");
    assert_eq!(events(&site.web()), ["ByoMachine ByoHostNotFound"]);
    site.pass("ByoHost", "h1");
    site.add_machine("next", json!({}));
    assert!(!is_claimed_by_next(&mut site));
    assert!(site.annotation("h1", UNREGISTERING).is_null());
}

#[test]
fn a_verdict_is_not_written_over_a_claim_that_came_between() {
    let mut site = Site::with(&["h1"], json!({}));
    site.patch("ByoHost", "h1", annotated(NEEDS_RESET));
    site.report("h1", INSTALLED, ABSENT);
    site.interfere("h1", labelled(json!({MACHINE: "default.rival"})));
    site.pass("ByoHost", "h1");
    assert_eq!(site.annotation("h1", NEEDS_RESET), "");
}
