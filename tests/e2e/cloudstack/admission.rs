//! Tests of what our CRDs reject. The original provider leaves that to a webhook.

use capwasm_testbed::ApiError;

use super::topology::*;

#[track_caller]
fn assert_refused(result: Result<Object, ApiError>, word: &str) {
    let refusal = result.expect_err(word);
    // A rule that cannot be evaluated refuses too, but does not say why.
    let is_clear = refusal.code == 422 && !refusal.message.contains("evaluating rule");
    let message = refusal.message.to_lowercase();
    assert!(is_clear && message.contains(word), "{word}: {refusal}");
}

fn domain(name: &str, change: Value) -> Value {
    let domain = json!({
        "name": name,
        "acsEndpoint": {"name": CREDENTIALS, "namespace": "default"},
        "zone": {"name": ZONES[0], "network": {"name": NETWORK}},
    });
    merged(domain, change)
}

fn disk(size: i64) -> Value {
    with_disk(json!({"name": CUSTOM_DISK, "customSizeInGB": size}))
}

async fn dry_run(bed: &Bed, kind: Kind, patch: &Value) -> anyhow::Result<String> {
    let patch = format!("--patch={patch}");
    let arguments = [
        "patch",
        kind.kind,
        "full",
        "--type=merge",
        "--dry-run=server",
        &patch,
    ];
    bed.try_kubectl(&arguments, "").await
}

