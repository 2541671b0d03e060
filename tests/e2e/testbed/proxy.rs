use std::{pin::pin, time::Duration};

use capwasm_testbed::{Bed, Calls, Effect, Flavour, Proxy, kinds::CONFIG_MAP};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, WatchEvent},
    config::Kubeconfig,
};
use serde_json::json;

async fn config_maps(bed: &Bed, proxy: &Proxy) -> Api<ConfigMap> {
    let kubeconfig = Kubeconfig::from_yaml(&proxy.kubeconfig()).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    config.proxy_url = None;
    Api::namespaced(Client::try_from(config).unwrap(), bed.api.namespace())
}

async fn create(api: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta {
        name: Some(name.into()),
        ..Default::default()
    };
    api.create(
        &Default::default(),
        &ConfigMap {
            metadata,
            ..Default::default()
        },
    )
    .await
}

#[tokio::test]
async fn only_requests_that_get_through_take_effect_and_are_audited() {
    let bed = Bed::lease(Flavour::DEFAULT, &[]).await;
    let proxy = bed.proxy();
    let audit = bed.audit();
    let api = config_maps(&bed, &proxy).await;
    let once = |effect| proxy.inject(Calls::to(CONFIG_MAP).verb("create").times(1), effect);

    let _fault = once(Effect::Fail(500));
    assert!(create(&api, "failed").await.is_err());
    let _fault = once(Effect::LoseReply);
    assert!(create(&api, "lost").await.is_err());
    proxy.refuse().await;
    assert!(create(&api, "refused").await.is_err());
    proxy.reopen().await;
    let delay = once(Effect::Delay(Duration::from_millis(1)));
    create(&api, "delayed").await.unwrap();

    assert_eq!(delay.hits(), 1);
    let stored = api.list(&Default::default()).await.unwrap();
    assert_eq!(
        stored.iter().map(ResourceExt::name_any).collect::<Vec<_>>(),
        ["delayed", "lost"]
    );
    assert_eq!(
        (audit.writes().len(), audit.count("list", CONFIG_MAP)),
        (2, 1)
    );
}

#[tokio::test]
async fn held_and_delayed_events_arrive_later_and_in_order() {
    let bed = Bed::lease(Flavour::DEFAULT, &[]).await;
    let proxy = bed.proxy();
    let api = config_maps(&bed, &proxy).await;
    let start = bed.api.create(CONFIG_MAP, "start", json!({})).await;
    let mut events = pin!(
        api.watch(&Default::default(), start.resource_version())
            .await
            .unwrap()
    );

    let hold = proxy.inject(Calls::to(CONFIG_MAP), Effect::HoldEvents);
    let _delay = proxy.inject(
        Calls::all(),
        Effect::DelayEvents {
            up_to: Duration::from_millis(20),
            seed: 1,
        },
    );
    for name in ["first", "second"] {
        create(&api, name).await.unwrap();
    }
    hold.wait_hits(1).await;
    assert!(events.next().now_or_never().is_none());

    drop(hold);
    for name in ["first", "second"] {
        let event = events.next().await.unwrap().unwrap();
        assert!(
            matches!(&event, WatchEvent::Added(added) if added.name_any() == name),
            "{event:?}"
        );
    }
}
