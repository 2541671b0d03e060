//! CloudStack's keys and Proxmox's token serve another namespace only while they are shared.

use capwasm_sim::cloudstack::world::ZONES;
use capwasm_testbed::{Api, Object, PLUGIN_NAMESPACE, Role, assert_mentions, eventually, kinds::*};
use serde_json::{Value, json};

use super::world::{ALLOWED_NAMESPACES, Provider, World};
use crate::cloudstack::copying::{VM_MARK, is_new_annotation};

const BOTH: [Provider; 2] = [Provider::CloudStack, Provider::Proxmox];
const OLD_FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io/secret";

pub fn keys(provider: Provider) -> &'static str {
    provider.credentials().unwrap()
}

/// A cluster's spec that names a Secret of team a. On CloudStack it has an isolated network.
pub fn borrowing(provider: Provider, secret: &str, network: &str) -> Value {
    let secret = json!({"name": secret, "namespace": "team-a"});
    if provider == Provider::Proxmox {
        return json!({"credentialsRef": secret});
    }
    let zone = json!({"name": ZONES[0], "network": {"name": network}});
    json!({"failureDomains": [{"name": ZONES[0], "acsEndpoint": secret, "zone": zone}]})
}

pub async fn share(w: &World, provider: Provider, with: Option<&str>) {
    w.a.annotate(SECRET, keys(provider), ALLOWED_NAMESPACES, with)
        .await;
}

/// Adds a worker to one of team b's clusters. On CloudStack it has an affinity group.
async fn add_worker(w: &World, provider: Provider, cluster: &str, name: &str) {
    let backend = provider.backend().unwrap();
    w.fleet
        .add_machine_in(&w.b, backend, cluster, name, Role::Worker)
        .await;
}

/// Waits until one of team b's clusters says what to share, and returns those words.
async fn wait_refused(w: &World, provider: Provider, cluster: &str) -> String {
    let is_refused = |it: &Object| it.message("Ready").contains(ALLOWED_NAMESPACES);
    let refused = w.b.wait(provider.cluster(), cluster, is_refused).await;
    assert!(!refused.holds("Ready"));
    // On CloudStack it begins with the name of the failure domain's object.
    let message = refused.message("Ready");
    message[message.find("the Secret").unwrap()..].to_owned()
}

async fn delete_cluster(w: &World, name: &str) {
    let kind = w.fleet.bed.flavour.shape.cluster();
    w.b.delete(kind, name).await;
    w.b.wait_gone(kind, name).await;
}

/// Everything that the simulators hold, as text.
fn holdings(w: &World) -> String {
    let clouds = &w.fleet.clouds;
    let cloud = clouds.cloud.cloud().holdings();
    format!("{cloud:#?}\n{:#?}", clouds.pve.datacenter().holdings())
}

/// Team b's cluster runs with one machine, on credentials that have just been closed to it.
async fn assert_runs_on_and_can_be_deleted(w: &World, provider: Provider) {
    let cluster = provider.cluster_name(&w.b);
    let name = provider.plugin();
    wait_refused(w, provider, &cluster).await;
    let event = w
        .admin
        .within("team-b")
        .wait_event(provider.machine(), name, "NotShared")
        .await;
    assert_mentions(
        event.text("/message"),
        &[keys(provider), ALLOWED_NAMESPACES],
    );
    assert!(w.b.get(provider.machine(), name).await.holds("Ready"));
    assert!(w.fleet.clouds.running_vms().contains_key(name));

    let late = &format!("{name}-late");
    w.add_machine(&w.b, provider, late).await;
    let says_what_to_share = |it: &Object| it.message("Ready").contains(ALLOWED_NAMESPACES);
    w.b.wait(provider.machine(), late, says_what_to_share).await;
    delete_cluster(w, &cluster).await;
    let is_free = |secret: &Object| secret.finalizers().is_empty();
    w.a.wait(SECRET, keys(provider), is_free).await;
}

