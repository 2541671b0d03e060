//! A released host is reset by its agent, or goes to no machine until its owner has reset it.

use super::world::*;

scenarios!(a_released_host_is_reset_or_withheld_until_its_owner_resets_it);

const JOIN_FAILED: &str = "CloudInitExecutionFailed";
const INSTALL_FAILED: &str = "K8sComponentsInstallationFailed";

async fn a_released_host_is_reset_or_withheld_until_its_owner_resets_it(flavour: Flavour) {
    let w = World::start(flavour).await;
    let skipping = async |name: &str| w.agent(name).await.skip_installation();
    let reset = [
        (skipping("skipped").await, BOOTSTRAPPED, ""),
        (skipping("earlier-release").await, BOOTSTRAPPED, ""),
        (w.agent("installed").await, BOOTSTRAPPED, ""),
        (
            skipping("skipped-failed-join").await.failing(Step::Join),
            BOOTSTRAPPED,
            JOIN_FAILED,
        ),
        (
            w.agent("failed-join").await.failing(Step::Join),
            BOOTSTRAPPED,
            JOIN_FAILED,
        ),
    ];
    let failed = w.agent("failed-install").await.failing(Step::Install);
    let mut agents = Vec::new();
    for (agent, condition, reason) in reset
        .into_iter()
        .chain([(failed, INSTALLED, INSTALL_FAILED)])
    {
        let agent = agent.start().await;
        w.add_machine(agent.name(), with_installer(on_host(agent.name())))
            .await;
        agents.push((agent, condition, reason));
    }
    for (agent, condition, reason) in &agents {
        let has_ended = |host: &Object| {
            host.condition(condition).is_object() && host.reason(condition) == *reason
        };
        w.wait(BYO_HOST, agent.name(), has_ended).await;
    }
    // An earlier release of the plugin, and the original provider, attach without these.
    let annotations = json!({MACHINE_MARK: null, NEEDS_RESET: null});
    w.patch(
        BYO_HOST,
        "earlier-release",
        json!({"metadata": {"annotations": annotations}}),
    )
    .await;

    // This agent dies after the join, and before it has reported anything.
    let crashed = w.agent("crashed").await.start().await;
    let report = crashed.pace().hold(Step::ReportJoin);
    w.add_machine("crashed", with_installer(on_host("crashed")))
        .await;
    w.workload().await.wait(NODE, "crashed", |_| true).await;
    let offline = crashed.go_offline().await;
    crashed.restart().await;

    for name in w.names(BYO_MACHINE).await {
        w.delete(w.machines(), &name).await;
    }
    w.wait_list(BYO_MACHINE, <[_]>::is_empty).await;
    drop((report, offline));
    let (failed, ..) = agents.pop().unwrap();
    for (agent, ..) in &agents {
        let host = w.wait_free(agent.name()).await;
        assert_eq!(host.reason(INSTALLED), "K8sNodeAbsent", "{}", agent.name());
        let computer = agent.computer();
        assert!(computer.is_clean(), "{}: {computer:?}", agent.name());
    }

    for (agent, cause) in [(&failed, "installation failed"), (&crashed, "no reset")] {
        let name = agent.name();
        let event = w.wait_event(BYO_HOST, name, "NeedsReset").await;
        assert_mentions(
            event.text("/message"),
            &[cause, "kubeadm reset", NEEDS_RESET],
        );
        assert!(!agent.computer().is_clean());
        w.add_machine(&format!("after-{name}"), with_installer(on_host(name)))
            .await;
        w.wait_problem(&format!("after-{name}"), &[name, NEEDS_RESET])
            .await;
    }
    assert_eq!(w.claimed().await, [""; 0]);

    crashed.put_back().await;
    w.wait_running("after-crashed").await;
    assert_eq!(crashed.computer().bootstraps_while_joined, 0);
}

#[tokio::test]
async fn a_host_that_has_lost_its_uninstall_script_is_still_freed() {
    let w = World::start(Flavour::DEFAULT).await;
    let agent = w.agent("box").await.start().await;
    w.add_machine("web", with_installer(on_any_host())).await;
    w.wait_running("web").await;
    let has_script = |host: &Object| host["spec"]["uninstallationScript"].is_string();
    w.wait(BYO_HOST, "box", has_script).await;
    let spec = json!({"uninstallationScript": null});
    w.patch(BYO_HOST, "box", json!({"spec": spec})).await;
    wait_cached(&w, "box").await;

    w.delete(w.machines(), "web").await;
    w.wait_free("box").await;
    assert!(agent.computer().is_clean(), "{:?}", agent.computer());
}
