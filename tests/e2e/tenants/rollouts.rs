//! Only the administrator decides what runs.

use capwasm_testbed::{
    Api, Flavour, Object, PLUGIN_NAMESPACE, assert_mentions,
    kinds::{CONFIG_MAP, LEASE, WASM_PLUGIN},
};
use jiff::Timestamp;
use serde_json::json;

use super::world::{Provider, World};

/// The usual namespace of a provider's original, and its Lease. The example has no original, so
/// its site names another's.
fn original(provider: Provider) -> (&'static str, &'static str) {
    match provider {
        Provider::Metal | Provider::Example => ("sidero-system", "controller-leader-election-capm"),
        Provider::Byo => ("byoh-system", "controller-leader-election-caph"),
        Provider::CloudStack => ("capc-system", "capc-leader-election-controller"),
        Provider::Proxmox => ("capmox-system", "controller-leader-elect-capmox"),
    }
}

async fn hold_lease(api: &Api, name: &str) {
    let now = format!("{:.6}", Timestamp::now());
    let spec = json!({"holderIdentity": "x", "leaseDurationSeconds": 86400, "renewTime": now});
    let metadata = json!({"name": name, "namespace": api.namespace()});
    api.apply(json!({"apiVersion": LEASE.api_version, "kind": LEASE.kind, "metadata": metadata, "spec": spec})).await;
}

async fn wait_plugin(w: &World, provider: Provider, check: impl Fn(&Object) -> bool) -> Object {
    w.fleet.bed.wait_plugin(provider.plugin(), check).await
}

#[tokio::test]
async fn a_tenants_lease_idles_nobody_and_the_originals_only_while_it_exists() {
    let w = World::start(&Provider::ALL).await;
    let (namespace, lease) = original(Provider::Example);
    let site = format!("rivals: [{lease}, {namespace}/{lease}]");
    w.fleet.bed.write_site("example", &site).await;
    for provider in Provider::ALL {
        hold_lease(&w.a, original(provider).1).await;
    }
    for provider in Provider::ALL {
        w.add_cluster(&w.b, provider).await;
        w.add_machine(&w.b, provider, provider.plugin()).await;
    }
    for provider in Provider::ALL {
        w.wait_ready(&w.b, provider, provider.plugin()).await;
        let (namespace, lease) = original(provider);
        let theirs = w.admin.add_namespace(namespace).await;
        hold_lease(&theirs, lease).await;
        let idle = wait_plugin(&w, provider, |it| it.reason("Ready") == "RivalActive").await;
        assert_mentions(idle.message("Ready"), &[namespace]);
        theirs.delete(LEASE, lease).await;
        wait_plugin(&w, provider, |it| it.holds("Ready")).await;
    }
}

#[tokio::test]
async fn a_canary_that_fails_for_one_tenant_ends_for_that_tenant_alone() {
    let w = World::start(&Provider::ALL).await;
    let system = w.admin.within(PLUGIN_NAMESPACE);
    let cluster = Flavour::DEFAULT.shape.cluster();
    let join = json!({"metadata": {"labels": {"wave": "early"}}});
    let pause = |is_paused: bool| json!({"spec": {"paused": is_paused}});
    for provider in Provider::ALL {
        w.add_cluster(&w.a, provider).await;
        w.add_machine(&w.a, provider, provider.plugin()).await;
        w.add_cluster(&w.b, provider).await;
    }
    for provider in Provider::ALL {
        w.wait_ready(&w.a, provider, provider.plugin()).await;
        // The pause keeps the canary from failing there as well, for now.
        let ours = provider.cluster_name(&w.a);
        let theirs = provider.cluster_name(&w.b);
        w.b.patch(cluster, &theirs, pause(true)).await;
        w.b.patch(cluster, &theirs, join.clone()).await;
        // The same component, with too few calls for any pass.
        let head = system.get(CONFIG_MAP, provider.plugin()).await;
        let text = format!(
            "{}\nlimits: {{hostCalls: 1}}",
            head.text("/data/plugin.yaml")
        );
        let canary = w.plugin(provider).pack_option("--canary=wave=early");
        w.fleet.bed.install(&canary).await;
        let name = format!("{}-canary", provider.plugin());
        system
            .patch(CONFIG_MAP, &name, json!({"data": {"plugin.yaml": text}}))
            .await;
        w.a.patch(cluster, &ours, join.clone()).await;
    }
    for provider in Provider::ALL {
        let is_back = |it: &Object| it["status"]["canary"]["rolledBackIn"] == json!(["team-a"]);
        let status = wait_plugin(&w, provider, is_back).await;
        assert!(
            status.holds("Ready") && status.holds("Canary"),
            "{status:?}"
        );
        w.wait_ready(&w.a, provider, provider.plugin()).await;
        let name = format!("second-{}", provider.plugin());
        w.add_machine(&w.b, provider, &name).await;
        w.b.patch(cluster, &provider.cluster_name(&w.b), pause(false))
            .await;
    }
    for provider in Provider::ALL {
        wait_plugin(&w, provider, |it| it.reason("Canary") == "RolledBack").await;
    }
}

#[tokio::test]
async fn the_administrator_sees_what_is_in_force_and_a_tenant_neither_sees_nor_changes_it() {
    let w = World::start(&Provider::ALL).await;
    let system = w.admin.within(PLUGIN_NAMESPACE);
    let origin = json!("https://a.example");
    let site = json!({"grants": {"crossNamespace": true, "http": [origin]}});
    let data = json!({"data": {"site.yaml": site.to_string()}});
    for provider in Provider::ALL {
        let name = provider.plugin();
        let right = format!("{name}-site");
        let wrong = format!("{name}-settings");
        w.a.create(CONFIG_MAP, &right, data.clone()).await;
        system.create(CONFIG_MAP, &wrong, data.clone()).await;
        let is_open = |it: &Object| it.is("/status/grants/crossNamespace");
        let told = format!("ignores site.yaml in ConfigMap {wrong};");
        let status = wait_plugin(&w, provider, |it| it.message("Ready").contains(&told)).await;
        assert!(
            !is_open(&status) && status["status"]["site"].is_null(),
            "{status:?}"
        );

        system.create(CONFIG_MAP, &right, data.clone()).await;
        let status = wait_plugin(&w, provider, is_open).await;
        assert!(
            status.items("/status/grants/http").contains(&origin),
            "{status:?}"
        );
        // A revision that cannot load leaves the old one running, but not with these.
        w.fleet
            .bed
            .write_site(name, "settings: {a: {secretRef: {name: a, key: a}}}")
            .await;
        let status = wait_plugin(&w, provider, |it| it.reason("Ready") == "MissingSecret").await;
        assert!(
            !is_open(&status) && !status.items("/status/grants/http").contains(&origin),
            "{status:?}"
        );
        let refusal =
            w.a.within(PLUGIN_NAMESPACE)
                .try_get(WASM_PLUGIN, name)
                .await;
        assert_mentions(&format!("{:#}", refusal.unwrap_err()), &["forbidden"]);
    }
}
