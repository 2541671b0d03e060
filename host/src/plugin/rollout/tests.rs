use std::sync::Arc;

use serde_json::json;

use super::Action::*;
use super::Progress::Active;
use super::Role::{LastGood, Rollback, Wanted};
use super::canary::WAIT_TIMEOUT;
use super::history::Rejection;
use super::*;
use crate::capi::ServedKind;
use crate::kube::Resource;
use crate::plugin::error::Reason;
use crate::plugin::error::Reason::{Corrupt, MissingCrd, MissingSecret, Pulling, Unavailable};
use crate::reconcile::Settings;
use crate::sandbox::Description;
use crate::util::yaml;

const HOUR: Duration = Duration::from_secs(60 * 60);

/// `name` stands for a component.
fn manifest(name: &str, rest: &str) -> Manifest {
    let digest = Digest::of(name.as_bytes());
    Manifest::read(&format!("digest: {digest}\n{rest}"), None).unwrap()
}

fn stored(name: &str) -> StoredRevision {
    StoredRevision {
        manifest: manifest(name, ""),
        chunk_prefix: name.into(),
    }
}

fn checked(name: &str) -> Checked<()> {
    checked_with(name, "", None)
}

fn checked_with(name: &str, rest_of_manifest: &str, finalizer: Option<&str>) -> Checked<()> {
    let controller = json!({
        "group": "a.io", "kind": "Thing", "resource": "things", "versions": ["v1"],
        "role": "plain", "finalizer": finalizer,
    });
    let description =
        json!({"format": 1, "name": "a", "version": "1", "controllers": [controller]});
    let description = Description::parse(&description.to_string()).unwrap();
    let kind = Binding {
        spec: description.controllers[0].clone(),
        resource: Resource::new("a.io/v1", "Thing", "things", true).into(),
        served_kind: ServedKind::built_in(true),
        crd: None,
    };
    let revision = Revision {
        label: name.into(),
        manifest: manifest(name, rest_of_manifest),
        settings: Settings {
            json: "{}".into(),
            confined: BTreeMap::new(),
        },
        description,
        code: (),
    };
    Checked {
        revision: Arc::new(revision),
        kinds: vec![kind.into()],
    }
}

/// The progress of a load that has found its component compiled.
const CACHED: Progress<()> = Progress::Loading { compiling: None };

fn compiling() -> Progress<()> {
    let compiling = Some(Digest::of(b""));
    Progress::Loading { compiling }
}

fn failed(reason: Reason) -> Progress<()> {
    Progress::Failed(reason.because("the cause"))
}

fn names(text: &str) -> BTreeSet<String> {
    text.split_whitespace().map(String::from).collect()
}

/// A revision that serves the namespaces `served`, and has reached its limit in `at_limit`.
fn failing(at_limit: &str, served: Option<&str>) -> Failures {
    let trapped = |namespace| (namespace, "a trap".into());
    Failures {
        has_faulted: true,
        namespaces: names(at_limit),
        at_limit: names(at_limit).into_iter().map(trapped).collect(),
        served: served.map(names),
    }
}

struct Case {
    rollout: Rollout<()>,
    observed: Observed<()>,
}

impl Case {
    /// Nothing runs yet, and `new` is wanted. The rivals and the last good copy are dealt with.
    fn new_host() -> Self {
        let observed = Observed {
            now: Instant::now(),
            unix_time: 100 * HOUR,
            wanted: Ok(manifest("new", "")),
            canary: None,
            last_good: Some(stored("old")),
            stable_failures: Failures::default(),
            canary_failures: Failures::default(),
            progress: BTreeMap::new(),
            rivals: Some(Ok(())),
            saved: Some(Ok(())),
        };
        Self {
            rollout: Rollout::new(History::default()),
            observed,
        }
    }

    fn running(stable: Checked<()>) -> Self {
        let mut case = Self::new_host();
        case.rollout.stable = Some(stable);
        case
    }

    /// `new` has just replaced `old`.
    fn on_probation(new: Checked<()>) -> Self {
        let mut case = Self::running(new).with(Wanted, Active);
        case.save();
        case
    }

    /// `new` runs, and the canary `next` is wanted and runs for the selector `a=b`.
    fn with_canary(running: Option<Checked<()>>) -> Self {
        let mut case = Self::running(checked("new")).with(Wanted, Active);
        let selector = "a=b".parse().ok();
        case.rollout.canary = Some(Canary {
            running,
            selector,
            wait_until: None,
        });
        case.want_canary("next", "a=b");
        case
    }

