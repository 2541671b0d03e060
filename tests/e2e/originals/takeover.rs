//! The commands of `docs/operating/migrating.md`, as they stand there.

use capwasm_testbed::{
    assert_mentions,
    manual::{self, Shell},
    originals::Manager,
    standin::metal::SERVER_CLASS,
};

use super::*;

for_each_provider!(machines_are_taken_over_and_handed_back_with_no_change_in_the_backend);

async fn machines_are_taken_over_and_handed_back_with_no_change_in_the_backend(backend: Backend) {
    let m = Management::with_original(Bed::bare().await, backend).await;
    let original = Manager::start(&m.bed, backend.original()).await.unwrap();
    if backend == Backend::Metal {
        // Sidero's metal manager makes it.
        m.create(SERVER_CLASS, "any", json!({"spec": {}})).await;
    }
    let site = Site::start(&m).await;
    m.add_cluster().await;
    m.wait_running(2, &[]).await;
    let shell = shell(&m, &site).await;
    let steps = manual::blocks(
        "operating/migrating.md",
        "# Migrating from the original providers",
        "sh",
    );
    let [install, diff, versions, pause, stop, resume, hand_back] = &steps[..] else {
        panic!("the page has other steps than this test");
    };

    shell.run(install).await;
    site.grant(&m.bed).await;
    let host = m.bed.host().start().await;
    let is_idle = |plugin: &Object| plugin.reason("Ready") == "RivalActive";
    m.bed.wait_plugin(backend.plugin(), is_idle).await;
    // The original goes on working beside the idle plugin and its policies.
    m.scale(2).await;
    original.wait_passes(backend.machine().kind, 3).await;
    let footprint = site.footprint().await;
    let audit = m.bed.audit();

    let planned = shell.run(diff).await;
    println!("{planned}");
    assert_mentions(&planned, &[backend.machine().kind]);
    // The BYO host plugin makes the RBAC and the reservations of its agents.
    let is_for_agents = |line: &&str| {
        line.contains("capwasm:byoh:") || line.contains("capwasm-byoh-reserved-names")
    };
    for line in planned.lines().filter(|line| !is_for_agents(line)) {
        for change in ["would create", "would delete", "would send"] {
            assert!(!line.contains(change), "{line}");
        }
    }
    assert_mentions(&shell.run(versions).await, &[backend.machine().plural]);
    shell.run(pause).await;
    shell.run(stop).await;
    original.stop().await;
    shell.run(resume).await;
    m.run_passes(&host).await;
    m.wait_running(3, &[]).await;
    assert_eq!(site.footprint().await, footprint);
    assert_no_binding_came_or_went(&audit);

    // The plugin deletes machines that the original made, and makes some for it.
    m.scale(1).await;
    m.roll().await;
    m.run_passes(&host).await;
    assert_eq!(site.holdings().await.len(), 2);
    let footprint = site.footprint().await;
    let audit = m.bed.audit();

    shell.run(pause).await;
    shell.run(hand_back).await;
    let is_held = |secret: &Object| secret.finalizers().iter().any(|it| it.contains("capwasm"));
    m.wait_list(kinds::SECRET, |all| !all.iter().any(is_held))
        .await;
    let original = Manager::start(&m.bed, backend.original()).await.unwrap();
    let kind = backend.machine();
    let paused = original.wait_passes(kind.kind, 2).await;
    m.patch(CLUSTER, MAIN, json!({"spec": {"paused": false}}))
        .await;
    original.wait_passes(kind.kind, paused + 2).await;
    m.wait_running(2, &[]).await;
    assert_eq!(site.footprint().await, footprint);
    assert_no_binding_came_or_went(&audit);

    m.scale(2).await;
    m.delete_cluster().await;
    assert_eq!(site.holdings().await, [""; 0]);
}

/// An administrator's shell, with the page's variables set.
async fn shell(m: &Management, site: &Site) -> Shell {
    let original = m.backend.original();
    Shell::on(&m.bed)
        .with_dist()
        .await
        .set("PLUGIN", m.backend.plugin())
        .set("ORIGINAL", original.name)
        .set("PREFIX", original.prefix)
        .set("NAMESPACE", original.namespace)
        .set("CLUSTER", MAIN)
        .set("SEND", site.reads())
}
