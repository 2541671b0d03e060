//! The guest agent.

use std::time::Duration;

use crate::client::*;

#[tokio::test]
async fn the_agent_says_why_it_cannot_answer() {
    let sim = Sim::with_vm().await;
    let ask = async || sim.get(&format!("{VM}/agent/get-osinfo")).await.line;
    assert_eq!(ask().await, "500 VM 200 is not running");
    sim.edit_vm(|vm| (vm.power, vm.agent) = (Power::Running, Agent::NotRunning));
    assert_eq!(ask().await, "500 QEMU guest agent is not running");
    sim.edit_vm(|vm| vm.agent = Agent::Running);
    assert_eq!(ask().await, "200 OK");
    sim.edit_vm(|vm| _ = vm.set("agent", "0"));
    assert_eq!(ask().await, "500 QEMU guest agent is not running");
    sim.edit_vm(|vm| _ = vm.unset("agent"));
    assert_eq!(ask().await, "500 No QEMU guest agent configured");
}

#[tokio::test]
async fn a_command_is_an_array_and_its_result_is_given_once() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| (vm.power, vm.cloud_init) = (Power::Running, CloudInit::DoneWithWarnings));
    let exec = format!("POST {VM}/agent/exec");
    let joined = sim.call(&exec, "command=cloud-init+status").await;
    assert!(joined.line.contains("No such file"), "{joined:?}");
    let started = sim
        .call(&exec, "command=cloud-init&command=status")
        .await
        .data();
    let status = format!("{VM}/agent/exec-status?pid={}", started["pid"]);
    let expected =
        json!({"exited": 1, "exitcode": 2, "out-data": "status: done\n", "out-truncated": 0});
    assert_eq!(sim.get(&status).await.data(), expected);
    assert!(sim.get(&status).await.line.ends_with("does not exist"));
}

#[tokio::test]
async fn an_agent_that_forbids_commands_and_files_answers_the_rest() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| (vm.power, vm.agent) = (Power::Running, Agent::ExecForbidden));
    assert_eq!(
        sim.call(&format!("POST {VM}/agent/exec"), "command=cat")
            .await
            .line,
        "500 Agent error: Command guest-exec has been disabled"
    );
    let file = sim
        .get(&format!("{VM}/agent/file-read?file=/etc/hostname"))
        .await;
    assert!(file.line.ends_with("guest-file-open has been disabled"));
    assert_eq!(
        sim.call(&format!("POST {VM}/agent/ping"), "").await.line,
        "200 OK"
    );
}

#[tokio::test]
async fn three_questions_to_a_silent_agent_hold_up_their_node_and_no_other() {
    let sim = Sim::with_vm().await;
    sim.configure(|options| options.agent_timeout = Duration::MAX);
    sim.edit_vm(|vm| (vm.power, vm.agent) = (Power::Running, Agent::NotRunning));
    let question = format!("{VM}/agent/get-osinfo");
    let arrival = async |command, count| {
        while sim.calls_to(command).len() < count {
            tokio::task::yield_now().await;
        }
    };
    let held = async {
        arrival("agent-osinfo", 3).await;
        sim.get("/nodes/pve1/storage").await
    };
    let others = async {
        arrival("list-storage", 1).await;
        sim.get("/nodes/pve2/storage").await.data();
        sim.get(&format!("{VM}/config")).await.data();
    };
    let ask = || sim.get(&question);
    tokio::select! {
        _ = async { tokio::join!(ask(), ask(), ask()) } => panic!("the agent answered"),
        reply = held => panic!("a fourth worker answered: {reply:?}"),
        () = others => {}
    }
    assert_eq!(sim.calls_to("list-storage")[0].outcome, Outcome::Pending);
}