    fn want_canary(&mut self, name: &str, selector: &str) {
        let invalid = |it: String| Reason::InvalidManifest.because(it);
        self.observed.canary = Some(CanarySpec {
            manifest: Ok(manifest(name, "")),
            selector: selector.parse().map_err(invalid),
        });
    }

    fn with(mut self, role: Role, progress: impl Into<Option<Progress<()>>>) -> Self {
        let entry = progress.into().map(|progress| (role, progress));
        self.observed.progress.extend(entry);
        self
    }

    /// Returns the plan that follows any change to the history.
    fn plan(&mut self) -> Vec<Action<()>> {
        if let [SetHistory(history)] = &self.rollout.plan(&self.observed)[..] {
            self.rollout.history = (**history).clone();
        }
        self.rollout.plan(&self.observed)
    }

    fn save(&mut self) {
        self.observed.saved = None;
        let [SaveLastGood(history)] = &self.plan()[..] else {
            panic!("expected a save, not {:?}", self.plan());
        };
        self.rollout.history = (**history).clone();
        self.observed.saved = Some(Ok(()));
    }

    /// The reasons of `Ready`, `Serving` and any `Canary`.
    fn reasons(&self) -> String {
        if self.observed.is_status_pending() {
            return "unchanged".into();
        }
        let all = self.rollout.conditions(&self.observed, &[], true);
        let all = [all.ready, all.serving].into_iter().chain(all.canary);
        Vec::from_iter(all.map(|it| it.reason)).join(" ")
    }
}

fn from_manifest(name: &str) -> Origin {
    Origin::Manifest(manifest(name, "").into())
}

fn from_copy(name: &str) -> Origin {
    Origin::Stored(stored(name).into())
}

#[test]
fn the_wanted_revision_is_activated_once_checked_and_the_last_good_one_only_if_that_fails() {
    let new = checked("new");
    let from_old = || vec![Prepare(LastGood, from_copy("old"))];
    let keep_old = vec![Prepare(LastGood, Origin::Stable)];
    let ready = Progress::Checked(new.clone());
    for (is_running, progress, expected) in [
        (false, None, vec![Prepare(Wanted, from_manifest("new"))]),
        (false, Some(compiling()), vec![]),
        (false, Some(failed(Pulling)), from_old()),
        (false, Some(failed(Corrupt)), from_old()),
        (true, Some(compiling()), vec![]),
        (true, Some(failed(Corrupt)), keep_old),
        (true, Some(ready), vec![Activate(Wanted, new)]),
        (true, Some(Active), vec![]),
    ] {
        let mut case = Case::new_host().with(Wanted, progress);
        case.rollout.stable = is_running.then(|| checked("old"));
        assert_eq!(case.plan(), expected);
    }
}

#[test]
fn the_status_says_why_the_wanted_revision_does_not_run_and_what_runs_instead() {
    for (is_running, progress, has_rival, reasons) in [
        (true, Active, false, "Running Running"),
        (true, CACHED, false, "unchanged"),
        (true, compiling(), false, "Compiling Running"),
        (false, compiling(), false, "Compiling Stopped"),
        (true, failed(Corrupt), false, "Corrupt LastGood"),
        (false, failed(MissingCrd), false, "MissingCRD Stopped"),
        (true, Active, true, "RivalActive RivalActive"),
        (true, failed(Corrupt), true, "Corrupt RivalActive"),
    ] {
        let mut case = Case::new_host().with(Wanted, progress);
        case.rollout.stable = is_running.then(|| checked("old"));
        if has_rival {
            case.observed.rivals = Some(Err(Reason::RivalActive.because("")));
        }
        assert_eq!(case.reasons(), reasons);
        let is_polled = case.rollout.needs_polling(&case.observed);
        assert_eq!(is_polled, reasons.contains("MissingCRD"), "{reasons}");
    }
}

#[test]
fn a_probation_begins_when_no_rival_is_active_and_the_previous_revision_is_kept_until_it_ends() {
    let mut case = Case::running(checked("new")).with(Wanted, Active);
    case.observed.rivals = None;
    assert_eq!(case.plan(), [CheckRivals]);
    for (rivals, left) in [
        (Err(Reason::RivalActive.because("")), Some(HOUR)),
        (Ok(()), Some(HOUR)),
        (Ok(()), None),
    ] {
        case.observed.unix_time += 2 * HOUR;
        case.observed.rivals = Some(rivals);
        case.save();
        assert_eq!(case.rollout.next_deadline(&case.observed), left);
        assert_eq!(case.rollout.history.previous, left.map(|_| stored("old")));
    }
}

