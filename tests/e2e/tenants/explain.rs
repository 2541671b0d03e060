//! What a tenant learns from `explain`, and how many recordings it gets.

use capwasm_testbed::{Api, Object, PLUGIN_NAMESPACE, assert_mentions, eventually, kinds::*};
use serde_json::{Value, json};

use super::world::{ALLOWED_NAMESPACES, Provider, World};

const RECORD: &str = "capwasm.cluster.x-k8s.io/record";
const RECORDING_OF: &str = "capwasm.cluster.x-k8s.io/recording-of";
const EXAMPLE: Provider = Provider::Example;

/// Returns the explanation of a machine of team a, as `asker` gets it in its own namespace.
async fn explain(asker: &Api, provider: Provider, name: &str) -> Value {
    let inquiry = format!("inquiry-{}", fastrand::u32(..));
    let spec = json!({"kind": provider.machine().plural, "name": name, "namespace": "team-a"});
    asker.create(INQUIRY, &inquiry, json!({"spec": spec})).await;
    eventually("an answer", async || {
        let inquiry = asker.get(INQUIRY, &inquiry).await;
        let explanation = &inquiry["status"]["answers"]["all"]["explanations"][0];
        let found = explanation.is_object().then(|| explanation.clone());
        found.ok_or_else(|| format!("{inquiry:?}"))
    })
    .await
}

#[tokio::test]
async fn a_tenant_is_told_of_its_own_namespace_and_an_administrator_of_everything() {
    let w = World::start(&Provider::ALL).await;
    // A Server is named after a machine, and either tenant may get it.
    let name = |tenant: &Api, provider: Provider| {
        let number = if tenant.namespace() == "team-a" { 1 } else { 2 };
        format!("{}-{number}", provider.plugin())
    };
    for provider in Provider::ALL {
        for tenant in [&w.b, &w.a] {
            w.add_cluster(tenant, provider).await;
            w.add_machine(tenant, provider, &name(tenant, provider))
                .await;
        }
    }
    let system = w.admin.within(PLUGIN_NAMESPACE);
    let mut whole = String::new();
    for provider in Provider::ALL {
        for tenant in [&w.b, &w.a] {
            w.wait_ready(tenant, provider, &name(tenant, provider))
                .await;
        }
        let machine = name(&w.a, provider);
        let told = explain(&w.a, provider, &machine).await;
        let text = told.to_string();
        assert_mentions(&text, &[&format!("team-a/{machine}")]);
        for hidden in [
            "team-b",
            PLUGIN_NAMESPACE,
            "://127.",
            "\"Server",
            "\"Namespace\"",
        ] {
            assert!(!text.contains(hidden), "{hidden} is in {told:#}");
        }
        let reads = told["reads"].as_array().unwrap();
        let is_ours = |read: &Value| read["objects"].as_str().unwrap().starts_with("team-a/");
        assert!(reads.iter().any(is_ours), "{told:#}");
        assert!(
            reads
                .iter()
                .all(|read| is_ours(read) || read["kind"] == "Node"),
            "{told:#}"
        );
        whole += &explain(&system, provider, &machine).await.to_string();
    }
    assert_mentions(&whole, &[PLUGIN_NAMESPACE, "\"ServerBinding\"", "* where"]);
}

