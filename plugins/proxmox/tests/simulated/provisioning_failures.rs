//! Tests of tasks and calls that fail while a VM is provisioned.

use capwasm_sdk::secs;

use crate::world::*;

#[test]
fn a_failed_resize_keeps_the_vm_off() {
    for w in &World::both_versions() {
        let failure = w.inject("failed", "resize", Effect::FailTask);
        w.add_machine("failed", with_disk(20));
        let reason = w.pick("TaskFailure", "TaskFailed");
        let machine = w.wait_shown("failed", reason, &["injected failure"]);
        let failed_at = w.elapsed();
        w.wait_until("a second attempt", || {
            w.calls_about("failed", "resize").len() == 2
        });
        assert!(w.elapsed() - failed_at >= secs(60), "six poll periods");
        w.wait_hits(&failure, 2);
        assert_ne!(machine.text("/status/retryAfter"), "");
        assert_not_failed(&machine);
        assert_eq!(w.calls_about("failed", "start"), []);

        failure.lift();
        let machine = w.wait_ready("failed");
        assert_eq!(machine.text("/status/retryAfter"), "");
        assert_eq!(machine.text("/status/taskRef"), "");
        assert_booted_once_with_its_disk(w, "failed");
    }
}

#[test]
fn a_slow_resize_keeps_the_vm_off() {
    for w in &World::both_versions() {
        let task = w.inject("slow", "resize", Effect::HoldTask);
        w.add_machine("slow", with_disk(20));
        w.wait_hits(&task, 1);
        w.after_pass("slow");
        assert_eq!(w.changes_to("slow").pop().as_deref(), Some("resize"));
        task.lift();
        w.wait_ready("slow");
        assert_booted_once_with_its_disk(w, "slow");
    }
}

fn assert_tasks_are_not_repeated(w: &World, name: &str, effect: Effect) {
    let commands = ["clone", "resize", "upload", "start"];
    let faults = commands.map(|command| w.inject_once(name, command, effect));
    w.add_machine(name, with_disk(20));
    w.wait_ready(name);
    assert_eq!(
        faults.each_ref().map(|fault| fault.hits()),
        [1; 4],
        "{name}"
    );
    for command in ["clone", "resize", "start"] {
        assert_eq!(w.calls_about(name, command).len(), 1, "{name} {command}");
    }
    assert_booted_once_with_its_disk(w, name);
}

fn assert_booted_once_with_its_disk(w: &World, name: &str) {
    let boots = w.vm(name).boots;
    assert_eq!(boots.len(), 1, "{name}");
    assert_mentions(&boots[0].config["scsi0"], &["size=20G"]);
    assert!(boots[0].iso.is_some(), "{name}");
}

fn assert_refused_call_is_retried(w: &World, command: &str, reason: &str) {
    let name = &format!("no-{command}");
    let refusal = w.inject(name, command, Effect::Fail(500));
    w.add_machine(name, json!({}));
    assert_not_failed(&w.wait_shown(name, reason, &["500"]));
    refusal.lift();
    w.wait_ready(name);
}

#[test]
fn a_forbidden_upload_is_reported_and_retried() {
    for w in &World::both_versions() {
        const LIMITED: &str = "capi@pve!limited";
        w.sim
            .edit(|dc| dc.add_token(LIMITED).lacks = ["Datastore.AllocateTemplate"].into());
        w.write_secret("limited", w.sim.secret_of(LIMITED));
        w.add_cluster("limited", json!({"credentialsRef": {"name": "limited"}}));
        w.add_machine_to("limited", "forbidden", json!({}), json!({}));
        let shown = w.wait_shown("forbidden", "NoISOStorage", &["Datastore.AllocateTemplate"]);
        assert_not_failed(&shown);
        assert_eq!(w.vm("forbidden").power, Power::Stopped);
        let refusal = w.inject("forbidden", "upload", Effect::Fail(403));
        w.sim.edit(|dc| dc.token_mut(LIMITED).lacks.clear());
        w.wait_shown("forbidden", "PermissionDenied", &["403", "upload"]);
        refusal.lift();
        w.wait_ready("forbidden");
    }
}

/// One machine's attempt must not trigger the other's, or the two would retry without a pause.
#[test]
fn refused_clones_are_retried_after_a_delay() {
    for w in &World::both_versions() {
        const ATTEMPTS: usize = 5;
        let names = ["first", "second"];
        let refusals = names.map(|name| w.inject(name, "clone", Effect::Fail(403)));
        for name in names {
            w.add_machine(name, json!({}));
        }
        w.wait_hits(&refusals[1], 1);
        let started = w.elapsed();
        let earlier = refusals[1].hits();
        w.wait_hits(&refusals[1], earlier + ATTEMPTS);
        assert!(
            w.elapsed() - started >= secs(10) * ATTEMPTS as u32,
            "one poll period each"
        );
        drop(refusals);
        for name in names {
            w.wait_ready(name);
        }
    }
}

#[test]
fn a_machine_stays_ready_while_its_iso_cannot_go() {
    for w in &World::both_versions() {
        let refusal = w.inject("keeper", "delete-volume", Effect::Fail(403));
        w.add_machine("keeper", json!({}));
        w.join("keeper");
        w.wait_event(w.px_machines(), "keeper", &["ISONotRemoved"]);
        assert!(w.after_pass("keeper").holds("Ready"));
        refusal.lift();
        w.wait_ejected("keeper");
    }
}

#[test]
fn an_unknown_format_keeps_the_vm_off() {
    for w in &World::both_versions() {
        let data = [("value", "#cloud-config\n"), ("format", "kickstart")];
        w.write_secret("odd", data.map(|(k, v)| (k.into(), v.into())).into());
        let owner = json!({"spec": {"bootstrap": {"dataSecretName": "odd"}}});
        w.add_machine_to(MAIN, "odd", json!({}), owner);
        w.wait_shown("odd", "UnknownBootstrapFormat", &["kickstart"]);
        w.after_pass("odd");
        assert_eq!(w.calls_about("odd", "start"), []);
    }
}

#[test]
fn a_task_that_ends_with_warnings_or_has_expired_is_not_repeated() {
    for w in &World::both_versions() {
        assert_tasks_are_not_repeated(w, "warned", Effect::WarnTask);
        assert_tasks_are_not_repeated(w, "expired", Effect::ExpireTask);
    }
}

#[test]
fn a_refused_call_is_reported_and_retried() {
    for w in &World::both_versions() {
        assert_refused_call_is_retried(w, "clone", "CloningFailed");
        assert_refused_call_is_retried(w, "start", "PoweringOnFailed");
    }
}
