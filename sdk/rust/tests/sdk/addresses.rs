//! Addresses from Cluster API's IPAM. The host decides by the same code.

use capwasm_sdk::ipam::{AddressClaim, PoolRef};

use super::*;

const CLAIM: &str = "IPAddressClaim";
const KEY: &str = "default/first";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

fn host() -> FakeHost {
    let mut host = host_with(json!({"metadata": {"labels": {CLUSTER_NAME: "main"}}}));
    host.grant(Permissions::new().addresses());
    host
}

/// Asks for an address from `pool`, and returns it or what the pass waits for.
fn claim(host: &mut FakeHost, pool: &'static str) -> String {
    let report = try_run(host, |_| {
        let pool = PoolRef {
            name: pool.into(),
            ..PoolRef::default()
        };
        let text = match AddressClaim::named("first").obtain(&pool)? {
            Done(found) => format!("{} {:?}", found.cidr(), found.gateway),
            Progress::Waiting(wait) => wait.message().to_owned(),
        };
        Err(capwasm_sdk::Error::new("Result", text))
    });
    report.message().to_owned()
}

fn allocate(host: &mut FakeHost, spec: Value) {
    let pool = host.management().get(CLAIM, KEY)["spec"]["poolRef"].clone();
    let mut address = json!({
        "apiVersion": "ipam.cluster.x-k8s.io/v1beta2", "kind": "IPAddress",
        "metadata": {"namespace": "default", "name": "given"},
        "spec": {"address": "10.0.0.5", "prefix": 24, "gateway": "10.0.0.1", "poolRef": pool},
    });
    json_patch::merge(&mut address["spec"], &spec);
    host.management().insert(address);
    let status = json!({"status": {"addressRef": {"name": "given"}}});
    host.management().patch(CLAIM, KEY, status);
}

#[test]
fn a_claim_belongs_to_the_subject_and_is_adopted_again_after_a_restore() {
    let mut host = host();
    assert_eq!(
        claim(&mut host, "ips"),
        "IPAddressClaim first has no address from InClusterIPPool ips yet"
    );
    let created = host.management().get(CLAIM, KEY).clone();
    assert_eq!(created["spec"]["clusterName"], "main");
    assert_eq!(created["metadata"]["ownerReferences"][0]["name"], "subject");
    allocate(&mut host, json!({}));
    host.management()
        .patch(CLAIM, KEY, json!({"metadata": {"ownerReferences": null}}));
    assert_eq!(claim(&mut host, "ips"), "10.0.0.5/24 Some(10.0.0.1)");
    let owners = &host.management().get(CLAIM, KEY)["metadata"]["ownerReferences"];
    assert_eq!(*owners, created["metadata"]["ownerReferences"]);
}

#[test]
fn an_address_that_may_not_be_the_subjects_is_not_used() {
    let foreign = json!({"metadata": {"ownerReferences": [{"uid": "another"}]}});
    let stray = json!({"metadata": {"ownerReferences": null, "labels": {CLUSTER_NAME: "other"}}});
    for (pool, claim_patch, spec, problem) in [
        ("others", json!({}), json!({}), "is for another pool"),
        ("ips", foreign, json!({}), "has another owner"),
        ("ips", stray, json!({}), "has another owner"),
        (
            "ips",
            json!({}),
            json!({"poolRef": {"name": "others"}}),
            "is from another pool",
        ),
        (
            "ips",
            json!({}),
            json!({"address": "10.0.0.5\nx"}),
            "invalid address",
        ),
        ("ips", json!({}), json!({"prefix": 33}), "invalid prefix"),
        (
            "ips",
            json!({}),
            json!({"gateway": "router"}),
            "invalid gateway",
        ),
    ] {
        let mut host = host();
        claim(&mut host, "ips");
        allocate(&mut host, spec);
        host.management().patch(CLAIM, KEY, claim_patch);
        let said = claim(&mut host, pool);
        assert!(said.contains(problem), "{said}");
    }
}

#[test]
fn a_provisioned_machine_gets_no_new_claim() {
    let mut host = host();
    host.management()
        .patch("Widget", SUBJECT, json!({"status": {"ready": true}}));
    assert!(claim(&mut host, "ips").contains("would get another address"));
    run(&mut host, |_| {
        assert_eq!(AddressClaim::named("first").existing()?, Done(None));
        Ok(())
    });
    assert_eq!(host.management().keys(CLAIM), [""; 0]);
}
