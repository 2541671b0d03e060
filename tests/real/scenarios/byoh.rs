//! BYO hosts, whose agents run the plugin's scripts on real computers.

mod agent;
mod bundle;
mod computer;

use base64::prelude::*;
use capwasm_real::{Management, Member, Workload, wait_for};
use capwasm_testbed::{
    Api, Object, Plugin, kinds,
    standin::byoh::{
        BOOTSTRAP_KUBECONFIG, BOOTSTRAPPED, BYO_HOST, INSTALLED, MACHINE_NAME, NEEDS_RESET,
    },
};
use futures::future::join_all;
use serde_json::json;

use self::{
    agent::{Agent, Program},
    bundle::Bundle,
    computer::Computer,
};

const ENDPOINTS: [&str; 2] = ["192.0.2.8", "192.0.2.40"];

#[tokio::test]
async fn a_released_host_joins_another_cluster_and_all_end_as_they_began() {
    serve_two_clusters(Program::StandIn).await;
}

#[tokio::test]
#[ignore = "it needs the original agent; see make test-originals"]
async fn the_original_agent_enrols_installs_joins_and_is_released() {
    serve_two_clusters(Program::Original).await;
}

async fn serve_two_clusters(program: Program) {
    let management = Management::shared().await;
    let bundles = json!({computer::system(): bundle::NAME});
    management
        .install(&Plugin::built("byoh").set("bundles", &bundles.to_string()))
        .await;
    management.install(&Plugin::built("byoh-enrolment")).await;
    let api = management.api.add_namespace("byoh").await;
    let _bundle = Bundle::serve().await;

    let computers = join_all(["byoh-1", "byoh-2"].map(Computer::boot)).await;
    let (server, kubeconfig) = ask_for_token(&management, &api).await;
    let mut agents = Vec::new();
    let mut states = Vec::new();
    for computer in &computers {
        agents.push(Agent::start(program, computer, &server, &api, &kubeconfig).await);
        wait_free(&api, computer).await;
        states.push(computer.describe().await);
    }
    let hosts = Vec::from_iter(computers.iter().zip(&states));
    let wait_restored = async |member: &Member| {
        let host = hosts.iter().find(|(it, _)| it.name() == member.node_name());
        let (computer, before) = host.expect("the Node is one of the computers");
        wait_free(&api, computer).await;
        computer.assert_unchanged(before).await;
    };

    let steps = async {
        let first = create_cluster(&api, "first", ENDPOINTS[0], "1").await;
        let members = first.wait_ready(1, 1).await;
        let [control_plane, worker] = &members[..] else {
            unreachable!("the cluster has two members");
        };
        for member in &members {
            assert_runs_on_its_host(&api, member).await;
        }
        assert_runs_pod(&first, worker).await;

        let workers = first.object("MachineDeployment");
        let none = json!({"spec": {"replicas": 0}});
        api.patch(workers.kind, workers.name(), none).await;
        first.wait_ready(1, 0).await;
        wait_restored(worker).await;

        // The first cluster goes as soon as the second has its host, to spare the processor.
        let second = create_cluster(&api, "second", ENDPOINTS[1], "0").await;
        api.wait(BYO_HOST, worker.node_name(), |host| {
            host.label(MACHINE_NAME).is_some()
        })
        .await;
        first.delete().await;
        wait_restored(control_plane).await;
        let member = second.wait_ready(1, 0).await.remove(0);
        assert_eq!(member.node_name(), worker.node_name());
        assert_ne!(member.provider_id(), worker.provider_id());
        assert_runs_on_its_host(&api, &member).await;
        // The Node has another range of addresses now, so this shows that its network is new.
        second
            .client()
            .await
            .within("kube-system")
            .wait(kinds::DEPLOYMENT, "coredns", |dns| {
                dns["status"]["readyReplicas"] == 2
            })
            .await;

        second.delete().await;
        wait_restored(&member).await;
    };
    tokio::select! {
        () = steps => {}
        host = wait_for_failure(&api) => {
            let logs = join_all(agents.iter().map(Agent::log)).await;
            panic!("{} has failed: {:#}\n{}", host.name(), host["status"]["conditions"], logs.join("\n"));
        }
    }

    for (agent, computer) in agents.into_iter().zip(computers) {
        agent.finish(&api).await;
        retire(&api, computer).await;
    }
    api.delete(kinds::NAMESPACE, api.namespace()).await;
    api.wait_gone(kinds::NAMESPACE, api.namespace()).await;
}

