//! What a pass may use of other namespaces.

use super::world::*;

const NAMES: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
const SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";

/// A probe that is granted the Secrets and Widgets of all namespaces, and a client for `owner`.
async fn start() -> (World, Api) {
    let secrets = rule("", &["secrets"], &ALL_VERBS);
    let mut rules = json!([secrets, rule(GROUP, &["widgets"], &["get", "list"])]);
    let description = json!({"controllers": [{"kind": "Probe"}], "needs": {"management": rules}});
    let w = World::start(probe(description)).await;
    rules[0]["namespaces"] = json!(["*"]);
    w.grant_only(json!({"management": rules})).await;
    let owner = w.add_namespace("owner").await;
    (w, owner)
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn of_owner(verb: &str, kind: Kind, name: &str, options: Value) -> Value {
    let options = merged(options, json!({"namespace": "owner"}));
    call(verb, kind, name, options)
}

#[tokio::test]
async fn an_unshared_secret_looks_like_a_missing_one_to_every_call() {
    let (w, owner) = start().await;
    owner.create(SECRET, "private", secret("hush")).await;
    let elsewhere = merged(secret("hush"), annotated(NAMES, "others"));
    owner.create(SECRET, "elsewhere", elsewhere).await;
    let shared = merged(secret("open"), annotated(NAMES, "others, tenant"));
    owner.create(SECRET, "shared", shared).await;
    let cluster = json!({"spec": {"paused": false}});
    let clusters = w.bed.flavour.shape.cluster();
    owner.create(clusters, "main", cluster).await;

    let audit = w.bed.audit();
    let label = json!({"body": {"metadata": {"labels": {"touched": "yes"}}}});
    for (verb, options) in [
        ("get", json!({})),
        ("get", json!({"live": true})),
        ("get", json!({"fields": ["metadata.name"]})),
        ("patch", label),
        ("delete", json!({})),
        ("create", json!({"body": secret("planted")})),
    ] {
        let names = ["missing", "private", "elsewhere", "main-ca"];
        let steps = names.map(|name| of_owner(verb, SECRET, name, options.clone()));
        let results = w.expect(&steps.map(|step| (step, "NotGranted"))).await;
        for (name, result) in names.iter().zip(&results) {
            assert_eq!(
                message(result).replace(name, "missing"),
                message(&results[0])
            );
        }
    }
    let mut writes = audit.writes();
    writes.retain(|write| write.concerns(SECRET));
    assert!(writes.is_empty(), "{writes:#?}");

    let list = call("list", SECRET, "", json!({"namespace": "*"}));
    let get = of_owner("get", SECRET, "shared", json!({}));
    let results = w.expect(&[(list.clone(), "ok"), (get, "ok")]).await;
    assert_eq!(names(&results[0]), ["shared"]);

    w.configure(json!({"grants": {"crossNamespace": true}}))
        .await;
    let results = w.ask(json!([list])).await;
    assert_eq!(names(&results[0]), ["elsewhere", "private", "shared"]);
}

#[tokio::test]
async fn sharing_wakes_a_reader_and_so_do_the_labels_of_its_namespace() {
    let (w, owner) = start().await;
    let consumer = w.add_namespace("labelled").await;
    let set_team = async |team: Option<&str>| {
        let labels = json!({"metadata": {"labels": {"team": team}}});
        w.patch(NAMESPACE, "labelled", labels).await;
    };
    set_team(None).await;
    owner.create(SECRET, "keys", secret("hush")).await;
    for name in ["a-private", "b-offered"] {
        owner.create(WIDGET, name, json!({})).await;
    }
    let first = json!({"namespace": "*", "shared": true, "limit": 1, "fields": ["spec"]});
    let steps = json!([
        of_owner("get", SECRET, "keys", json!({})),
        call("list", WIDGET, "", first),
        of_owner("get", WIDGET, "b-offered", json!({"shared": true})),
    ]);
    consumer
        .create(PROBE, "reader", json!({"spec": {"steps": steps}}))
        .await;
    let wait_open = async |is_open: bool| {
        let check = |probe: &Object| {
            let results = report(probe);
            !results.is_null()
                && results[0]["ok"].is_object() == is_open
                && names(&results[1]) == ["b-offered"][..usize::from(is_open)]
                && results[2]["ok"].is_object() == is_open
        };
        consumer.wait(PROBE, "reader", check).await;
    };
    let share = async |key, value| {
        owner.annotate(SECRET, "keys", key, value).await;
        owner.annotate(WIDGET, "b-offered", key, value).await;
    };

    wait_open(false).await;
    share(NAMES, Some("labelled")).await;
    wait_open(true).await;
    share(SELECTOR, Some("team=blue")).await;
    share(NAMES, None).await;
    wait_open(false).await;
    set_team(Some("blue")).await;
    wait_open(true).await;
    set_team(None).await;
    wait_open(false).await;
}

#[tokio::test]
async fn a_setting_from_a_restricted_secret_reaches_only_the_namespaces_that_it_allows() {
    let (w, owner) = start().await;
    let restricted = merged(secret("hush-token"), annotated(NAMES, "owner"));
    w.system().create(SECRET, "pool", restricted).await;
    let from_secret = json!({"secretRef": {"name": "pool", "key": "value"}});
    w.configure(json!({"settings": {"token": from_secret}}))
        .await;

    let token = async |api: &Api| {
        let results = ask(api, PROBE, json!({}), json!(["settings"])).await;
        results[0]["ok"]["token"].clone()
    };
    assert_eq!(token(&owner).await, "hush-token");
    assert_eq!(token(&w).await, Value::Null);
    w.add_probe(
        "failing",
        json!([{"fail": ["NoToken", "there is no token"]}]),
    )
    .await;
    let event = w.wait_event(PROBE, "failing", "NoToken").await;
    assert_mentions(event.text("/message"), &["administrator keeps", ": token"]);
}