#[test]
fn the_whole_plugin_is_rolled_back_only_on_probation_and_with_every_namespace() {
    let whole = || vec![Prepare(Rollback, from_copy("old"))];
    let beside = || vec![Prepare(Role::Previous, from_copy("old"))];
    let disabled = "rollback: {enabled: false}";
    for (rest_of_manifest, hours, failures, expected, rolled_back) in [
        ("", 0, Failures::default(), vec![], ""),
        ("", 0, failing("", None), beside(), ""),
        ("", 0, failing("a", Some("a b")), beside(), "a"),
        ("", 0, failing("a", None), beside(), "a"),
        ("", 0, failing("a b", Some("a b")), whole(), "a b"),
        ("", 2, failing("a", Some("a")), beside(), ""),
        (disabled, 0, failing("a", Some("a")), vec![], ""),
    ] {
        let mut case = Case::on_probation(checked_with("new", rest_of_manifest, None));
        case.observed.unix_time += hours * HOUR;
        case.observed.stable_failures = failures;
        assert_eq!(case.plan(), expected);
        let namespaces = case.rollout.history.partial.map(|it| it.namespaces);
        assert_eq!(namespaces.unwrap_or_default(), names(rolled_back));
    }
}

#[test]
fn a_revision_that_was_rolled_back_is_refused_until_its_manifest_changes() {
    let mut case = Case::on_probation(checked("new"));
    case.observed.stable_failures = failing("a", Some("a"));
    case = case.with(Rollback, failed(Reason::FinalizerInUse));
    case.plan();
    assert_eq!(case.reasons(), "RollbackFailed LastGood");

    case = case.with(Rollback, Progress::Checked(checked("old")));
    let Some(RollBack(old, rejection)) = case.plan().pop() else {
        panic!("expected a rollback");
    };
    for (rest_of_manifest, is_refused) in [
        ("", true),
        ("source: {chunks: 2}", true),
        ("limits: {slots: 1}", false),
    ] {
        let mut case = Case::running(old.clone());
        case.rollout.history.rejected = Some(rejection.clone());
        case.observed.wanted = Ok(manifest("new", rest_of_manifest));
        let keeps_old = case.plan() == [Prepare(LastGood, Origin::Stable)];
        assert_eq!(keeps_old, is_refused);
        assert_eq!(case.reasons() == "RolledBack LastGood", is_refused);
        assert_eq!(case.rollout.history.rejected.is_some(), is_refused);
    }
}

#[test]
fn a_revision_that_has_failed_is_not_what_its_successor_is_rolled_back_to() {
    let once_in_a = |served| Failures {
        at_limit: BTreeMap::new(),
        ..failing("a", Some(served))
    };
    for (failures, previous) in [
        (once_in_a("a b"), "new"),
        (once_in_a("a"), "old"),
        (failing("a", Some("a b")), "old"),
    ] {
        let mut case = Case::on_probation(checked("new"));
        case.observed.stable_failures = failures;
        case.plan();
        case.rollout.stable = Some(checked("newer"));
        case.observed.stable_failures = Failures::default();
        case.observed.last_good = Some(stored("new"));
        case.save();
        assert_eq!(case.rollout.history.previous, Some(stored(previous)));
    }
}

#[test]
fn a_warning_says_what_the_previous_revision_cannot_do() {
    let checked = |finalizer| Progress::Checked(checked_with("old", "", finalizer));
    let partly = "PartlyRolledBack";
    let not_loaded = "does not load: the cause";
    for (at_limit, progress, reason, words) in [
        ("", failed(MissingSecret), "NoRollback", not_loaded),
        ("a", failed(MissingSecret), partly, not_loaded),
        ("a", failed(Unavailable), partly, "serves there"),
        ("a", checked(Some("a.io/f")), partly, "serves there"),
        ("a", checked(None), partly, "same role and finalizer"),
    ] {
        let new = checked_with("new", "", Some("a.io/f"));
        let mut case = Case::on_probation(new).with(Role::Previous, progress);
        case.observed.stable_failures = failing(at_limit, Some("a b"));
        if let Some(SetPrevious(previous)) = case.plan().pop() {
            case.rollout.previous = previous;
        }
        assert_eq!(case.plan(), []);
        let warning = case.rollout.warnings().remove(0);
        assert_eq!(warning.reason, reason);
        assert!(warning.message.contains(words), "{warning}");
    }
}

