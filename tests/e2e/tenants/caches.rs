//! A tenant whose objects fill its share of the host's cache stops only itself.

use capwasm_testbed::{Api, assert_mentions, eventually, kinds::*};
use serde_json::json;

use super::world::{Provider, World};

#[tokio::test]
async fn a_tenant_with_too_many_objects_is_told_why_and_holds_up_no_providers_other_machines() {
    let mut w = World::start(&[]).await;
    w.host.kill();
    w.host = w.fleet.bed.host().arg("--cache-size=2Mi").start().await;
    for provider in Provider::ALL {
        w.install(&w.plugin(provider)).await;
    }
    let ballast = json!({"metadata": {"annotations": {"ballast": "x".repeat(200_000)}}});
    for number in 0..12 {
        w.a.create(SECRET, &format!("ballast-{number}"), ballast.clone())
            .await;
    }
    let example = Provider::Example;
    w.add_cluster(&w.a, example).await;
    eventually("the host's warning", async || {
        let is_logged = w.host.log().contains("objects are left out of the cache");
        is_logged.then_some(()).ok_or_else(String::new)
    })
    .await;
    w.add_machine_with(&w.a, example, "heavy", ballast).await;

    // These use up what the large ones have left.
    for number in 0..400 {
        w.a.create(SECRET, &format!("small-{number}"), json!({}))
            .await;
    }

    let name = |tenant: &Api, provider: Provider| format!("{}-1", provider.cluster_name(tenant));
    for provider in Provider::ALL {
        w.add_cluster(&w.b, provider).await;
        w.add_machine(&w.b, provider, &name(&w.b, provider)).await;
    }
    for provider in Provider::ALL {
        w.wait_ready(&w.b, provider, &name(&w.b, provider)).await;
    }

    let spec = json!({"kind": example.machine().plural, "name": "heavy"});
    w.a.create(INQUIRY, "why", json!({"spec": spec})).await;
    let problem = eventually("an answer", async || {
        let inquiry = w.a.get(INQUIRY, "why").await;
        let problem = inquiry.text("/status/answers/all/problem");
        (!problem.is_empty())
            .then(|| problem.to_owned())
            .ok_or_else(|| format!("{inquiry:?}"))
    })
    .await;
    assert_mentions(&problem, &["gets no pass", "--cache-size"]);

    for number in 0..12 {
        w.a.delete(SECRET, &format!("ballast-{number}")).await;
    }
    w.wait_ready(&w.a, example, "heavy").await;
}