/// An admission policy takes a moment to come into force.
async fn wait_until_immutable(bed: &Bed, kind: Kind, patch: Value) {
    eventually("a change to be refused", async || {
        match dry_run(bed, kind, &patch).await {
            Err(error) if format!("{error:#}").contains("immutable") => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
}

#[tokio::test]
async fn a_cluster_needs_complete_failure_domains_and_keeps_them_and_its_endpoint() {
    let bed = Bed::lease(Flavour::DEFAULT.on_real_server(), &[CLOUDSTACK]).await;
    let create = |domains| {
        bed.api
            .try_create(CS_CLUSTER, MAIN, cloudstack_cluster("", domains))
    };
    assert_refused(create(vec![]).await, "failuredomains");
    let invalid = [
        (json!({"name": "Not_a_subdomain"}), "name"),
        (json!({"name": ""}), "name"),
        (json!({"zone": {"network": null}}), "network"),
        (json!({"zone": {"network": {"name": ""}}}), "network"),
        (json!({"acsEndpoint": null}), "acsendpoint"),
        (json!({"acsEndpoint": {"name": null}}), "acsendpoint"),
        (json!({"acsEndpoint": {"namespace": ""}}), "acsendpoint"),
    ];
    for (change, word) in invalid {
        assert_refused(create(vec![domain(FD1, change)]).await, word);
    }
    let [first, second] = [FD1, "rack-2.example"].map(|name| domain(name, json!({})));
    create(vec![first.clone()]).await.unwrap();

    let update = |spec| bed.api.try_patch(CS_CLUSTER, MAIN, json!({"spec": spec}));
    let list = |domains: &[&Value]| update(json!({"failureDomains": domains}));
    list(&[&second, &first]).await.unwrap();
    let alterations = [
        json!({"zone": {"name": ZONES[1]}}),
        json!({"zone": {"network": {"name": "other"}}}),
        json!({"acsEndpoint": {"name": "other"}}),
        json!({"account": "alice", "domain": "ROOT"}),
    ];
    for alteration in alterations {
        let altered = domain(FD1, alteration);
        assert_refused(list(&[&second, &altered]).await, "failuredomains");
    }
    let stranger = domain("fd3", json!({}));
    assert_refused(list(&[]).await, "failuredomains");
    assert_refused(list(&[&stranger]).await, "failuredomains");
    list(&[&second, &stranger]).await.unwrap();

    let set = |endpoint| update(json!({"controlPlaneEndpoint": endpoint}));
    set(json!({"host": ENDPOINT})).await.unwrap();
    let changes = [
        json!({"host": "192.0.2.2"}),
        json!({"host": ""}),
        json!({"port": 8443}),
        Value::Null,
    ];
    for change in changes {
        assert_refused(set(change).await, "endpoint");
    }
}

#[tokio::test]
async fn machines_and_templates_need_an_offering_and_a_template_and_keep_them() {
    let bed = Bed::lease(Flavour::DEFAULT.on_real_server(), &[CLOUDSTACK]).await;
    bed.install(&Plugin::built("cloudstack")).await;
    let api = &bed.api;
    let body = |kind, spec| match kind {
        CS_TEMPLATE => json!({"spec": {"template": {"spec": spec}}}),
        _ => json!({"spec": spec}),
    };
    let create = |kind, name, spec| api.try_create(kind, name, body(kind, machine_spec(spec)));

    for kind in [CS_MACHINE, CS_TEMPLATE] {
        for field in ["offering", "template"] {
            for missing in [Value::Null, json!({"name": null}), json!({"name": ""})] {
                assert_refused(create(kind, "flawed", json!({field: missing})).await, field);
            }
        }
        let by_id = json!({"name": null, "id": "1"});
        let spec = json!({"offering": by_id, "template": by_id});
        create(kind, "by-id", spec).await.unwrap();

        // No field can be added to `bare` or changed in `full`.
        let full = json!({"sshKey": "a", "details": {"a": "1"}, "affinity": "no", "affinityGroupIDs": ["1"]});
        create(kind, "bare", json!({})).await.unwrap();
        create(kind, "full", merged(full, disk(1))).await.unwrap();
        wait_until_immutable(&bed, kind, body(kind, json!({"sshKey": "b"}))).await;
        let changes = [
            json!({"offering": {"name": LARGE}}),
            json!({"template": {"name": "other"}}),
            disk(2),
            json!({"sshKey": "b"}),
            json!({"details": {"a": "2"}}),
            json!({"affinity": "No"}),
            json!({"affinityGroupIDs": ["2"]}),
        ];
        for change in changes {
            for name in ["bare", "full"] {
                let patch = body(kind, change.clone());
                assert_refused(api.try_patch(kind, name, patch).await, "immutable");
            }
        }
        let removal = body(kind, json!({"sshKey": null}));
        assert_refused(api.try_patch(kind, "full", removal).await, "immutable");
        api.annotate(kind, "full", "note", Some("metadata may change"))
            .await;
    }

    let mut of_topology = body(CS_TEMPLATE, json!({"offering": {"name": LARGE}}));
    of_topology["metadata"] = json!({"annotations": {"topology.cluster.x-k8s.io/dry-run": ""}});
    dry_run(&bed, CS_TEMPLATE, &of_topology).await.unwrap();
    assert_refused(
        api.try_patch(CS_TEMPLATE, "full", of_topology).await,
        "immutable",
    );

    assert_refused(
        create(CS_MACHINE, "flawed", disk(-1)).await,
        "customsizeingb",
    );
    let both = json!({"affinity": "Pro", "affinityGroupIDs": ["1"]});
    for change in [json!({"affinity": "sideways"}), both] {
        assert_refused(create(CS_TEMPLATE, "flawed", change).await, "affinity");
    }
    create(CS_TEMPLATE, "shouting", json!({"affinity": "Anti"}))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_v1beta2_manifest_is_checked_and_stored_as_v1beta3() {
    let bed = Bed::lease(Flavour::DEFAULT.on_real_server(), &[CLOUDSTACK]).await;
    let older = |kind: Kind| {
        Kind::namespaced(
            "infrastructure.cluster.x-k8s.io/v1beta2",
            kind.kind,
            kind.plural,
        )
    };
    let machine = machine_spec(disk(9));
    let bodies = [
        (CS_CLUSTER, cloudstack_cluster("", [domain(FD1, json!({}))])),
        (CS_MACHINE, json!({"spec": machine})),
        (
            CS_TEMPLATE,
            json!({"spec": {"template": {"spec": machine}}}),
        ),
    ];
    for (kind, body) in bodies {
        bed.api
            .try_create(older(kind), MAIN, body.clone())
            .await
            .unwrap();
        assert_eq!(bed.api.get(kind, MAIN).await["spec"], body["spec"]);
    }
    let flawed = json!({"spec": machine_spec(disk(-1))});
    let refusal = bed
        .api
        .try_create(older(CS_MACHINE), "flawed", flawed)
        .await;
    assert_refused(refusal, "customsizeingb");
}
