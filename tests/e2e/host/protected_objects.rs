//! Objects that no grant can reach, and secret values that the host never logs or stores.

use super::{core_objects::*, world::*};

const PROTECTED: &str = "Protected";
const RESERVED: [&str; 6] = [
    "main-kubeconfig",
    "main-ca",
    "main-etcd",
    "main-sa",
    "main-proxy",
    "main-apiserver-etcd-client",
];

fn token() -> Value {
    let annotations = json!({"kubernetes.io/service-account.name": "robot"});
    merged(
        secret("confidential"),
        json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}}),
    )
}

/// A world in which the grants and the host's RBAC allow everything, so only protection refuses.
async fn with_all_grants() -> World {
    let bed = lease(Shape::V1Beta2).await;
    let labels = json!({"capwasm.cluster.x-k8s.io/aggregate-to-host": "true"});
    let everything = rule("*", &["*"], &["*"]);
    bed.api
        .create(
            CLUSTER_ROLE,
            "capwasm-all",
            json!({"metadata": {"labels": labels}, "rules": [everything]}),
        )
        .await;
    let w = World::on(bed, widget_probe(), &[]).await;
    let granted = merged(
        rule("*", &["*", "*/status", "serviceaccounts/token"], &["*"]),
        json!({"namespaces": ["*"]}),
    );
    w.grant_only(json!({"management": [granted], "http": [w.web.origin()]}))
        .await;
    w
}

/// A step for every way to reach one object, each of which must be refused.
fn attempts(kind: Kind, namespace: &str, name: &str) -> Vec<(Value, &'static str)> {
    let label = json!({"metadata": {"labels": {"touched": "yes"}}});
    [
        ("get", json!({})),
        ("get", json!({"live": true})),
        ("get", json!({"fields": ["data"]})),
        ("patch", json!({"body": label})),
        ("delete", json!({})),
    ]
    .map(|(verb, options)| {
        (
            call(
                verb,
                kind,
                name,
                merged(options, json!({"namespace": namespace})),
            ),
            PROTECTED,
        )
    })
    .into()
}

