//! What the simulator asks of a hypervisor that runs real guests, and of their routers.

use std::{collections::BTreeMap, net::Ipv4Addr};

use base64::prelude::*;

use crate::client::*;

const DEPLOY: &str = "deployVirtualMachine";

#[tokio::test]
async fn a_job_ends_when_the_hypervisor_has_followed_and_fails_if_it_cannot() {
    let sim = Sim::start().await;
    let mut updates = sim.attach_hypervisor();
    let alice = sim.client("alice");
    let deploy = alice.call(DEPLOY, sim.small_vm(json!({}))).await.unwrap();
    let update = updates.recv().await.unwrap();
    assert_eq!(alice.poll(&deploy).await.unwrap()["jobstatus"], 0);
    update.done.send(()).unwrap();
    let vm = &alice.finish(&deploy).await.unwrap()["virtualmachine"];
    assert_eq!(vm["nic"][0]["macaddress"], update.vms[0].nics[0].mac);
    assert_eq!(update.routers.len(), 1);

    let destroy = alice.call("destroyVirtualMachine", json!({"id": vm["id"]}));
    let destroy = destroy.await.unwrap();
    let update = updates.recv().await.unwrap();
    assert!(update.vms.is_empty() && update.routers.is_empty());
    drop(update);
    assert_refused(alice.finish(&destroy).await, 530, "hypervisor has failed");
}

#[tokio::test]
async fn the_router_serves_each_vm_its_own_metadata_and_its_user_data_as_sent() {
    let sim = Sim::start().await;
    let network = sim.add_network("alice", "private");
    sim.edit(|cloud| cloud.add_vm("alice", "private", "neighbour"));
    let mut updates = sim.attach_hypervisor();
    let user_data = b"\x1f\x8b\xff";
    let changes = json!({"networkids": network, "userdata": BASE64_STANDARD.encode(user_data)});
    let alice = sim.client("alice");
    let deploy = alice.call(DEPLOY, sim.small_vm(changes)).await.unwrap();

    let update = updates.recv().await.unwrap();
    let get = |host: u8, path: &str| {
        update.routers[0].serve(Ipv4Addr::new(10, 1, 1, host), &format!("/latest/{path}"))
    };
    assert_eq!(get(3, "user-data").unwrap(), &user_data[..]);
    assert_eq!(get(2, "user-data").unwrap(), "");
    assert_eq!(get(4, "user-data"), None);
    assert_eq!(
        get(3, "meta-data/instance-id").unwrap(),
        text(&deploy["id"])
    );
    assert_eq!(get(3, "meta-data/local-hostname").unwrap(), "web");
    assert_eq!(get(3, "meta-data/public-ipv4/").unwrap(), "198.51.100.10");
    assert_eq!(get(3, "meta-data/hostname"), None);
    let index = get(3, "meta-data/").unwrap();
    let keys = Vec::from_iter(str::from_utf8(&index).unwrap().lines());
    assert!(keys.contains(&"instance-id"), "{keys:?}");
    for key in keys {
        assert!(get(3, &format!("meta-data/{key}")).is_some(), "{key}");
    }
}

#[tokio::test]
async fn a_balancer_leads_only_to_the_vms_that_are_assigned_to_it() {
    let sim = Sim::start().await;
    sim.add_network("alice", "private");
    let [_, member] = sim.edit(|cloud| ["a", "b"].map(|it| cloud.add_vm("alice", "private", it)));
    let rule = json!({
        "name": "web",
        "algorithm": "roundrobin",
        "publicipid": sim.cloud().address("198.51.100.10").unwrap().id,
        "publicport": 443,
        "privateport": 8443,
    });
    let alice = sim.client("alice");
    let created = alice.job("createLoadBalancerRule", rule).await.unwrap();
    let mut updates = sim.attach_hypervisor();
    let members = json!({"id": created["loadbalancer"]["id"], "virtualmachineids": member});
    let assign = alice.call("assignToLoadBalancerRule", members);
    assign.await.unwrap();

    let public = "198.51.100.10:443".parse().unwrap();
    let expected = BTreeMap::from([(public, vec!["10.1.1.3:8443".parse().unwrap()])]);
    assert_eq!(updates.recv().await.unwrap().routers[0].balancers, expected);
}
