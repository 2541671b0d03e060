//! ServerClasses on the real CRDs, where the plugin and the metal manager must agree on the
//! members.

use super::world::*;

scenarios!(
    selectors_and_qualifiers_choose_as_the_metal_manager_does,
    the_class_any_is_restored,
);

async fn wait_lists(w: &World, class: &str, free: &[&str], in_use: &[&str]) -> Object {
    w.wait(SERVER_CLASS, class, |class| {
        class["status"]["serversAvailable"] == json!(free)
            && class["status"]["serversInUse"] == json!(in_use)
    })
    .await
}

async fn selectors_and_qualifiers_choose_as_the_metal_manager_does(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let disks = |kinds: &[&str]| json!({"devices": kinds.iter().map(|kind| json!({"type": kind})).collect::<Value>()});
    let servers = [
        (
            "a",
            json!({"rack": "1", "gpu": "yes"}),
            json!({"storage": disks(&["SSD", "HDD"])}),
        ),
        (
            "b",
            json!({"rack": "2"}),
            json!({"storage": disks(&["HDD", "SSD"]), "compute": {"totalCoreCount": 64}}),
        ),
        ("c", json!({"rack": "3"}), Value::Null),
    ];
    for (name, labels, hardware) in servers {
        let server = json!({"metadata": {"labels": labels}, "spec": {"accepted": true, "hardware": hardware}});
        w.manager.register(name, server).await;
    }

    let hardware = |entries| json!({"qualifiers": {"hardware": entries}});
    let labels = |entries| json!({"qualifiers": {"labelSelectors": entries}});
    let expression = |key, operator, values: &[&str]| json!({"selector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}});
    let cores = |count| json!({"compute": {"totalCoreCount": count}});
    let classes: &[(&str, Value, &[&str])] = &[
        (
            "empty",
            json!({"selector": {}, "qualifiers": {}}),
            &["a", "b", "c"],
        ),
        (
            "all-match-labels",
            json!({"selector": {"matchLabels": {"rack": "2", "gpu": "yes"}}}),
            &[],
        ),
        ("in", expression("rack", "In", &["1", "3"]), &["a", "c"]),
        ("not-in", expression("gpu", "NotIn", &["yes"]), &["b", "c"]),
        ("exists", expression("gpu", "Exists", &[]), &["a"]),
        (
            "does-not-exist",
            expression("gpu", "DoesNotExist", &[]),
            &["b", "c"],
        ),
        ("any-entry", hardware(json!([cores(2), cores(64)])), &["b"]),
        (
            "whole-entry",
            hardware(json!([{"compute": {"totalCoreCount": 64, "processorCount": 2}}])),
            &[],
        ),
        (
            "zeroes-ignored",
            hardware(json!([{"compute": {"totalCoreCount": 0}, "system": {"uuid": ""}}])),
            &["a", "b"],
        ),
        ("needs-hardware", hardware(json!([{}])), &["a", "b"]),
        (
            "by-position",
            hardware(json!([{"storage": disks(&["SSD"])}])),
            &["a"],
        ),
        (
            "second-position",
            hardware(json!([{"storage": disks(&["", "SSD"])}])),
            &["b"],
        ),
        (
            "list-too-short",
            hardware(json!([{"storage": disks(&["SSD", "HDD", "HDD"])}])),
            &[],
        ),
        (
            "any-single-label",
            labels(json!([{"rack": "2", "gpu": "yes"}])),
            &["a", "b"],
        ),
        (
            "any-label-entry",
            labels(json!([{"rack": "9"}, {"rack": "3"}])),
            &["c"],
        ),
        (
            "both-qualifiers",
            json!({"qualifiers": {"hardware": [cores(8)], "labelSelectors": [{"rack": "2"}]}}),
            &[],
        ),
        (
            "selector-and-qualifiers",
            json!({"selector": {"matchLabels": {"rack": "2"}}, "qualifiers": {"hardware": [{}]}}),
            &["b"],
        ),
    ];
    w.wait(SERVER_CLASS, "any", |any| available(any).len() == 3)
        .await;
    for (name, spec, _) in classes {
        w.create(SERVER_CLASS, name, json!({"spec": spec})).await;
    }
    for (name, _, members) in classes {
        wait_lists(&w, name, members, &[]).await;
    }

    // With the host gone, the stand-in must come to the same lists.
    let mut w = w;
    w.host.kill();
    for (name, ..) in classes {
        w.patch_status(SERVER_CLASS, name, json!({"serversAvailable": ["stale"]}))
            .await;
    }
    w.manager.start_controllers();
    for (name, _, members) in classes {
        wait_lists(&w, name, members, &[]).await;
    }
}

async fn the_class_any_is_restored(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let shipped = w.get(SERVER_CLASS, "any").await;
    w.add_servers(&["s1"]).await;

    let spec = json!({"qualifiers": {"labelSelectors": [{"rack": "9"}]}, "bootFromDiskMethod": "http-404"});
    w.patch(SERVER_CLASS, "any", json!({"spec": spec})).await;
    w.wait(SERVER_CLASS, "any", |any| {
        any.items("/spec/qualifiers/labelSelectors").is_empty()
    })
    .await;
    assert_eq!(
        wait_lists(&w, "any", &["s1"], &[])
            .await
            .text("/spec/bootFromDiskMethod"),
        "http-404"
    );

    w.delete(SERVER_CLASS, "any").await;
    w.host.run_pass(SERVER, "s1").await;
    assert_ne!(
        wait_lists(&w, "any", &["s1"], &[]).await.uid(),
        shipped.uid()
    );
}
