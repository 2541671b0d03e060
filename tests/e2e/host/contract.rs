//! The Cluster API contract: what a plugin reads of Clusters and Machines, and what it reports.

use super::{core_objects::*, world::*};

fn provider() -> Plugin {
    probe(json!({"controllers": [
        {"kind": "ProbeCluster", "role": "infra-cluster", "finalizer": FINALIZER},
        {"kind": "ProbeMachine", "role": "infra-machine", "finalizer": FINALIZER},
    ]}))
}

async fn set_infrastructure_ready(w: &World) {
    let status = w.shape().pick(
        json!({"infrastructureReady": true, "failureDomains": {"b": {}, "a": {"controlPlane": true}}}),
        json!({"initialization": {"infrastructureProvisioned": true}, "failureDomains": [{"name": "a", "controlPlane": true}, {"name": "b"}]}),
    );
    w.patch_status(w.shape().cluster(), MAIN, status).await;
}

#[tokio::test]
async fn a_provider_meets_the_contract_with_v1beta1_core() {
    provider_meets_the_contract(Shape::V1Beta1).await;
}

#[tokio::test]
async fn a_provider_meets_the_contract_with_v1beta2_core() {
    provider_meets_the_contract(Shape::V1Beta2).await;
}

async fn provider_meets_the_contract(shape: Shape) {
    let w = World::on(lease(shape).await, provider(), &[]).await;
    let audit = w.bed.audit();
    let steps = json!([{"endpoint": ["10.0.0.1", 6443]}, {"failureDomains": [{"name": "a", "controlPlane": true}]}, "provisioned"]);
    let metadata = w.add_cluster(MAIN).await;
    w.create(
        PROBE_CLUSTER,
        MAIN,
        json!({"metadata": metadata, "spec": {"steps": steps}}),
    )
    .await;
    let cluster = w
        .wait(PROBE_CLUSTER, MAIN, |cluster| cluster.holds("Ready"))
        .await;
    assert_eq!(
        cluster["spec"]["controlPlaneEndpoint"],
        json!({"host": "10.0.0.1", "port": 6443})
    );
    assert_eq!(cluster["status"]["failureDomains"][0]["name"], "a");
    assert!(cluster.is("/status/ready") && cluster.is("/status/initialization/provisioned"));

    // The owner's version is one that this cluster does not even serve.
    let mut metadata = w.add_machine("m", None).await;
    metadata["ownerReferences"][0]["apiVersion"] = "cluster.x-k8s.io/v1alpha4".into();
    let id = "Probe:///Rack-7//m/";
    let steps = json!([
        {"cluster": ["spec.infrastructureRef", "status.initialization.infrastructureProvisioned", "status.failureDomains"]},
        {"machine": ["spec.infrastructureRef", "status.nodeRef"]},
        {"providerId": id}, {"internalIp": "10.0.0.2"}, {"failureDomain": "a"}, "provisioned",
    ]);
    w.create(
        PROBE_MACHINE,
        "m",
        json!({"metadata": metadata, "spec": {"steps": steps}}),
    )
    .await;
    let gated = w
        .wait_reason(PROBE_MACHINE, "m", "WaitingForClusterInfrastructure")
        .await;
    assert!(
        gated.finalizers().is_empty() && report(&gated).is_null(),
        "{gated:?}"
    );
    set_infrastructure_ready(&w).await;
    w.wait_reason(PROBE_MACHINE, "m", "WaitingForBootstrapData")
        .await;
    let opened = w.bed.audit();
    w.patch(
        shape.machine(),
        "m",
        json!({"spec": {"bootstrap": {"dataSecretName": "boot"}}}),
    )
    .await;
    let machine = w
        .wait(PROBE_MACHINE, "m", |machine| machine.holds("Ready"))
        .await;

    let reference = |kind: Kind, name| json!({"apiGroup": GROUP, "kind": kind.kind, "name": name});
    let domains = json!([{"name": "a", "controlPlane": true}, {"name": "b"}]);
    assert_eq!(
        report(&machine)[0]["ok"],
        json!([reference(PROBE_CLUSTER, MAIN), true, domains])
    );
    assert_eq!(
        report(&machine)[1]["ok"],
        json!([reference(PROBE_MACHINE, "m"), null])
    );
    assert_eq!(machine.text("/spec/providerID"), id);
    assert_eq!(
        machine["status"]["addresses"],
        json!([{"type": "InternalIP", "address": "10.0.0.2"}])
    );
    assert_eq!(machine.text("/status/failureDomain"), "a");
    assert_eq!(
        machine["status"]["observedGeneration"],
        machine["metadata"]["generation"]
    );
    assert_eq!(machine.reason("Paused"), "NotPaused");

    w.wait_passes(PROBE_MACHINE, "m", 1).await;
    let writes = eventually("the writes to be logged", async || {
        let writes = opened.matching("patch", PROBE_MACHINE);
        if writes.iter().all(|write| write.code.is_some()) {
            Ok(writes)
        } else {
            Err(format!("{writes:#?}"))
        }
    })
    .await;
    let [finalizer, spec, status] = &writes[..] else {
        panic!("{writes:#?}")
    };
    assert_eq!(finalizer.body["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(spec.body["spec"], json!({"providerID": id}));
    assert_eq!(status.resource, "probemachines/status");
    for locked in [finalizer, status] {
        assert!(
            locked.body["metadata"]["resourceVersion"].is_string(),
            "{locked:?}"
        );
    }

    // Only a change to a field that the plugin has read triggers a pass.
    let noise = shape.pick(
        json!({"phase": "Provisioned"}),
        json!({"workers": {"replicas": 3}}),
    );
    w.patch_status(shape.cluster(), MAIN, noise).await;
    let node = shape.pick(
        json!({"apiVersion": "v1", "kind": "Node", "name": "n"}),
        json!({"name": "n"}),
    );
    w.host.run_pass(PROBE_CLUSTER, MAIN).await;
    assert_eq!(w.passes(PROBE_MACHINE, "m"), 1);
    w.patch_status(shape.machine(), "m", json!({"nodeRef": node}))
        .await;
    w.wait(PROBE_MACHINE, "m", |machine| {
        report(machine)[1]["ok"][1] == json!({"name": "n"})
    })
    .await;

    w.set_steps(
        PROBE_MACHINE,
        "m",
        json!([{"failWithoutRetry": ["Broken", "it fell over"]}]),
    )
    .await;
    let broken = w.wait_reason(PROBE_MACHINE, "m", "Broken").await;
    assert!(broken.is("/status/ready") && broken.is("/status/initialization/provisioned"));
    for kind in [shape.cluster(), shape.machine()] {
        assert_eq!(audit.count("patch", kind), 0);
    }
}

#[tokio::test]
async fn a_machine_is_never_provisioned_before_its_provider_id_is_stored() {
    let w = World::start(provider()).await;
    w.add_cluster(MAIN).await;
    set_infrastructure_ready(&w).await;
    let metadata = w.add_machine("m", Some("boot")).await;
    let cases = [
        (json!("provisioned"), "Invalid"),
        (json!({"endpoint": ["10.0.0.1", 6443]}), "Invalid"),
    ];
    let steps: Value = cases.iter().map(|(step, _)| step.clone()).collect();
    w.create(
        PROBE_MACHINE,
        "m",
        json!({"metadata": metadata, "spec": {"steps": steps}}),
    )
    .await;
    let machine = w.wait_reason(PROBE_MACHINE, "m", "NotProvisioned").await;
    assert_step_results(&cases, report(&machine).as_array().unwrap());

    // The next write is that of the spec, so its failure must hold back the status.
    let refused = w.proxy.inject(
        Calls::to(PROBE_MACHINE).verb("patch").times(1),
        Effect::Fail(422),
    );
    let steps = json!([{"providerId": "probe://m"}, "provisioned"]);
    let audit = w.bed.audit();
    w.set_steps(PROBE_MACHINE, "m", steps).await;
    refused.wait_hits(1).await;
    assert_eq!(
        w.wait_event(PROBE_MACHINE, "m", "SaveFailed").await["type"],
        "Warning"
    );
    w.wait(PROBE_MACHINE, "m", |machine| machine.is("/status/ready"))
        .await;
    let order: Vec<_> = audit
        .matching("patch", PROBE_MACHINE)
        .into_iter()
        .map(|write| write.resource)
        .collect();
    assert_eq!(order, ["probemachines", "probemachines/status"]);
}

#[tokio::test]
async fn an_externally_managed_cluster_is_not_written_but_its_machines_are_reconciled() {
    let w = World::start(provider()).await;
    let managed = json!({"annotations": {"cluster.x-k8s.io/managed-by": ""}});
    let metadata = merged(w.add_cluster(MAIN).await, managed);
    let before = w
        .create(PROBE_CLUSTER, MAIN, json!({"metadata": metadata}))
        .await;
    set_infrastructure_ready(&w).await;
    ask(
        &w,
        PROBE_MACHINE,
        w.add_machine("m", Some("boot")).await,
        json!([]),
    )
    .await;
    ask(&w, PROBE_CLUSTER, w.add_cluster("other").await, json!([])).await;
    assert_eq!(w.get(PROBE_CLUSTER, MAIN).await, before);
    assert_eq!(w.events(PROBE_CLUSTER, MAIN).await, []);

    w.annotate(PROBE_CLUSTER, MAIN, "cluster.x-k8s.io/managed-by", None)
        .await;
    w.wait(PROBE_CLUSTER, MAIN, |cluster| {
        cluster.finalizers() == [FINALIZER]
    })
    .await;
}

#[tokio::test]
async fn a_plain_kind_may_wait_for_its_cluster_too() {
    let gates = ["cluster", "cluster-infrastructure"];
    let w = World::start(probe_with(json!({"kind": "Probe", "gates": gates}))).await;
    w.create(PROBE, "p", json!({"metadata": member_of(MAIN)}))
        .await;
    w.wait_reason(PROBE, "p", "WaitingForCluster").await;
    w.add_cluster(MAIN).await;
    w.wait_reason(PROBE, "p", "WaitingForClusterInfrastructure")
        .await;
    assert_eq!(w.passes(PROBE, "p"), 0);
    set_infrastructure_ready(&w).await;
    w.wait_reason(PROBE, "p", "Ready").await;
}