#[tokio::test]
async fn cloud_credentials_serve_another_namespace_while_shared_and_then_only_for_deletions() {
    let w = World::start(&BOTH).await;
    let before = holdings(&w);
    let scenario = async |provider: Provider| {
        let cluster = provider.cluster_name(&w.b);
        let name = provider.plugin();
        let untouched = w.a.get(SECRET, keys(provider)).await;
        let mut refusals = Vec::new();
        for secret in [keys(provider), "missing"] {
            let guess = &format!("{name}-{secret}");
            let backend = provider.backend().unwrap();
            let spec = borrowing(provider, secret, "nodes");
            w.fleet.add_cluster_in(&w.b, backend, guess, spec).await;
            add_worker(&w, provider, guess, guess).await;
            let refusal = wait_refused(&w, provider, guess).await;
            refusals.push(refusal.replace(secret, "NAME"));
            delete_cluster(&w, guess).await;
        }
        assert_eq!(refusals[0], refusals[1]);

        let spec = borrowing(provider, keys(provider), "nodes");
        w.add_cluster_with(&w.b, provider, spec).await;
        add_worker(&w, provider, &cluster, name).await;
        wait_refused(&w, provider, &cluster).await;
        assert_eq!(w.a.get(SECRET, keys(provider)).await, untouched);
        match provider {
            Provider::Proxmox => assert_eq!(w.fleet.clouds.pve.calls(), []),
            _ => assert_eq!(w.fleet.clouds.cloud.calls(), []),
        }

        share(&w, provider, Some("team-b")).await;
        w.wait_ready(&w.b, provider, name).await;
        share(&w, provider, None).await;
        assert_runs_on_and_can_be_deleted(&w, provider).await;
    };
    futures::future::join_all(BOTH.map(scenario)).await;
    assert_eq!(holdings(&w), before);
}

#[tokio::test]
async fn clusters_that_the_first_release_made_with_anothers_secret_run_on_and_leave_nothing() {
    let mut w = World::start(&[]).await;
    let before = holdings(&w);
    for provider in BOTH {
        let site = json!({"settings": {"crossNamespace": true}}).to_string();
        w.fleet.bed.write_site(provider.plugin(), &site).await;
        w.install(&w.plugin(provider)).await;
        let spec = borrowing(provider, keys(provider), "nodes");
        w.add_cluster_with(&w.b, provider, spec).await;
        add_worker(
            &w,
            provider,
            &provider.cluster_name(&w.b),
            provider.plugin(),
        )
        .await;
    }
    for provider in BOTH {
        w.wait_ready(&w.b, provider, provider.plugin()).await;
    }
    w.host.kill();
    turn_back(&w).await;
    w.host.restart();

    let scenario = |provider| assert_runs_on_and_can_be_deleted(&w, provider);
    futures::future::join_all(BOTH.map(scenario)).await;
    assert_eq!(holdings(&w), before);
}

/// Leaves the objects, the Secrets and the clouds as the first release did.
async fn turn_back(w: &World) {
    let kinds = crate::cloudstack::copying::OWN_KINDS.into_iter();
    for kind in kinds.chain([Provider::Proxmox.cluster(), Provider::Proxmox.machine()]) {
        for object in w.admin.list(kind).await {
            let stored = object["metadata"]["annotations"].as_object().into_iter();
            for key in stored
                .flat_map(|all| all.keys())
                .filter(|key| is_new_annotation(key))
            {
                w.b.annotate(kind, object.name(), key, None).await;
            }
        }
    }
    for provider in BOTH {
        let finalizers = (provider == Provider::Proxmox).then_some([OLD_FINALIZER]);
        let metadata = json!({"annotations": null, "finalizers": finalizers});
        w.a.patch(SECRET, keys(provider), json!({"metadata": metadata}))
            .await;
        w.fleet.bed.write_site(provider.plugin(), "{}").await;
    }
    let (proxmox, held) = (Provider::Proxmox, "proxmox.capwasm.cluster.x-k8s.io/secret");
    let cluster = proxmox.cluster_name(&w.b);
    let key = format!("team-a/{}", keys(proxmox));
    w.b.annotate(proxmox.cluster(), &cluster, held, Some(&key))
        .await;

    let clouds = &w.fleet.clouds;
    clouds
        .pve
        .edit(|dc| _ = dc.vm_mut("proxmox").unset("description"));
    clouds.cloud.edit(|cloud| {
        cloud.vms[0].details.remove(VM_MARK);
        cloud.groups[0].description = None;
        for network in &mut cloud.networks {
            network.display_text.clone_from(&network.name);
        }
    });

    // The records of the next host must be younger than every object.
    let system = w.admin.within(PLUGIN_NAMESPACE);
    system.delete(CONFIG_MAP, "capwasm-records").await;
    let first = api_servers_time(&system).await;
    eventually("the API server's clock to move on", async || {
        let now = api_servers_time(&system).await;
        (now > first).then_some(()).ok_or(now)
    })
    .await;
}

async fn api_servers_time(api: &Api) -> String {
    let made = api.create(CONFIG_MAP, "clock", json!({})).await;
    api.delete(CONFIG_MAP, "clock").await;
    made.text("/metadata/creationTimestamp").to_owned()
}
