//! Tests of tasks and calls that fail while a VM is provisioned.

use std::time::{Duration, Instant};

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_failure_is_reported_and_provisioning_continues);

async fn a_failure_is_reported_and_provisioning_continues(flavour: Flavour) {
    let w = World::start(flavour).await;
    tokio::join!(
        a_failed_resize_keeps_the_vm_off(&w),
        a_slow_resize_keeps_the_vm_off(&w),
        tasks_without_a_plain_ok_count(&w, "warned", Effect::WarnTask),
        tasks_without_a_plain_ok_count(&w, "expired", Effect::ExpireTask),
        a_refused_call_is_retried(&w, "clone", "CloningFailed"),
        a_refused_call_is_retried(&w, "start", "PoweringOnFailed"),
        a_forbidden_upload_is_reported_and_retried(&w),
        an_unknown_format_keeps_the_vm_off(&w),
        refused_clones_are_retried_after_a_delay(&w),
        a_machine_stays_ready_while_its_iso_cannot_go(&w),
    );
}

async fn a_failed_resize_keeps_the_vm_off(w: &World) {
    let failure = w.inject("failed", "resize", Effect::FailTask);
    w.add_machine("failed", with_disk(20)).await;
    let retry = async {
        failure.wait_hits(1).await;
        let failed = Instant::now();
        failure.wait_hits(2).await;
        failed.elapsed()
    };
    let reason = w.pick("TaskFailure", "TaskFailed");
    let shown = w.wait_shown("failed", reason, &["injected failure"]);
    let (pause, machine) = tokio::join!(retry, shown);
    // Six periods, less what this test may have been late by.
    assert!(pause > Duration::from_millis(800), "{pause:?}");
    assert_ne!(machine.text("/status/retryAfter"), "");
    assert_not_failed(&machine);
    assert_eq!(w.calls_about("failed", "start"), []);

    failure.lift();
    let machine = w.wait_ready("failed").await;
    assert_eq!(machine.text("/status/retryAfter"), "");
    assert_eq!(machine.text("/status/taskRef"), "");
    assert_booted_once_with_its_disk(w, "failed");
}

async fn a_slow_resize_keeps_the_vm_off(w: &World) {
    let task = w.inject("slow", "resize", Effect::HoldTask);
    w.add_machine("slow", with_disk(20)).await;
    task.wait_hits(1).await;
    w.after_pass("slow").await;
    assert_eq!(w.changes_to("slow").pop().as_deref(), Some("resize"));
    task.lift();
    w.wait_ready("slow").await;
    assert_booted_once_with_its_disk(w, "slow");
}

async fn tasks_without_a_plain_ok_count(w: &World, name: &str, effect: Effect) {
    let commands = ["clone", "resize", "upload", "start"];
    let faults = commands.map(|command| w.inject_once(name, command, effect));
    w.add_machine(name, with_disk(20)).await;
    w.wait_ready(name).await;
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

async fn a_refused_call_is_retried(w: &World, command: &str, reason: &str) {
    let name = &format!("no-{command}");
    let refusal = w.inject(name, command, Effect::Fail(500));
    w.add_machine(name, json!({})).await;
    assert_not_failed(&w.wait_shown(name, reason, &["500"]).await);
    refusal.lift();
    w.wait_ready(name).await;
}

async fn a_forbidden_upload_is_reported_and_retried(w: &World) {
    const LIMITED: &str = "capi@pve!limited";
    w.sim
        .edit(|dc| dc.add_token(LIMITED).lacks = ["Datastore.AllocateTemplate"].into());
    write_secret(w, "limited", w.sim.secret_of(LIMITED)).await;
    w.add_cluster("limited", json!({"credentialsRef": {"name": "limited"}}))
        .await;
    w.add_machine_to("limited", "forbidden", json!({}), json!({}))
        .await;
    let shown = w.wait_shown("forbidden", "PermissionDenied", &["403", "upload"]);
    assert_not_failed(&shown.await);
    assert_eq!(w.vm("forbidden").power, Power::Stopped);
    w.sim.edit(|dc| dc.token_mut(LIMITED).lacks.clear());
    w.wait_ready("forbidden").await;
}

/// One machine's attempt must not wake the other, or the two would never rest.
async fn refused_clones_are_retried_after_a_delay(w: &World) {
    const ATTEMPTS: usize = 5;
    let names = ["tweedledum", "tweedledee"];
    let refusals = names.map(|name| w.inject(name, "clone", Effect::Fail(403)));
    for name in names {
        w.add_machine(name, json!({})).await;
    }
    refusals[1].wait_hits(1).await;
    let started = Instant::now();
    let earlier = refusals[1].hits();
    refusals[1].wait_hits(earlier + ATTEMPTS).await;
    // Of so many periods of 200 ms, one may have been nearly over.
    assert!(started.elapsed() > Duration::from_millis(600));
    drop(refusals);
    for name in names {
        w.wait_ready(name).await;
    }
}

async fn a_machine_stays_ready_while_its_iso_cannot_go(w: &World) {
    let refusal = w.inject("keeper", "delete-volume", Effect::Fail(403));
    w.add_machine("keeper", json!({})).await;
    w.join("keeper").await;
    w.wait_event(w.px_machines(), "keeper", "ISONotRemoved")
        .await;
    assert!(w.after_pass("keeper").await.holds("Ready"));
    refusal.lift();
    w.wait_ejected("keeper").await;
}

async fn an_unknown_format_keeps_the_vm_off(w: &World) {
    let data = [("value", "#cloud-config\n"), ("format", "kickstart")];
    write_secret(w, "odd", data.map(|(k, v)| (k.into(), v.into())).into()).await;
    let owner = json!({"spec": {"bootstrap": {"dataSecretName": "odd"}}});
    w.add_machine_to(MAIN, "odd", json!({}), owner).await;
    w.wait_shown("odd", "UnknownBootstrapFormat", &["kickstart"])
        .await;
    w.after_pass("odd").await;
    assert_eq!(w.calls_about("odd", "start"), []);
}
