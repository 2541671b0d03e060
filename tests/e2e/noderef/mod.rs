//! The noderef plugin, on Machines of v1beta1 and v1beta2.

use capwasm_testbed::standin::capi::{CLUSTER_NAME, Capi, PAUSED};
use capwasm_testbed::{
    Bed, Calls, Effect, Flavour, Host, Kind, Object, Plugin, Proxy, kinds::*, scenarios,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

scenarios!(both_shapes: a_machine_is_paired_with_exactly_its_node_and_nothing_else_is_written);
scenarios!(
    unlabelled_paused_deleted_paired_and_core_machines_are_left_alone,
    each_failure_is_a_warning_and_the_machine_recovers,
);

const CORE_FINALIZER: &str = "machine.cluster.x-k8s.io";
/// An infrastructure kind without a CRD, so that only the test sets the Machines' provider IDs.
const INFRASTRUCTURE: Kind = Kind::namespaced("infrastructure.cluster.x-k8s.io/v1", "Box", "boxes");

struct World {
    host: Host,
    proxy: Proxy,
    machines: Kind,
    bed: Bed,
}

impl World {
    /// Starts the host, and creates the Cluster `main` and its kubeconfig. No other controller
    /// runs.
    async fn start(flavour: Flavour) -> Self {
        let bed = Bed::lease(flavour, &[]).await;
        let digest = bed.install(&Plugin::built("noderef")).await;
        let capi = Capi::start_without_node_refs(&bed).await;
        capi.add_cluster(&bed.api, "main", INFRASTRUCTURE).await;
        capi.set_kubeconfig("main", &bed.workload().await.kubeconfig())
            .await;
        drop(capi);
        let proxy = bed.proxy();
        let host = bed.host().via(&proxy).start().await;
        bed.wait_running("noderef", &digest).await;
        Self {
            host,
            proxy,
            machines: flavour.shape.machine(),
            bed,
        }
    }

    /// Creates a Machine of `main` with the provider ID `x://<name>`, and with `changes` merged
    /// in.
    async fn add_machine(&self, name: &str, changes: Value) {
        let mut machine = json!({
            "metadata": {"labels": {CLUSTER_NAME: "main"}},
            "spec": {
                "clusterName": "main",
                "bootstrap": {"dataSecretName": "unused"},
                "infrastructureRef": self.bed.flavour.shape.reference(INFRASTRUCTURE, name),
                "providerID": format!("x://{name}"),
            },
        });
        json_patch::merge(&mut machine, &changes);
        self.bed.api.create(self.machines, name, machine).await;
    }

    async fn add_node(&self, name: &str, provider_id: &str) -> Object {
        let workload = &self.bed.workload().await.api;
        workload
            .create(NODE, name, json!({"spec": {"providerID": provider_id}}))
            .await
    }

    async fn wait_paired(&self, name: &str) -> Object {
        self.bed
            .api
            .wait(self.machines, name, |machine| {
                machine["status"]["nodeRef"].is_object()
            })
            .await
    }

    async fn wait_warning(&self, name: &str, cause: &str) {
        let is_wanted = |event: &Object| {
            event.text("/involvedObject/name") == name
                && (event.text("/type"), event.text("/reason")) == ("Warning", "FailedSetNodeRef")
                && event.text("/message").contains(cause)
        };
        self.bed
            .api
            .wait_list(EVENT, |events| events.iter().any(is_wanted))
            .await;
    }
}

async fn a_machine_is_paired_with_exactly_its_node_and_nothing_else_is_written(flavour: Flavour) {
    let w = World::start(flavour).await;
    for (name, near_miss) in [("bare", ""), ("upper", "x://M"), ("slash", "x:///m")] {
        w.add_node(name, near_miss).await;
    }
    w.add_machine("m", json!({"spec": {"providerID": null}}))
        .await;
    let audit = w.bed.audit();
    for change in [json!({}), json!({"spec": {"providerID": "x://m"}})] {
        w.bed.api.patch(w.machines, "m", change).await;
        w.host.run_pass(w.machines, "m").await;
    }
    let passes = w.host.passes_of(w.machines, "m");
    assert_eq!(
        passes.last().unwrap().field("requeue"),
        Some("none"),
        "{passes:?}"
    );
    assert!(audit.writes().is_empty(), "{:#?}", audit.writes());

    let node = w.add_node("the-node", "x://m").await;
    let expected = flavour.shape.pick(
        json!({"apiVersion": "v1", "kind": "Node", "name": "the-node", "uid": node.uid()}),
        json!({"name": "the-node"}),
    );
    assert_eq!(w.wait_paired("m").await["status"]["nodeRef"], expected);
    let event = w
        .bed
        .api
        .wait_event(w.machines, "m", "SuccessfulSetNodeRef")
        .await;
    assert_eq!(
        (event.text("/type"), event.text("/message")),
        ("Normal", "the-node")
    );
    let writes = audit.matching("patch", w.machines);
    let [write] = &writes[..] else {
        panic!("{writes:#?}")
    };
    assert!(
        write.uri.contains("/m/status?") && write.body["metadata"]["resourceVersion"].is_string()
    );
    assert_eq!(write.body["status"], json!({"nodeRef": expected}));
}

async fn unlabelled_paused_deleted_paired_and_core_machines_are_left_alone(flavour: Flavour) {
    let w = World::start(flavour).await;
    let cases = [
        ("unlabelled", json!({"labels": null})),
        ("paused", json!({"annotations": {PAUSED: ""}})),
        ("core-owned", json!({"finalizers": [CORE_FINALIZER]})),
        ("deleted", json!({"finalizers": ["example.com/hold"]})),
        ("paired", json!({})),
    ];
    for (name, metadata) in &cases {
        w.add_machine(name, json!({"metadata": metadata})).await;
    }
    w.bed.api.delete(w.machines, "deleted").await;
    w.bed
        .api
        .patch_status(
            w.machines,
            "paired",
            json!({"nodeRef": {"name": "earlier"}}),
        )
        .await;
    w.host.run_pass(w.machines, "paired").await;
    let audit = w.bed.audit();
    for (name, _) in &cases {
        w.add_node(name, &format!("x://{name}")).await;
    }
    // It is paired only once the host has seen all of the above.
    w.add_node("last", "x://last").await;
    w.add_machine("last", json!({})).await;
    w.wait_paired("last").await;
    for name in ["unlabelled", "core-owned", "deleted", "paired"] {
        w.host.run_pass(w.machines, name).await;
    }
    let written = || -> Vec<_> {
        audit
            .matching("patch", w.machines)
            .into_iter()
            .map(|write| write.name)
            .collect()
    };
    assert_eq!(written(), ["last"]);

    w.bed.api.annotate(w.machines, "paused", PAUSED, None).await;
    w.wait_paired("paused").await;
    w.bed
        .install(&Plugin::built("noderef").set("ignoreCoreFinalizer", "true"))
        .await;
    w.wait_paired("core-owned").await;
}

async fn each_failure_is_a_warning_and_the_machine_recovers(flavour: Flavour) {
    let w = World::start(flavour).await;
    let api = &w.bed.api;
    let workload = w.bed.workload().await;
    for name in ["same-id-a", "same-id-b"] {
        w.add_node(name, "x://ambiguous").await;
    }
    w.add_machine("ambiguous", json!({})).await;
    w.wait_warning("ambiguous", "same-id-a, same-id-b").await;
    workload.api.delete(NODE, "same-id-a").await;
    assert_eq!(
        w.wait_paired("ambiguous")
            .await
            .text("/status/nodeRef/name"),
        "same-id-b"
    );

    let refusal = w
        .proxy
        .inject(Calls::to(w.machines).verb("patch"), Effect::Fail(503));
    w.add_node("refused", "x://refused").await;
    w.add_machine("refused", json!({})).await;
    w.wait_warning("refused", "cannot record Node refused")
        .await;
    drop(refusal);
    w.wait_paired("refused").await;

    // This Machine meets one failure after another, and its Node is on the second page of a list.
    w.add_machine(
        "far",
        json!({"metadata": {"labels": {CLUSTER_NAME: "other"}}}),
    )
    .await;
    w.wait_warning("far", "Cluster other does not exist").await;
    let set_kubeconfig = async |text: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other-kubeconfig"}, "stringData": {"value": text}});
        api.apply(secret).await;
    };
    set_kubeconfig("[").await;
    let reference = flavour.shape.reference(INFRASTRUCTURE, "other");
    api.create(
        flavour.shape.cluster(),
        "other",
        json!({"spec": {"infrastructureRef": reference}}),
    )
    .await;
    w.wait_warning("far", "is not a kubeconfig").await;
    let other_nodes = stream::iter(0..500)
        .for_each_concurrent(16, async |n| _ = w.add_node(&format!("a{n}"), "").await);
    other_nodes.await;
    w.add_node("z", "x://far").await;
    let proxy = workload.proxy();
    let refusal = proxy.inject(Calls::to(NODE), Effect::Fail(503));
    set_kubeconfig(&proxy.kubeconfig()).await;
    w.wait_warning("far", "watching nodes").await;
    drop(refusal);
    assert_eq!(w.wait_paired("far").await.text("/status/nodeRef/name"), "z");
}