#[tokio::test]
async fn anothers_secret_is_explained_alike_whether_it_exists_or_not_and_its_coming_brings_no_pass()
{
    let w = World::start(&[]).await;
    let secrets =
        json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "namespaces": ["*"]});
    let site = json!({"grants": {"management": [secrets]}});
    w.fleet.bed.write_site("example", &site.to_string()).await;
    w.install(&w.plugin(EXAMPLE)).await;
    w.add_cluster(&w.a, EXAMPLE).await;
    w.b.create(SECRET, "real", json!({})).await;
    let mut told = Vec::new();
    for name in ["real", "guessed"] {
        let spec = json!({"credentials": {"name": name, "namespace": "team-b"}});
        w.add_machine_with(&w.a, EXAMPLE, name, json!({"spec": spec}))
            .await;
        w.a.wait_reason(EXAMPLE.machine(), name, "NotGranted").await;
        let explanation = eventually("the refused pass to end", async || {
            let it = explain(&w.a, EXAMPLE, name).await;
            let has_ended =
                it["passes"][0]["reason"] == "NotGranted" && it["next"]["state"] != "running";
            has_ended.then(|| it.clone()).ok_or(it.to_string())
        })
        .await;
        let mut reads = explanation["reads"].as_array().unwrap().clone();
        reads.sort_by_key(|read| read.to_string().replace(name, "NAME"));
        let parts = json!([
            reads,
            explanation["calls"],
            explanation["passes"][0]["message"]
        ]);
        told.push(parts.to_string().replace(&format!("/{name}"), "/NAME"));
    }
    assert_eq!(told[0], told[1]);

    let system = w.admin.within(PLUGIN_NAMESPACE);
    let subscriptions = async |name: &str| {
        let whole = explain(&system, EXAMPLE, name).await;
        let reads = whole["reads"].as_array().unwrap().iter();
        let theirs = reads.filter(|read| read["objects"].as_str().unwrap().starts_with("team-b/"));
        Vec::from_iter(theirs.map(|read| read["found"].clone()))
    };
    assert_eq!(subscriptions("real").await, [0, 0]);
    w.b.annotate(SECRET, "real", ALLOWED_NAMESPACES, Some("team-a"))
        .await;
    let is_past_the_refusal = |machine: &Object| machine.reason("Ready") != "NotGranted";
    w.a.wait(EXAMPLE.machine(), "real", is_past_the_refusal)
        .await;
}

#[tokio::test]
async fn a_tenant_that_records_everything_leaves_room_for_another() {
    let w = World::start(&[EXAMPLE]).await;
    let system = w.admin.within(PLUGIN_NAMESPACE);
    // An earlier release let one namespace have 32.
    for number in 0..32 {
        let subject = format!("ExampleMachine.infrastructure.cluster.x-k8s.io team-a/old-{number}");
        let annotations = json!({"capwasm.cluster.x-k8s.io/subject": subject});
        let metadata = json!({"labels": {RECORDING_OF: "earlier"}, "annotations": annotations});
        system
            .create(
                SECRET,
                &format!("old-{number}"),
                json!({"metadata": metadata}),
            )
            .await;
    }
    let recorded = json!({"metadata": {"annotations": {RECORD: "true"}}});
    for (tenant, name) in [(&w.a, "a-0"), (&w.b, "b-0")] {
        w.add_cluster(tenant, EXAMPLE).await;
        w.add_machine_with(tenant, EXAMPLE, name, recorded.clone())
            .await;
        w.wait_ready(tenant, EXAMPLE, name).await;
    }
    let events = w.admin.within("team-a");
    let refusal = events
        .wait_event(EXAMPLE.machine(), "a-0", "NotRecorded")
        .await;
    assert_mentions(
        refusal.text("/message"),
        &["this namespace has no room", RECORDING_OF],
    );
    let count = |secrets: &[Object]| {
        secrets
            .iter()
            .filter(|it| it.label(RECORDING_OF) == Some("example"))
            .count()
    };
    system
        .wait_list(SECRET, |secrets| count(secrets) == 1)
        .await;

    for number in 1..32 {
        system.delete(SECRET, &format!("old-{number}")).await;
    }
    let names = Vec::from_iter((1..=8).map(|number| format!("a-{number}")));
    for name in &names {
        w.add_machine_with(&w.a, EXAMPLE, name, recorded.clone())
            .await;
    }
    for name in &names {
        w.wait_ready(&w.a, EXAMPLE, name).await;
    }
    // Team b has one, and team a seven beside its old one.
    let secrets = system
        .wait_list(SECRET, |secrets| count(secrets) >= 8)
        .await;
    assert_eq!(count(&secrets), 8);
}

#[tokio::test]
async fn a_tenants_inquiries_do_not_hold_up_anothers() {
    let mut w = World::start(&[]).await;
    w.host.kill();
    let question = json!({"spec": {"kind": "machine", "name": "any"}});
    for number in 0..100 {
        w.a.create(INQUIRY, &format!("flood-{number}"), question.clone())
            .await;
    }
    let slow = w.fleet.bed.host().arg("--kube-api-qps=2");
    w.host = slow.arg("--kube-api-burst=10").start().await;
    let is_answered = |inquiry: &Object| inquiry["status"]["answers"].is_object();
    w.admin
        .wait_list(INQUIRY, |all| all.iter().any(is_answered))
        .await;
    w.b.create(INQUIRY, "single", question).await;
    w.b.wait(INQUIRY, "single", is_answered).await;
    let answered = w.admin.list(INQUIRY).await.into_iter().filter(is_answered);
    assert!(answered.count() < 50);
}