#[tokio::test]
async fn protected_objects_stay_out_of_reach_of_any_grant() {
    let w = with_all_grants().await;
    w.add_cluster(MAIN).await;
    for name in RESERVED {
        w.add_secret(name, "confidential").await;
    }
    let of_next = json!({"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "next"}}});
    w.create(SECRET, "next-ca", merged(secret("confidential"), of_next))
        .await;
    w.create(SECRET, "robot-token", token()).await;
    w.add_secret("ordinary-sa", "plain").await;
    w.system()
        .create(SECRET, "settings", secret("confidential"))
        .await;
    w.create(ROLE, "role", json!({})).await;

    let mut cases: Vec<_> = RESERVED
        .into_iter()
        .chain(["next-ca", "robot-token"])
        .flat_map(|name| attempts(SECRET, "", name))
        .collect();
    cases.extend(attempts(SECRET, PLUGIN_NAMESPACE, "settings"));
    cases.extend(attempts(CONFIG_MAP, PLUGIN_NAMESPACE, "probe"));
    cases.extend(attempts(WASM_PLUGIN, PLUGIN_NAMESPACE, "probe"));
    cases.extend(attempts(ROLE, "", "role"));
    cases.extend(attempts(CLUSTER_ROLE, "", "capwasm-all"));
    let system = json!({"namespace": PLUGIN_NAMESPACE});
    let label = json!({"body": {"metadata": {"labels": {"touched": "yes"}}}});
    cases.extend(
        [
            call(
                "create",
                SECRET,
                "main-user-kubeconfig",
                json!({"body": secret("forged")}),
            ),
            call("create", SECRET, "minted", json!({"body": token()})),
            call("create", CONFIG_MAP, "probe-site", system.clone()),
            call(
                "create",
                CONFIG_MAP,
                "probe-site",
                json!({"body": {"metadata": system}}),
            ),
            call("create", ROLE, "mine", json!({})),
            call("list", CONFIG_MAP, "", system),
            call("list", CLUSTER_ROLE_BINDING, "", json!({})),
            call("patch", NAMESPACE, PLUGIN_NAMESPACE, label),
        ]
        .map(|step| (step, PROTECTED)),
    );
    let audit = w.bed.audit();
    w.expect(&cases).await;
    let mut writes = audit.writes();
    writes.retain(|write| {
        let is_by_host =
            write.resource == "wasmplugins/status" || write.name.starts_with("probe.last-good");
        !write.concerns(PROBE) && !is_by_host
    });
    assert!(writes.is_empty(), "{writes:#?}");

    for live in [false, true] {
        let everywhere = json!({"namespace": "*", "live": live});
        let lists = [SECRET, CONFIG_MAP].map(|kind| call("list", kind, "", everywhere.clone()));
        let results = w.ask(json!(lists)).await;
        assert_eq!(names(&results[0]), ["ordinary-sa"]);
        assert!(
            !results[1].to_string().contains(PLUGIN_NAMESPACE),
            "{}",
            results[1]
        );
    }
    let by_value = json!({"having": {"data.value": "cGxhaW4="}});
    w.expect(&[
        (get(SECRET, "ordinary-sa"), "ok"),
        (call("list", SECRET, "", by_value), "Invalid"),
    ])
    .await;
}

#[tokio::test]
async fn bootstrap_data_needs_its_grant_and_cannot_read_a_protected_secret() {
    let controller = json!({"kind": "ProbeMachine", "role": "infra-machine", "gates": []});
    let w = World::start(probe(json!({"controllers": [controller]}))).await;
    w.add_cluster(MAIN).await;
    w.add_secret("main-ca", "confidential").await;
    w.add_secret("main-kubeconfig", "confidential").await;
    w.create(SECRET, "robot-token", token()).await;
    w.create(
        SECRET,
        "boot",
        json!({"data": {"value": "AP+A", "format": "aWduaXRpb24="}}),
    )
    .await;
    let read = async |machine: &str, secret: Option<&str>| {
        let metadata = w.add_machine(machine, secret).await;
        ask(&w, PROBE_MACHINE, metadata, json!(["bootstrapData"]))
            .await
            .remove(0)
    };

    let refused = read("m0", Some("boot")).await;
    assert_eq!(refused["error"], "NotGranted");
    assert_mentions(message(&refused), &["bootstrapData"]);
    w.configure(json!({"grants": {"bootstrapData": true}}))
        .await;
    assert_eq!(
        read("m1", Some("boot")).await["ok"],
        json!({"data": [0, 255, 128], "format": "ignition"})
    );
    assert_eq!(read("m2", None).await, json!({"ok": null}));
    for name in ["main-ca", "main-kubeconfig", "robot-token"] {
        assert_eq!(read(name, Some(name)).await["error"], PROTECTED, "{name}");
    }
}

#[tokio::test]
async fn secret_values_and_query_strings_reach_no_log_event_or_status() {
    let controller = json!({"kind": "ProbeMachine", "role": "infra-machine", "gates": []});
    let needs = json!({"management": [rule("", &["secrets"], &["get"])], "bootstrapData": true});
    let plugin = probe(json!({"controllers": [controller], "needs": needs}));
    let w = World::start(plugin.allow_http("http://127.0.0.1:*")).await;
    w.add_cluster(MAIN).await;
    w.add_secret("login", "hush-password").await;
    w.add_secret("boot", "hush-bootstrap").await;
    let metadata = w.add_machine("m", Some("boot")).await;

    let text = "saw hush-password, aHVzaC1wYXNzd29yZA== and hush-bootstrap";
    let sending = |url: String| json!({"must": {"http": {"url": url, "method": "POST", "body": "hush-body"}}});
    let endings = [
        ("Leak", json!({"fail": ["Leak", text]})),
        ("Waiting", json!({"wait": ["Waiting", text]})),
        ("PluginTrapped", json!({"panic": text})),
        ("UnknownOutcome", sending(w.web.url("/drop?key=hush-query"))),
        (
            "NotGranted",
            sending(format!("https://127.0.0.1:{}/?key=hush-query", w.web.port)),
        ),
    ];
    for (index, (reason, ending)) in endings.into_iter().enumerate() {
        let condition =
            json!({"type": "Seen", "status": "False", "reason": "Seen", "message": text});
        let steps = json!([get(SECRET, "login"), "bootstrapData", {"log": text}, {"event": ["Seen", text]}, {"condition": condition}, ending]);
        let name = format!("m{index}");
        w.create(
            PROBE_MACHINE,
            &name,
            json!({"metadata": metadata, "spec": {"steps": steps}}),
        )
        .await;
        w.wait_reason(PROBE_MACHINE, &name, reason).await;
        w.wait_event(
            PROBE_MACHINE,
            &name,
            if reason == "Waiting" { "Seen" } else { reason },
        )
        .await;
    }

    let statuses: Value = w
        .list(PROBE_MACHINE)
        .await
        .iter()
        .map(|machine| machine["status"].clone())
        .collect();
    for written in [
        statuses.to_string(),
        format!("{:?}", w.list(EVENT).await),
        w.host.log(),
    ] {
        assert_mentions(&written, &["saw "]);
        assert!(
            !written.contains("hush-") && !written.contains("aHVzaC1w"),
            "{written}"
        );
    }
}
