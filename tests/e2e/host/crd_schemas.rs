//! The contract's fields on CRDs that are older than ours, or have fewer fields.

use super::{core_objects::*, world::*};

#[tokio::test]
async fn results_follow_the_installed_crd() {
    const OLD_MACHINE: Kind = Kind::namespaced(VERSION, "OldMachine", "oldmachines");
    const OLD_CLUSTER: Kind = Kind::namespaced(VERSION, "OldCluster", "oldclusters");
    const BARE_MACHINE: Kind = Kind::namespaced(VERSION, "BareMachine", "baremachines");
    let text = json!({"type": "string"});
    let flag = json!({"type": "boolean"});
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let conditions = |required: &[&str], extra: Value| {
        let common = json!({"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": text});
        json!({"type": "array", "items": merged(object(merged(common, extra)), json!({"required": required}))})
    };
    let old = conditions(
        &["type", "status", "lastTransitionTime"],
        json!({"severity": text}),
    );
    let new = conditions(
        &["type", "status", "lastTransitionTime", "reason", "message"],
        json!({"observedGeneration": {"type": "integer"}}),
    );
    let domains =
        json!({"type": "object", "additionalProperties": object(json!({"controlPlane": flag}))});
    let crds = [
        (
            OLD_MACHINE,
            object(
                json!({"ready": flag, "failureReason": text, "failureMessage": text, "conditions": old, "v1beta2": object(json!({"conditions": new}))}),
            ),
        ),
        (
            OLD_CLUSTER,
            object(json!({"ready": flag, "failureDomains": domains, "conditions": old})),
        ),
        (
            BARE_MACHINE,
            merged(
                object(json!({"ready": flag, "note": text})),
                json!({"required": ["ready"]}),
            ),
        ),
    ];
    let bed = lease(Shape::V1Beta2).await;
    let labels = json!({"cluster.x-k8s.io/v1beta1": "v1"});
    bed.add_crds(
        &crds
            .map(|(kind, status)| crd(kind, labels.clone(), status))
            .join("\n"),
    )
    .await;
    let controllers = json!([
        {"kind": "OldMachine", "role": "infra-machine", "gates": []},
        {"kind": "OldCluster", "role": "infra-cluster"},
        {"kind": "BareMachine", "role": "infra-machine", "gates": []},
    ]);
    let w = World::on(bed, probe(json!({"controllers": controllers})), &[]).await;
    let of_cluster = w.add_cluster(MAIN).await;
    let of_machine = w.add_machine("m", None).await;
    let add = async |kind, metadata: &Value, steps: Value| {
        w.create(
            kind,
            "x",
            json!({"metadata": metadata, "spec": {"steps": steps, "quiet": true}}),
        )
        .await;
    };
    let disk = json!({"condition": {"type": "Disk", "status": "False", "reason": "DiskFull", "message": "no room", "severity": "Warning"}});
    tokio::join!(
        add(
            OLD_MACHINE,
            &of_machine,
            json!([disk, {"providerId": "p://x"}, "provisioned", {"terminalFailure": "UpdateError"}, {"failWithoutRetry": ["Lost", "it is gone"]}])
        ),
        add(
            OLD_CLUSTER,
            &of_cluster,
            json!([{"endpoint": ["h", 1]}, {"failureDomains": [{"name": "a", "controlPlane": true}]}, "provisioned"])
        ),
        add(
            BARE_MACHINE,
            &of_machine,
            json!([disk, {"edit": {"status": {"note": "n"}}}, {"must": {"internalIp": "10.0.0.2"}}, {"wait": ["Booting", "soon"]}])
        ),
    );

    let machine = w.wait_reason(OLD_MACHINE, "x", "Lost").await;
    w.wait_event(OLD_MACHINE, "x", "Lost").await;
    assert!(machine.is("/status/ready"));
    assert_eq!(machine.text("/status/failureReason"), "UpdateError");
    assert_eq!(
        [
            &machine.condition("Disk")["severity"],
            &machine.condition("Ready")["severity"]
        ],
        ["Warning", "Error"]
    );
    let mirrored = machine
        .items("/status/v1beta2/conditions")
        .iter()
        .find(|condition| condition["type"] == "Ready");
    assert_eq!(
        mirrored.map(|ready| &ready["reason"]),
        Some(&json!("Lost")),
        "{machine:?}"
    );

    let cluster = w
        .wait(OLD_CLUSTER, "x", |cluster| cluster.holds("Ready"))
        .await;
    assert_eq!(
        cluster["status"]["failureDomains"],
        json!({"a": {"controlPlane": true}})
    );

    for reason in ["Booting", "DiskFull"] {
        w.wait_event(BARE_MACHINE, "x", reason).await;
    }
    assert_eq!(
        w.get(BARE_MACHINE, "x").await["status"],
        json!({"ready": false, "note": "n"})
    );
    let audit = w.bed.audit();
    for kind in [BARE_MACHINE, OLD_CLUSTER] {
        w.host.run_pass(kind, "x").await;
    }
    assert!(audit.writes().is_empty(), "{:#?}", audit.writes());
}