/// Returns the address of the API server, and a kubeconfig with a bootstrap token for it.
async fn ask_for_token(management: &Management, api: &Api) -> (String, String) {
    let path = "--output=jsonpath={.clusters[0].cluster.server}";
    let server = management.kubectl(&["config", "view", path], "").await;
    let authority = Management::guest()
        .exec("cat /etc/kubernetes/pki/ca.crt")
        .await;
    let spec = json!({"apiserver": server, "certificate-authority-data": BASE64_STANDARD.encode(authority)});
    api.create(BOOTSTRAP_KUBECONFIG, "hosts", json!({"spec": spec}))
        .await;
    let data = "/status/bootstrapKubeconfigData";
    let request = api
        .wait(BOOTSTRAP_KUBECONFIG, "hosts", |it| {
            !it.text(data).is_empty()
        })
        .await;
    (server, request.text(data).into())
}

async fn create_cluster(api: &Api, name: &str, endpoint: &str, workers: &str) -> Workload {
    let variables = [
        ("CONTROL_PLANE_HOST", endpoint),
        ("WORKER_MACHINE_COUNT", workers),
        ("BYOH_BUNDLE_REPOSITORY", &bundle::repository()),
    ];
    Workload::create(api, "plugins/byoh/cluster-template.yaml", name, &variables).await
}

async fn assert_runs_on_its_host(api: &Api, member: &Member) {
    let name = member.node_name();
    let id = member.provider_id();
    assert!(
        id.starts_with(&format!("byoh://{name}/")),
        "{name} has {id}"
    );
    let host = api.get(BYO_HOST, name).await;
    let node = member.node.as_ref().expect("a ready member has a Node");
    let mut interfaces = host.items("/status/network").iter();
    let default = interfaces.find(|it| it["isDefault"] == true);
    assert_eq!(
        default.expect("the host has a default route")["ipAddrs"][0],
        format!("{}/24", node.text("/status/addresses/0/address"))
    );
    assert_eq!(
        host["status"]["machineRef"]["name"],
        member.machine["spec"]["infrastructureRef"]["name"]
    );
}

async fn assert_runs_pod(cluster: &Workload, worker: &Member) {
    let (node, output) = cluster.run_pod("greeting", "echo hello").await;
    assert_eq!([&node, &output], [worker.node_name(), "hello\n"]);
}

/// Waits until the agent waits for a machine, and the plugin would give it one.
async fn wait_free(api: &Api, computer: &Computer) {
    let is_free = |host: &Object| {
        host.reason(BOOTSTRAPPED) == "WaitingForMachineRefToBeAssigned"
            && host.label(MACHINE_NAME).is_none()
            && host.annotation(NEEDS_RESET).is_none()
    };
    wait_for(
        &format!("{} to be free", computer.name()),
        async || match api.find(BYO_HOST, computer.name()).await {
            Some(host) if is_free(&host) => Ok(()),
            other => Err(format!("{other:#?}")),
        },
    )
    .await;
}

/// Returns a host whose installation or bootstrap has failed. Its agent would only try again.
async fn wait_for_failure(api: &Api) -> Object {
    loop {
        let failed = api.list(BYO_HOST).await.into_iter().find(|host| {
            [INSTALLED, BOOTSTRAPPED]
                .iter()
                .any(|condition| host.reason(condition).ends_with("Failed"))
        });
        if let Some(host) = failed {
            return host;
        }
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    }
}

/// Deletes a host as the manual says, and waits until no right of its agent is left.
async fn retire(api: &Api, computer: Computer) {
    let name = computer.name();
    computer.guest.destroy().await;
    api.delete(BYO_HOST, name).await;
    api.delete(kinds::SIGNING_REQUEST, &format!("byoh-csr-{name}"))
        .await;
    let reservation = format!("capwasm-byoh-reserved-names.{name}");
    api.delete(kinds::ADMISSION_POLICY_BINDING, &reservation)
        .await;
    for kind in [
        kinds::ROLE,
        kinds::ROLE_BINDING,
        kinds::CLUSTER_ROLE,
        kinds::CLUSTER_ROLE_BINDING,
    ] {
        api.wait_list(kind, |all| {
            all.iter().all(|it| !it.json.to_string().contains(name))
        })
        .await;
    }
}
