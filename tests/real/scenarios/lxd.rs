//! Clusters from the LXD plugin's template, on the real LXD.

use std::collections::BTreeSet;

use capwasm_real::{Guest, Management, Member, Workload, lxd, site::lxc, wait_for};
use capwasm_testbed::{PLUGIN_NAMESPACE, Plugin, Shape, kinds};
use serde_json::{Value, json};

/// CI runs this one.
#[tokio::test]
async fn a_cluster_runs_a_pod_and_leaves_no_trace() {
    let management = Management::shared().await;
    let cluster = create_cluster(&management, "short", "192.0.2.6").await;
    let members = cluster.wait_ready(1, 1).await;
    assert_each_has_its_instance(&cluster, &members).await;

    let (node, output) = cluster.run_pod("hello", "echo hello").await;
    assert_eq!(node, members[1].node_name());
    assert_eq!(output, "hello\n");

    delete(cluster).await;
}

#[tokio::test]
async fn a_cluster_scales_rolls_and_heals_while_the_plugin_and_the_leader_change() {
    let management = Management::shared().await;
    let cluster = create_cluster(&management, "long", "192.0.2.7").await;
    let control_plane = cluster.object("KubeadmControlPlane");
    let change = async |spec: Value| {
        let patch = json!({"spec": spec});
        cluster
            .api
            .patch(control_plane.kind, control_plane.name(), patch)
            .await
    };
    let first = cluster.wait_ready(1, 1).await;

    let worker = Guest::named(first[1].node_name());
    let addresses = worker.addresses().await;
    worker.reboot().await;
    assert_eq!(worker.addresses().await, addresses);
    assert_eq!(
        cluster.run_pod("after-reboot", "true").await.0,
        worker.name()
    );

    let next_revision = lxd::plugin().revision("next").await.unwrap();
    next_revision.pack().await.unwrap();
    change(json!({"replicas": 3})).await;
    wait_for_a_new_machine(&cluster, &first).await;
    swap(&management, &next_revision).await;
    let scaled = cluster.wait_ready(3, 1).await;
    assert!(ids(&scaled).is_superset(&ids(&first)));
    assert_each_has_its_instance(&cluster, &scaled).await;

    // Any change to the configuration replaces each control-plane Machine in turn.
    change(json!({"kubeadmConfigSpec": {"postKubeadmCommands": ["touch /rolled"]}})).await;
    wait_for_a_new_machine(&cluster, &scaled).await;
    delete_the_leaders_pod(&management).await;
    let rolled = cluster
        .follow(3, 1, |now| ids(now).is_disjoint(&ids(&scaled[..3])))
        .await;
    assert_eq!(rolled[3].node_name(), worker.name());
    assert_each_has_its_instance(&cluster, &rolled).await;
    for member in &rolled[..3] {
        Guest::named(member.node_name())
            .exec("test -f /rolled")
            .await;
    }

    add_health_check(&cluster).await;
    worker.kill().await;
    let healed = cluster
        .follow(3, 1, |now| !ids(now).contains(first[1].provider_id()))
        .await;
    assert_eq!(ids(&healed[..3]), ids(&rolled[..3]));
    assert_each_has_its_instance(&cluster, &healed).await;
    assert_eq!(
        cluster.run_pod("after-healing", "true").await.0,
        healed[3].node_name()
    );

    delete(cluster).await;
}

async fn create_cluster(management: &Management, name: &str, endpoint: &str) -> Workload {
    let api = management.api.add_namespace(&format!("lxd-{name}")).await;
    management.install(&lxd::plugin()).await;
    lxd::add_credentials(&api).await;
    lxd::create_cluster(&api, name, endpoint).await
}

fn ids(members: &[Member]) -> BTreeSet<&str> {
    members.iter().map(Member::provider_id).collect()
}

/// The instances that LXD holds under a mark of the cluster's namespace.
async fn instances(namespace: &str) -> BTreeSet<String> {
    let list = lxc(&["list", "--format=csv", "--columns=n,user.capwasm.mark"]).await;
    let rows = list.lines().filter_map(|line| line.split_once(','));
    let ours = rows.filter(|(_, mark)| mark.starts_with(&format!("{namespace}/")));
    ours.map(|(name, _)| name.to_owned()).collect()
}

/// Each Machine has the provider ID and the address of one instance, and there is no other instance.
async fn assert_each_has_its_instance(cluster: &Workload, members: &[Member]) {
    let names = BTreeSet::from_iter(members.iter().map(|member| member.node_name().to_owned()));
    assert_eq!(instances(cluster.api.namespace()).await, names);
    for member in members {
        assert_eq!(
            member.provider_id(),
            format!("lxd://{}", member.node_name())
        );
        let address = Guest::named(member.node_name()).addresses().await[0];
        assert_eq!(
            member.internal_addresses(),
            [[address.to_string()], [address.to_string()]]
        );
    }
}

async fn wait_for_a_new_machine(cluster: &Workload, old: &[Member]) {
    wait_for("a new Machine", async || {
        let mut machines = cluster.api.list(Shape::V1Beta2.machine()).await;
        machines.retain(|machine| machine.namespace() == cluster.api.namespace());
        (machines.len() > old.len())
            .then_some(())
            .ok_or("there is none".into())
    })
    .await;
}

/// Loads another revision, and sees that the host's processes go on.
async fn swap(management: &Management, revision: &Plugin) {
    let containers = async || {
        let pods = management.host_pods().await;
        Vec::from_iter(pods.iter().map(|pod| {
            pod.text("/status/containerStatuses/0/containerID")
                .to_owned()
        }))
    };
    let before = containers().await;
    let old = management
        .api
        .within(PLUGIN_NAMESPACE)
        .get(kinds::WASM_PLUGIN, "lxd")
        .await;
    let new = management.load(revision).await;
    assert_ne!(new["status"]["digest"], old["status"]["digest"]);
    assert_eq!(containers().await, before);
}

async fn delete_the_leaders_pod(management: &Management) {
    let system = management.api.within(PLUGIN_NAMESPACE);
    let lease = system.get(kinds::LEASE, "capwasm").await;
    let holder = lease.text("/spec/holderIdentity");
    let (pod, _) = holder.rsplit_once('_').unwrap();
    system
        .try_delete(&system.get(kinds::POD, pod).await)
        .await
        .unwrap();
    system
        .wait(kinds::LEASE, "capwasm", |lease| {
            ![holder, ""].contains(&lease.text("/spec/holderIdentity"))
        })
        .await;
}

async fn add_health_check(cluster: &Workload) {
    let workers = cluster.object("MachineDeployment");
    let unreachable = json!({"type": "Ready", "status": "Unknown", "timeoutSeconds": 5});
    let check = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "MachineHealthCheck",
        "metadata": {"name": workers.name()},
        "spec": {
            "clusterName": cluster.name,
            "selector": workers["spec"]["selector"],
            "checks": {"unhealthyNodeConditions": [unreachable]},
        },
    });
    cluster.api.apply(check).await;
}

async fn delete(cluster: Workload) {
    let api = cluster.api.clone();
    let names = instances(api.namespace()).await;
    cluster.delete().await;
    assert_eq!(instances(api.namespace()).await, BTreeSet::new());
    let volumes = lxc(&["storage", "volume", "list", "default", "--format=csv"]).await;
    assert!(
        !names.iter().any(|name| volumes.contains(name)),
        "{volumes}"
    );
    // The host has let go of the credentials.
    api.wait(kinds::SECRET, "lxd", |secret| {
        secret.finalizers().is_empty()
    })
    .await;
}