#[test]
fn on_a_new_host_a_canarys_clusters_wait_until_its_load_is_decided() {
    let mut case = Case::new_host();
    case.want_canary("next", "a=b");
    let deadline = case.observed.now + WAIT_TIMEOUT;
    assert_eq!(case.plan(), [AddCanary(Some(deadline))]);
    case.rollout.stable = Some(checked("new"));
    assert_eq!(case.plan(), [AddCanary(None)]);

    for (progress, time_left, keeps_waiting) in [
        (compiling(), Duration::ZERO, true),
        (failed(Pulling), HOUR, true),
        (failed(Pulling), Duration::ZERO, false),
        (failed(Reason::PullFailed), HOUR, false),
        (Active, HOUR, false),
    ] {
        let mut case = Case::with_canary(None).with(Role::Canary, progress);
        case.rollout.canary.as_mut().unwrap().wait_until = Some(case.observed.now + time_left);
        let expected = (!keeps_waiting).then_some(StopWaitingForCanary);
        assert_eq!(case.plan(), Vec::from_iter(expected));
    }
}

#[test]
fn a_canary_keeps_its_clusters_while_it_loads_for_a_new_selector() {
    let next = checked("next");
    let select = |text: &str| SelectClusters(text.parse().ok());
    let prepare = Prepare(Role::Canary, from_manifest("next"));
    let ready = Progress::Checked(next.clone());
    let start = StartCanary(next.clone());
    for (selector, progress, expected) in [
        ("c=d", None, vec![prepare]),
        ("c=d", Some(CACHED), vec![]),
        ("c=d", Some(ready), vec![select("c=d"), start]),
        ("c=d", Some(failed(Corrupt)), vec![select("c=d")]),
        ("a=b", Some(failed(Corrupt)), vec![]),
        ("a: b", None, vec![SelectClusters(None)]),
    ] {
        let mut case = Case::with_canary(Some(next.clone())).with(Role::Canary, progress);
        case.want_canary("next", selector);
        assert_eq!(case.plan(), expected);
    }
}

#[test]
fn a_canary_ends_when_it_is_promoted_or_has_failed_in_all_of_its_namespaces() {
    let both = "grants: {http: ['https://a.example', 'https://b.example']}";
    let reordered = "grants: {http: ['https://b.example', 'https://a.example']}";
    let none = Failures::default;
    for (stable, finalizer, failures, reason) in [
        (("new", both), None, failing("a", Some("a b")), "Running"),
        (("new", both), None, failing("a", Some("a")), "RolledBack"),
        (("new", both), Some("a.io/f"), none(), "CanaryMismatch"),
        (("next", ""), None, none(), "Running"),
        (("next", reordered), None, none(), "Promoted"),
    ] {
        let canary = checked_with("next", both, finalizer);
        let mut case = Case::with_canary(Some(canary)).with(Role::Canary, Active);
        case.observed.canary.as_mut().unwrap().manifest = Ok(manifest("next", both));
        case.rollout.stable = Some(checked_with(stable.0, stable.1, None));
        case.observed.canary_failures = failures;
        if let Some(RejectCanary(rejection)) = case.plan().pop() {
            case.rollout.history.rejected_canary = Some(rejection);
        }
        assert_eq!(case.reasons(), format!("Running Running {reason}"));

        case.observed.canary = None;
        assert_eq!(case.plan(), [RemoveCanary]);
        assert_eq!(case.rollout.history, History::default());
    }
}

#[test]
fn a_history_keeps_the_keys_that_earlier_releases_stored() {
    let digest = Digest::of(b"");
    let partial = json!({"manifest": digest, "namespaces": ["a"], "lastStrike": "a trap"});
    let rejection = json!(Rejection::of_promoted(&checked("next").revision));
    let stored = json!({
        "previous": {"manifest": manifest("old", ""), "chunkPrefix": "old"},
        "component": digest, "since": 1, "suspect": digest,
        "rejected": {"manifest": digest, "message": "", "promoted": false},
        "rejectedCanary": rejection, "partial": partial, "partialCanary": partial,
    });
    let history: History = yaml::read(&stored.to_string()).unwrap();
    assert_eq!(json!(history), stored);
}
