//! Each kind of grant on the management cluster allows and refuses as written.

use super::world::*;

const REFUSED: &str = "NotGranted";

fn in_namespace(verb: &str, kind: Kind, name: &str, namespace: &str) -> Value {
    call(verb, kind, name, json!({"namespace": namespace}))
}

#[tokio::test]
async fn verbs_and_subresources_are_granted_one_by_one() {
    let w = World::start(widget_probe()).await;
    w.create(WIDGET, "w", json!({"spec": {"size": 1}})).await;
    let steps = [
        ("get", get(WIDGET, "w")),
        ("get", call("get", WIDGET, "w", json!({"live": true}))),
        ("get", call("eventOn", WIDGET, "w", json!({}))),
        ("list", call("list", WIDGET, "", json!({}))),
        ("create", call("create", WIDGET, "new", json!({}))),
        (
            "patch",
            call(
                "patch",
                WIDGET,
                "w",
                json!({"body": {"spec": {"note": "n"}}}),
            ),
        ),
        (
            "status",
            call(
                "patch",
                WIDGET,
                "w",
                json!({"body": {"status": {"note": "n"}}}),
            ),
        ),
        ("delete", call("delete", WIDGET, "new", json!({}))),
    ];
    let one_verb = ALL_VERBS.map(|verb| (rule(GROUP, &["widgets"], &[verb]), vec![verb]));
    let status = (rule(GROUP, &["widgets/status"], &["patch"]), vec!["status"]);
    for (granted, allowed) in one_verb.into_iter().chain([status]) {
        w.grant_only(json!({"management": [granted]})).await;
        let audit = w.bed.audit();
        let cases = steps.clone().map(|(needs, step)| {
            (
                step,
                if allowed.contains(&needs) {
                    "ok"
                } else {
                    REFUSED
                },
            )
        });
        let results = w.expect(&cases).await;
        for result in results.iter().filter(|result| result["error"] == REFUSED) {
            assert_mentions(message(result), &["grants.management", "widgets", "verbs"]);
        }
        for verb in ["create", "delete"] {
            assert_eq!(
                audit.count(verb, WIDGET),
                usize::from(allowed.contains(&verb))
            );
        }
        if allowed == ["patch"] {
            assert_eq!(
                results[5]["ok"]["spec"]["size"],
                Value::Null,
                "a patch must not serve as a get"
            );
        }
    }
    w.wait_event(WIDGET, "w", "Probed").await;
}

#[tokio::test]
async fn namespaces_and_names_narrow_a_grant_and_its_lists() {
    let w = World::start(widget_probe()).await;
    let near = w.add_namespace("near").await;
    let far = w.add_namespace("far").await;
    for (api, name) in [(&near, "a"), (&near, "b"), (&far, "c"), (&*w, "d")] {
        api.create(WIDGET, name, json!({})).await;
    }
    let widgets = rule(GROUP, &["widgets"], &["*"]);
    let everywhere = (in_namespace("list", WIDGET, "", "*"), "ok");

    w.grant_only(json!({"management": [merged(widgets.clone(), json!({"namespaces": ["near"]}))]}))
        .await;
    let other_namespace_in_body =
        json!({"namespace": "near", "body": {"metadata": {"namespace": "far"}}});
    let results = w
        .expect(&[
            everywhere.clone(),
            (in_namespace("get", WIDGET, "a", "near"), "ok"),
            (in_namespace("get", WIDGET, "c", "far"), REFUSED),
            (in_namespace("list", WIDGET, "", "far"), REFUSED),
            (in_namespace("delete", WIDGET, "c", "far"), REFUSED),
            (
                call("create", WIDGET, "e", other_namespace_in_body),
                REFUSED,
            ),
            (get(WIDGET, "d"), REFUSED),
        ])
        .await;
    assert_eq!(names(&results[0]), ["a", "b"]);

    w.grant_only(
        json!({"management": [merged(widgets, json!({"resourceNames": ["a", "c", "e"]}))]}),
    )
    .await;
    let results = w
        .expect(&[
            everywhere,
            (
                call("list", WIDGET, "", json!({"namespace": "*", "live": true})),
                "ok",
            ),
            (in_namespace("get", WIDGET, "a", "near"), "ok"),
            (in_namespace("get", WIDGET, "b", "near"), REFUSED),
            (in_namespace("delete", WIDGET, "b", "near"), REFUSED),
            (call("create", WIDGET, "e", json!({})), "ok"),
            (call("create", WIDGET, "f", json!({})), REFUSED),
        ])
        .await;
    assert_eq!(
        [names(&results[0]), names(&results[1])],
        [["c", "a"], ["c", "a"]]
    );
}

