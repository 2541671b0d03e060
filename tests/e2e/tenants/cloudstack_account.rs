//! Two teams in one CloudStack account, whose keys team a shares with team b.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use capwasm_sim::{
    Calls,
    cloudstack::{Effect, world::*},
};
use capwasm_testbed::{Object, cloudstack::*, standin::capi::CLUSTER_NAME};
use serde_json::{Value, json};

use super::{
    cloud_credentials::{borrowing, keys, share},
    world::{Provider, World},
};
use crate::cloudstack::{copying::LAST_CALL, world::merged};

const CLOUD: Provider = Provider::CloudStack;
const CLAIM: &str = "cloudstack.capwasm.cluster.x-k8s.io/untagged";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn on_network(name: &str) -> Value {
    borrowing(CLOUD, keys(CLOUD), name)
}

async fn start() -> World {
    let w = World::start(&[CLOUD]).await;
    share(&w, CLOUD, Some("team-b")).await;
    w
}

#[tokio::test]
async fn a_team_cannot_name_anothers_network_group_or_vm_or_keep_it_waiting() {
    let w = start().await;
    let sim = &w.fleet.clouds.cloud;

    // Team b hangs while it makes a network, and team a wants one of the same name.
    let hang = sim.inject(Calls::to("createNetwork").once(), Effect::HoldReply);
    w.add_cluster_with(&w.b, CLOUD, on_network("nodes")).await;
    hang.wait_hits(1).await;
    w.add_cluster_with(&w.a, CLOUD, on_network("nodes")).await;
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": "rack"}});
    w.add_machine_with(&w.a, CLOUD, "ledger", json!({"spec": grouped}))
        .await;
    w.wait_ready(&w.a, CLOUD, "ledger").await;
    hang.lift();
    w.add_machine(&w.b, CLOUD, "own").await;
    w.wait_ready(&w.b, CLOUD, "own").await;
    let cloud = sim.cloud();
    let ledger = cloud.vm("ledger").unwrap();
    let network = &ledger.nics[0].network;
    let group = &ledger.groups[0];
    assert_ne!(cloud.vm("own").unwrap().nics[0].network, *network);

    let changes = sim.changes().len();
    let second_nic = json!({"networks": [{"name": "nodes"}, {"name": "nodes", "id": network}]});
    for (name, spec, words) in [
        ("nic", second_nic, "does not exist"),
        ("by-name", grouped, "another namespace"),
        (
            "by-id",
            json!({"affinityGroupIDs": [group]}),
            "another namespace",
        ),
        (
            "adopt",
            json!({"instanceID": ledger.id}),
            "another namespace",
        ),
    ] {
        w.add_machine_with(&w.b, CLOUD, name, json!({"spec": spec}))
            .await;
        let is_refused = |it: &Object| it.message("Ready").contains(words);
        let shown = format!("{:?}", w.b.wait(CS_MACHINE, name, is_refused).await);
        assert!(!shown.contains("ledger"), "{shown}");
    }
    assert_eq!(sim.changes()[changes..], []);

    w.delete_cluster(&w.b, CLOUD).await;
    let after = sim.cloud();
    assert_eq!(after.vms, std::slice::from_ref(ledger));
    assert_eq!(after.groups, cloud.groups);
    assert_eq!(after.tags_of(network), cloud.tags_of(network));
    assert_eq!(after.networks.len(), cloud.networks.len() - 1);
}

#[tokio::test]
async fn forged_records_give_a_team_nothing_that_was_made_by_hand_or_for_another() {
    let w = start().await;
    let sim = &w.fleet.clouds.cloud;
    let yesterday = SystemTime::now() - DAY;
    let (vm, spare) = sim.edit(|cloud| {
        cloud.add_isolated_network(ADMIN, ZONES[0], "common", ISOLATED_OFFERING);
        let vm = cloud.add_vm(ADMIN, "common", "payroll");
        cloud.add_address("common");
        let spare = cloud.add_address("common");
        cloud.vms[0].created = yesterday;
        cloud.vms[0].display_name = "payroll".into();
        for network in &mut cloud.networks {
            network.created = yesterday;
        }
        for address in &mut cloud.addresses {
            address.allocated = yesterday;
        }
        let spare = cloud.addresses.iter().find(|address| address.id == spare);
        (vm, spare.unwrap().ip)
    });
    let before = sim.cloud().holdings();
    for tenant in [&w.a, &w.b] {
        w.add_cluster_with(tenant, CLOUD, on_network("common"))
            .await;
    }
    let cluster = CLOUD.cluster_name(&w.a);
    let theirs = w.a.wait(CS_CLUSTER, &cluster, |it| it.holds("Ready")).await;

    // The hand-made network serves both, but team a's address on it serves only team a.
    let endpoint = json!({"controlPlaneEndpoint": theirs["spec"]["controlPlaneEndpoint"]});
    let backend = CLOUD.backend().unwrap();
    let spec = merged(on_network("common"), endpoint);
    w.fleet.add_cluster_in(&w.b, backend, "same", spec).await;
    w.b.wait_reason(ISOLATED_NETWORK, "same-common", "AddressUnavailable")
        .await;
    let clusters = w.fleet.bed.flavour.shape.cluster();
    w.b.delete(clusters, "same").await;
    w.b.wait_gone(clusters, "same").await;

    let sent = yesterday.duration_since(UNIX_EPOCH).unwrap().as_millis();
    let call = json!({"step": "deploy VM payroll", "sent": sent as u64});
    let forged = json!({
        "metadata": {"annotations": {LAST_CALL: call.to_string()}},
        "spec": {"offering": {"name": SMALL}},
    });
    w.add_machine_with(&w.b, CLOUD, "payroll", forged).await;
    let refused = w.b.wait_reason(CS_MACHINE, "payroll", "NotOwner").await;
    assert!(!format!("{refused:?}").contains(&vm), "{refused:?}");

    let claims = [
        "Network common".to_owned(),
        format!("PublicIpAddress {spare}"),
    ];
    for (name, claim) in ["network", "address"].into_iter().zip(claims) {
        let forged = json!({
            "metadata": {"labels": {CLUSTER_NAME: CLOUD.cluster_name(&w.b)}, "annotations": {CLAIM: claim}},
            "spec": {
                "name": "common", "failureDomainName": ZONES[0],
                "controlPlaneEndpoint": {"host": spare, "port": 6443},
            },
        });
        w.b.create(ISOLATED_NETWORK, name, forged).await;
        w.b.wait(ISOLATED_NETWORK, name, |it| it.holds("Ready"))
            .await;
        let tags = sim.cloud().tags;
        let is_hand_made = |id: &String| {
            before.networks.iter().any(|it| it.id == *id)
                || before.addresses.iter().any(|it| it.id == *id)
        };
        assert!(
            !tags.iter().any(|tag| is_hand_made(&tag.resource)),
            "{tags:#?}"
        );
    }

    w.delete_cluster(&w.b, CLOUD).await;
    w.delete_cluster(&w.a, CLOUD).await;
    let after = sim.cloud().holdings();
    assert_eq!(
        (after.vms, after.networks, after.addresses),
        (before.vms, before.networks, before.addresses)
    );
}
