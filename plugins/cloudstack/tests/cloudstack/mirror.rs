//! Tests of `syncWithACS`.

use std::collections::BTreeMap;

use crate::world::*;

const MIRROR: &str = "cloudstack.capwasm.cluster.x-k8s.io/mirror";
const CREATE: &str = "createKubernetesCluster";

fn add_mirrored_cluster(w: &World, domain: Value) {
    let body = merged(
        cloudstack_cluster("", [domain]),
        json!({"spec": {"syncWithACS": true}}),
    );
    w.create_cluster(CS_CLUSTER, MAIN, body);
}

fn wait_mirrored(w: &World) -> Object {
    w.wait(CS_CLUSTER, MAIN, |it| {
        !it.text("/status/cloudStackClusterId").is_empty()
    })
}

/// Waits until the mirror has exactly these VMs, each a control node or not.
fn wait_nodes(w: &World, nodes: &[(&str, bool)]) {
    let nodes = BTreeMap::from_iter(nodes.iter().map(|&(vm, flag)| (w.vm(vm).id, flag)));
    w.wait_cloud("the mirror's nodes", |cloud| {
        only(&cloud.kubernetes_clusters).nodes == nodes
    });
}

#[test]
fn the_mirror_follows_the_cluster_and_its_machines() {
    let w = World::of_user();
    let project = w.sim.edit(|cloud| cloud.add_project(ALICE, "shop"));
    let before = w.sim.cloud().holdings();
    let _lost = w.sim.inject(Calls::to(CREATE), Effect::LoseReply);
    add_mirrored_cluster(
        &w,
        merged(w.isolated_domain(FD1), json!({"project": "shop"})),
    );
    w.add_machine_to(MAIN, "control-0", json!({}), control_plane());
    w.add_machine("web", json!({}));

    let cluster = wait_mirrored(&w);
    let mirror = only(w.sim.cloud().kubernetes_clusters);
    assert_eq!(mirror.id, cluster.text("/status/cloudStackClusterId"));
    assert_eq!(mirror.name, format!("main - main - {}", cluster.uid()));
    assert_eq!(mirror.owner, project);
    assert_eq!(mirror.endpoint.as_deref(), Some(endpoint_host(&cluster)));
    for name in ["control-0", "web"] {
        w.wait_ready(name);
    }
    wait_nodes(&w, &[("control-0", true), ("web", false)]);
    w.remove_machine("web");
    wait_nodes(&w, &[("control-0", true)]);

    w.remove_cluster_and_clean_up(MAIN);
    assert_eq!(w.sim.cloud().holdings(), before);
    assert_eq!(
        w.sim
            .calls_to("addVirtualMachinesToKubernetesCluster")
            .len(),
        2
    );
}

#[test]
fn the_original_providers_finalizers_hold_no_deletion() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    add_mirrored_cluster(&w, w.shared_domain(FD1, 0));
    w.add_machine("web", json!({}));
    w.wait_ready("web");
    wait_nodes(&w, &[("web", false)]);
    for (kind, name, prefix) in [
        (CS_CLUSTER, MAIN, "ckscluster"),
        (CS_MACHINE, "web", "cksMachine"),
    ] {
        let mut finalizers = w.get(kind, name).finalizers().to_vec();
        finalizers.push(format!("{prefix}.infrastructure.cluster.x-k8s.io").into());
        let metadata = json!({"finalizers": finalizers, "annotations": {MIRROR: null}});
        w.patch(kind, name, json!({"metadata": metadata}));
    }
    w.assert_leaves_nothing(MAIN, &before);
    only(w.sim.calls_to(CREATE));
}

#[test]
fn a_moved_cluster_keeps_its_mirror_and_takes_no_other_clusters() {
    for (name, mirrors_left) in [
        ("main - main - an-earlier-uid", 0),
        ("other - other - uid", 1),
    ] {
        let w = World::empty();
        add_mirrored_cluster(&w, w.shared_domain(FD1, 0));
        wait_mirrored(&w);
        w.sim
            .edit(|cloud| cloud.kubernetes_clusters[0].name = name.into());
        w.patch_status(CS_CLUSTER, MAIN, json!({"cloudStackClusterId": null}));
        wait_mirrored(&w);
        assert_eq!(w.sim.calls_to(CREATE).len(), 1 + mirrors_left);
        w.remove_cluster(MAIN);
        assert_eq!(w.sim.cloud().kubernetes_clusters.len(), mirrors_left);
    }
}

#[test]
fn a_server_without_the_kubernetes_service_holds_nothing_up() {
    for has_mirror in [false, true] {
        let w = World::empty();
        add_mirrored_cluster(&w, w.shared_domain(FD1, 0));
        if has_mirror {
            wait_mirrored(&w);
        }
        w.sim.configure(|options| options.release = Release::Old);
        w.add_machine("web", json!({}));
        w.wait_ready("web");
        w.wait_event(
            CS_CLUSTER,
            MAIN,
            &["Warning/MirrorFailed", "listKubernetesClusters"],
        );
        w.remove_cluster(MAIN);
        assert_eq!(w.vm_names(), [""; 0]);
    }
}

#[test]
fn the_mirror_is_deleted_in_its_own_account_after_the_failure_domains_have_gone() {
    let w = World::of_user();
    w.sim.edit(|cloud| cloud.add_tenant("ROOT", "bob"));
    w.write_secret("bob", w.sim.secret_of("bob"));
    let of_bob = merged(
        w.shared_domain(FD2, 1),
        json!({"acsEndpoint": {"name": "bob"}}),
    );
    let body = cloudstack_cluster("192.0.2.1", [of_bob, w.shared_domain(FD1, 0)]);
    w.create_cluster(
        CS_CLUSTER,
        MAIN,
        merged(body, json!({"spec": {"syncWithACS": true}})),
    );
    wait_mirrored(&w);

    // A namespace's deletion reaches all objects at once.
    w.delete(CS_CLUSTER, MAIN);
    for name in w.names(FAILURE_DOMAIN) {
        w.delete(FAILURE_DOMAIN, &name);
        w.patch(
            FAILURE_DOMAIN,
            &name,
            json!({"metadata": {"finalizers": null}}),
        );
    }
    assert_eq!(w.names(FAILURE_DOMAIN), [""; 0]);
    only(w.sim.cloud().kubernetes_clusters);
    w.wait_gone(CS_CLUSTER, MAIN);
    assert_eq!(w.sim.cloud().kubernetes_clusters, []);
}
