//! A tenant whose backends hang holds up nobody else.

use capwasm_testbed::{eventually, kinds::SECRET};
use futures::future::join_all;
use serde_json::json;

use super::world::{Provider, World};
use crate::host::web::Web;

/// There are so few slots that one tenant can hold them all, and also every worker of three
/// controllers.
const SLOTS: usize = 16;
const WORKERS: usize = 10;

#[tokio::test]
async fn machines_of_every_provider_come_up_while_another_tenant_holds_all_workers_and_slots() {
    let mut w = World::start(&[]).await;
    w.host.kill();
    let command = w.fleet.bed.host().arg(format!("--slots={SLOTS}"));
    w.host = command.start().await;
    let ((secure, ca), plain) = (Web::start_tls().await, Web::start().await);
    for provider in Provider::ALL {
        let plugin = w.plugin(provider).allow_http(&secure.origin());
        w.install(&plugin.allow_http(&plain.origin())).await;
    }
    let clusters = Provider::CLOUDS
        .map(|it| (&w.a, it))
        .into_iter()
        .chain(Provider::ALL.map(|it| (&w.b, it)));
    join_all(clusters.map(async |(tenant, provider)| {
        w.add_cluster(tenant, provider).await;
        let kind = provider.cluster();
        let name = provider.cluster_name(tenant);
        tenant.wait(kind, &name, |it| it.holds("Ready")).await;
    }))
    .await;

    let hang = async |provider: Provider, keys| {
        let secret = provider.credentials().unwrap();
        w.a.patch(SECRET, secret, json!({"stringData": keys})).await;
        join_all((0..=WORKERS).map(async |number| {
            let name = format!("a-{}-{number}", provider.plugin());
            w.add_machine(&w.a, provider, &name).await;
        }))
        .await;
    };
    hang(
        Provider::Proxmox,
        json!({"url": secure.url("/hold/proxmox"), "root_ca": ca}),
    )
    .await;
    hang(
        Provider::Example,
        json!({"url": plain.url("/hold/example")}),
    )
    .await;
    let held = || secure.visits("/hold/").len() + plain.visits("/hold/").len();
    eventually("a request in every slot", async || match held() {
        SLOTS => Ok(()),
        count => Err(format!("{count} are held")),
    })
    .await;
    // These come last, because they share one request, and their slots could not be counted.
    hang(
        Provider::CloudStack,
        json!({"api-url": secure.url("/hold/cloudstack"), "ca-cert": ca}),
    )
    .await;

    join_all(Provider::ALL.map(async |provider| {
        let name = format!("b-{}", provider.plugin());
        w.add_machine(&w.b, provider, &name).await;
        w.wait_ready(&w.b, provider, &name).await;
    }))
    .await;
    // Had one of them ended, a machine that waits would have sent the next.
    assert_eq!(held(), SLOTS);
}
