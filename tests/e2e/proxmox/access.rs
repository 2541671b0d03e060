//! Tests of wrong tokens, grants and certificates, and of the messages that users get.

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_missing_grant_a_bad_certificate_and_a_wrong_token_are_reported_until_fixed);

const WRONG_SECRET: &str = "0badc0de-0bad-c0de-0bad-c0de0badc0de";
const JOIN_TOKEN: &str = "abcdef.nobodysbusiness0";

async fn a_missing_grant_a_bad_certificate_and_a_wrong_token_are_reported_until_fixed(
    flavour: Flavour,
) {
    let ungranted = Plugin::built("proxmox").set("pollPeriod", "200ms");
    let w = World::start_with(flavour, Options::default(), ungranted).await;
    let data = format!("#cloud-config\nruncmd: [kubeadm join --token {JOIN_TOKEN}]\n");
    write_secret(&w, "data", [("value".into(), data)].into()).await;
    let origin = w.sim.url();
    let restore = async || write_credentials(&w, &[]).await;

    let allow = async || grant(&w, json!({"http": [origin]})).await;
    assert_reported_until(&w, "ungranted", &["grants.http", &origin], allow).await;

    write_credentials(&w, &[("secret", WRONG_SECRET)]).await;
    assert_reported_until(&w, "revoked", &["401", "token", CREDENTIALS], restore).await;

    let stranger = Proxmox::start(Options::default()).await.unwrap();
    write_credentials(&w, &[("root_ca", stranger.ca_pem())]).await;
    assert_reported_until(&w, "mistrusted", &["certificate", "root_ca"], restore).await;

    write_credentials(&w, &[("root_ca", "")]).await;
    assert_reported_until(&w, "unvouched", &["certificate"], restore).await;

    write_credentials(&w, &[("root_ca", ""), ("insecure", "Yes")]).await;
    let allow = async || grant(&w, json!({"http": [origin], "insecureTls": [origin]})).await;
    assert_reported_until(&w, "unchecked", &["insecureTls"], allow).await;

    // With that grant, a Secret must say so to have certificates checked.
    write_credentials(&w, &[("root_ca", ""), ("insecure", "false")]).await;
    let leave_open = async || write_credentials(&w, &[("root_ca", "")]).await;
    assert_reported_until(&w, "strict", &["certificate"], leave_open).await;
    assert_nothing_leaked(&w).await;
}

#[tokio::test]
async fn an_untrusted_certificate_names_the_setting_as_it_is_spelt() {
    let w = World::empty(Flavour::DEFAULT).await;
    let secret = w.sim.secret();
    let settings = json!({"url": secret["url"], "token": TOKEN, "secret": secret["secret"]});
    let site = json!({"settings": settings}).to_string();
    w.bed.write_site("proxmox", &site).await;
    w.add_cluster(MAIN, json!({"credentialsRef": null})).await;
    let words = "rootCa in the plugin's settings";
    w.wait(w.px_clusters(), MAIN, |it| {
        it.message("Ready").contains(words)
    })
    .await;
}

/// Writes the Secret with these values changed. An empty one is left out.
async fn write_credentials(w: &World, changes: &[(&str, &str)]) {
    let mut values = w.sim.secret();
    values.extend(changes.iter().map(|&(k, v)| (k.into(), v.into())));
    values.retain(|_, value| !value.is_empty());
    write_secret(w, CREDENTIALS, values).await;
    // The host sees a changed Secret through a separate watch.
    w.host.run_pass(w.px_clusters(), MAIN).await;
}

async fn grant(w: &World, grants: Value) {
    let site = json!({"grants": grants});
    w.bed.write_site("proxmox", &site.to_string()).await;
}

/// Checks that a new machine reports these words, and becomes ready after `fix`.
async fn assert_reported_until(w: &World, name: &str, words: &[&str], fix: impl AsyncFnOnce()) {
    let owner = json!({"spec": {"bootstrap": {"dataSecretName": "data"}}});
    w.add_machine_to(MAIN, name, json!({}), owner).await;
    let shown = w.wait_machine(name, |machine| {
        let message = machine.message(w.vm_condition());
        words.iter().all(|word| message.contains(word))
    });
    assert_not_failed(&shown.await);
    assert_eq!(w.changes_to(name), [""; 0]);
    assert_nothing_leaked(w).await;
    fix().await;
    assert!(w.wait_ready(name).await.holds("Ready"));
}

/// Searches the host's log, the events and the objects for tokens.
async fn assert_nothing_leaked(w: &World) {
    let mut text = w.host.log();
    let ours = [EVENT, WASM_PLUGIN, w.px_clusters(), w.px_machines()];
    for kind in ours.into_iter().chain([w.clusters(), w.machines()]) {
        text += &format!("{:#?}\n", w.list(kind).await);
    }
    for secret in [&w.sim.secret()["secret"], WRONG_SECRET, JOIN_TOKEN] {
        assert_eq!(text.lines().find(|line| line.contains(secret)), None);
    }
}

#[tokio::test]
async fn a_token_that_is_confined_to_a_pool_notices_that_a_stranger_has_the_id() {
    let w = World::start(Flavour::DEFAULT).await;
    let pool = capwasm_sim::proxmox::world::POOL;
    w.sim.edit(|dc| {
        dc.vm_mut(TEMPLATE_NAME).pool = Some(pool.into());
        dc.grant("/vms", TOKEN, "PVEPoolUser");
        dc.grant(&format!("/pool/{pool}"), TOKEN, "Administrator");
    });
    w.add_machine("web", json!({"pool": pool})).await;
    w.wait_ready("web").await;
    let own = w.vm("web");
    let id = own.id;
    let stranger = w.sim.edit(|dc| dc.add_vm(id, NODES[0], "stranger").clone());
    assert_eq!(
        w.after_pass("web").await.reason(w.vm_condition()),
        "NotOwner"
    );

    w.remove_machine("web").await;
    let warning = w.wait_event(w.px_machines(), "web", "ISONotRemoved").await;
    assert_mentions(warning.text("/message"), &[&iso_name(&own)]);
    assert_eq!(w.vm("stranger"), stranger);
}