#[tokio::test]
async fn shared_secrets_of_other_namespaces_need_a_grant_that_says_so() {
    let w = World::start(widget_probe()).await;
    w.add_secret("here", "1").await;
    let annotations = json!({"capwasm.cluster.x-k8s.io/allowed-namespaces": "*"});
    let shared = merged(
        secret("2"),
        json!({"metadata": {"annotations": annotations}}),
    );
    w.add_namespace("far")
        .await
        .create(SECRET, "there", shared)
        .await;
    for (namespaces, here, there, listed) in [
        (Value::Null, "ok", REFUSED, vec!["here"]),
        (json!(["far"]), REFUSED, "ok", vec!["there"]),
        (json!(["*"]), "ok", "ok", vec!["there", "here"]),
    ] {
        let secrets = merged(
            rule("", &["secrets"], &["get", "list"]),
            json!({"namespaces": namespaces}),
        );
        w.grant_only(json!({"management": [secrets]})).await;
        let results = w
            .expect(&[
                (in_namespace("list", SECRET, "", "*"), "ok"),
                (get(SECRET, "here"), here),
                (in_namespace("get", SECRET, "there", "far"), there),
            ])
            .await;
        assert_eq!(names(&results[0]), listed);
    }
}

#[tokio::test]
async fn a_narrowed_grant_applies_to_a_pass_that_is_already_running() {
    let w = World::start(widget_probe()).await;
    let steps = json!([
        get(WIDGET, "w"),
        w.web.post_results("/hold"),
        get(WIDGET, "w"),
        w.web.post_results("/end")
    ]);
    w.add_probe("p", steps).await;
    w.web.wait_visits("/hold", 1).await;
    w.grant_only(json!({"http": [w.web.origin()]})).await;
    w.web.release();
    let posted = w.web.wait_visits("/end", 1).await[0].posted_results();
    assert_eq!(
        (&posted[0], &posted[2]["error"]),
        (&json!({"ok": null}), &json!(REFUSED))
    );
}

#[tokio::test]
async fn errors_tell_apart_grants_rbac_kinds_and_the_api_servers_refusals() {
    let w = World::start(widget_probe()).await;
    w.create(WIDGET, "w", json!({})).await;
    w.create(
        WIDGET,
        "held",
        json!({"metadata": {"finalizers": [FINALIZER]}}),
    )
    .await;
    let note = json!({"body": {"spec": {"note": "n"}}});
    let results = w
        .expect(&[
            (call("create", WIDGET, "w", json!({})), "Api"),
            (call("patch", WIDGET, "absent", note), "Api"),
            (
                call("delete", WIDGET, "w", json!({"uid": "another"})),
                "Api",
            ),
            (
                call(
                    "patch",
                    WIDGET,
                    "w",
                    json!({"body": {"status": {"note": 5}}}),
                ),
                "Api",
            ),
            (call("delete", WIDGET, "absent", json!({})), "ok"),
            (call("delete", WIDGET, "held", json!({})), "ok"),
            (get(GADGET, "g"), "UnknownKind"),
            (get(WIDGET, "../probes/x"), "Invalid"),
            (get(LEASE, "l"), REFUSED),
        ])
        .await;
    let answers: Value = results[..4]
        .iter()
        .map(|result| json!([result["status"], result["reason"]]))
        .collect();
    assert_eq!(
        answers,
        json!([
            [409, "AlreadyExists"],
            [404, "NotFound"],
            [409, "Conflict"],
            [422, "Invalid"]
        ])
    );
    assert_eq!([&results[4]["ok"], &results[5]["ok"]], [true, false]);
    for verb in ["create", "patch"] {
        let name = if verb == "create" { "new" } else { "w" };
        let dropped = w
            .ask(json!([call(
                verb,
                WIDGET,
                name,
                json!({"body": {"colour": "red"}})
            )]))
            .await;
        assert_mentions(message(&dropped[0]), &["colour"]);
    }

    w.bed.write_site("probe", &json!({"grants": {"management": [rule("coordination.k8s.io", &["leases"], &["*"])]}, "settings": {"version": "leases"}}).to_string()).await;
    w.bed
        .wait_plugin("probe", |status| status.text("/status/version") == "leases")
        .await;
    w.expect(&[
        (get(LEASE, "l"), "MissingRbac"),
        (call("create", LEASE, "l", json!({})), "MissingRbac"),
    ])
    .await;
    w.add_probe("p", json!([get(LEASE, "l")])).await;
    w.wait_report("p", |seen| seen[0]["error"] == "MissingRbac")
        .await;
    let labels = json!({"capwasm.cluster.x-k8s.io/aggregate-to-host": "true"});
    let rules = [rule("coordination.k8s.io", &["leases"], &["*"])];
    w.create(
        CLUSTER_ROLE,
        "capwasm-leases",
        json!({"metadata": {"labels": labels}, "rules": rules}),
    )
    .await;
    w.wait_report("p", |seen| seen[0] == json!({"ok": null}))
        .await;
    w.wait_version("leases").await;
}
