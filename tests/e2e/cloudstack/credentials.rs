//! Tests of wrong Secrets, endpoints and certificates, and of the messages that users get.

use std::collections::BTreeMap;

use super::world::*;

scenarios!(
    wrong_keys_and_a_dead_endpoint_are_reported_until_fixed,
    a_missing_grant_and_a_bad_certificate_are_reported_until_fixed,
    a_secret_may_come_late_and_have_trailing_newlines,
);

const WRONG_KEY: &str = "AKeyThatWasRevokedLastWeekAndIsStillNobodysBusiness";

/// Writes the administrator's Secret with these values changed. An empty one is left out.
async fn write_credentials(w: &World, changes: &[(&str, &str)]) {
    let mut values = w.sim.secret();
    values.extend(
        changes
            .iter()
            .map(|&(key, value)| (key.into(), value.into())),
    );
    values.retain(|_, value| !value.is_empty());
    write_secret(w, CREDENTIALS, values).await;
}

/// Checks that a new cluster, its failure domain and a new machine of [`MAIN`] all report these
/// words, and that all become ready after `fix`.
async fn assert_reported_until(w: &World, name: &str, words: &[&str], fix: impl AsyncFnOnce()) {
    let changes = w.sim.changes().len();
    w.add_cluster(name, [w.shared_domain(FD1, 0)]).await;
    w.add_machine(name, json!({})).await;
    wait_cluster_shows(w, name, words).await;
    w.wait_shown(CS_MACHINE, name, words).await;
    assert_eq!(w.sim.changes()[changes..], []);
    assert_nothing_leaked(w).await;

    fix().await;
    w.wait_provisioned(name).await;
    w.wait_ready(name).await;
    if w.bed.flavour.origin == Origin::Ours {
        for kind in [CS_CLUSTER, CS_MACHINE] {
            w.wait(kind, name, |object| object.holds("Ready")).await;
        }
    }
}

async fn wait_cluster_shows(w: &World, cluster: &str, words: &[&str]) {
    let domain = w.domain_object(cluster, FD1).await;
    w.wait_shown(FAILURE_DOMAIN, domain.name(), words).await;
    w.wait_shown(CS_CLUSTER, cluster, words).await;
    assert!(!w.get(CS_CLUSTER, cluster).await.is("/status/ready"));
}

/// Searches the host's log, the events and the objects for keys and signatures.
async fn assert_nothing_leaked(w: &World) {
    let mut text = w.host.log();
    let kinds = [
        EVENT,
        WASM_PLUGIN,
        CS_CLUSTER,
        FAILURE_DOMAIN,
        CS_MACHINE,
        CHECKER,
    ];
    for kind in kinds.into_iter().chain([w.clusters(), w.machines()]) {
        text += &format!("{:#?}\n", w.list(kind).await);
    }
    let Keys { api, secret } = w.sim.keys(ADMIN);
    let calls = w.sim.calls();
    let signatures = calls.iter().filter_map(|call| call.param("signature"));
    for secret in signatures.chain([&*api, &*secret, WRONG_KEY]) {
        // Search for the longest part that percent-encoding does not change.
        let pieces = secret.split(['+', '/', '=']);
        let piece = pieces.max_by_key(|piece| piece.len()).unwrap_or_default();
        if piece.len() >= 8 && text.contains(piece) {
            panic!(
                "leaked: {:?}",
                text.lines().find(|line| line.contains(piece))
            );
        }
    }
    // The simulator does not know the signature of a request that never came.
    for rest in text.split("signature=").skip(1) {
        let value = rest
            .chars()
            .take_while(|c| c.is_alphanumeric() || "%+/".contains(*c));
        assert!(value.count() < 20, "leaked: {:?}", rest.lines().next());
    }
}

async fn wrong_keys_and_a_dead_endpoint_are_reported_until_fixed(flavour: Flavour) {
    let w = World::start(flavour).await;
    let restore = async || write_credentials(&w, &[]).await;
    for key in ["api-key", "secret-key"] {
        write_credentials(&w, &[(key, WRONG_KEY)]).await;
        // The host sees a changed Secret through a separate watch.
        w.wait_shown(CS_CLUSTER, MAIN, &["401"]).await;
        assert_reported_until(&w, key, &["401", "key", CREDENTIALS], restore).await;
    }

    w.sim.stop().await;
    let address = w.sim.address().to_string();
    let resume = async || w.sim.resume().await.expect("the same port");
    assert_reported_until(&w, "closed", &[&address, "refused"], resume).await;

    let lost = w.sim.inject(Calls::all(), Effect::LoseReply);
    assert_reported_until(&w, "silent", &[&address], async || drop(lost)).await;
    assert_nothing_leaked(&w).await;
}

async fn grant(w: &World, grants: Value) {
    let site = json!({"grants": grants});
    w.bed.write_site("cloudstack", &site.to_string()).await;
}

async fn a_missing_grant_and_a_bad_certificate_are_reported_until_fixed(flavour: Flavour) {
    let tls = Options {
        tls: true,
        ..Options::default()
    };
    // The plugin is granted plain HTTP only.
    let w = World::empty_with(flavour, tls, plugin()).await;
    let origin = format!("https://{}", w.sim.address());
    write_credentials(&w, &[("ca-cert", ""), ("verify-ssl", "no")]).await;
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]).await;
    wait_cluster_shows(&w, MAIN, &["grants.http", &origin]).await;

    grant(&w, json!({"http": [origin]})).await;
    wait_cluster_shows(&w, MAIN, &["certificate", "ca-cert"]).await;
    assert_eq!(w.sim.calls(), []);
    write_credentials(&w, &[]).await;
    w.wait_provisioned(MAIN).await;

    write_credentials(&w, &[("ca-cert", ""), ("verify-ssl", "false")]).await;
    w.wait_shown(CS_CLUSTER, MAIN, &["insecureTls"]).await;
    let allow = async || grant(&w, json!({"http": [origin], "insecureTls": [origin]})).await;
    assert_reported_until(&w, "unchecked", &["insecureTls"], allow).await;
    assert_nothing_leaked(&w).await;
}

async fn a_secret_may_come_late_and_have_trailing_newlines(flavour: Flavour) {
    let w = World::empty(flavour).await;
    w.delete(SECRET, CREDENTIALS).await;
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]).await;
    wait_cluster_shows(&w, MAIN, &["Secret", CREDENTIALS]).await;
    write_credentials(&w, &[("secret-key", "")]).await;
    wait_cluster_shows(&w, MAIN, &["secret-key", CREDENTIALS]).await;

    let mut values = w.sim.secret();
    values.insert("api-url".into(), w.sim.url() + "/");
    values.insert("verify-ssl".into(), "true".into());
    let echoed = values.into_iter().map(|(key, value)| (key, value + "\n"));
    write_secret(&w, CREDENTIALS, BTreeMap::from_iter(echoed)).await;
    w.add_machine("web", json!({})).await;
    w.join("web").await;
    w.remove_machine("web").await;
    assert_eq!(w.vm_names(), [""; 0]);
    assert_nothing_leaked(&w).await;
}
