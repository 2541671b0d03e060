//! Deploying and destroying, and affinity groups.

use crate::client::*;

const DEPLOY: &str = "deployVirtualMachine";
const DESTROY: &str = "destroyVirtualMachine";

#[tokio::test]
async fn a_vm_is_recorded_before_its_job_starts_it() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let hold = sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    let accepted = alice.call(DEPLOY, sim.small_vm(json!({}))).await.unwrap();
    hold.wait_hits(1).await;
    assert_eq!(
        sim.state_of(&text(&accepted["id"])),
        Some(VmState::Starting)
    );
    assert_eq!(alice.poll(&accepted).await.unwrap()["jobstatus"], 0);

    let destroy = alice
        .call(DESTROY, json!({"id": accepted["id"]}))
        .await
        .unwrap();
    assert_eq!(sim.pending_jobs(), 2);
    hold.lift();
    assert_eq!(
        alice.finish(&accepted).await.unwrap()["virtualmachine"]["state"],
        "Running"
    );
    assert_eq!(
        alice.finish(&destroy).await.unwrap()["virtualmachine"]["state"],
        "Destroyed"
    );

    sim.forget_jobs();
    assert_refused(alice.poll(&accepted).await, 431, "entity does not exist");
}

#[tokio::test]
async fn a_user_is_shown_the_details_that_it_gave_unless_they_are_denied() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let details = json!({"details[0].team.name": "a/b", "details[0].cpuOvercommitRatio": "2"});
    alice.job(DEPLOY, sim.small_vm(details)).await.unwrap();
    let query = json!({"details": "min", "listall": true});
    let shown = alice.list("listVirtualMachines", query.clone()).await;
    assert_eq!(shown[0]["details"], json!({"team.name": "a/b"}));
    let shown = sim.client(ADMIN).list("listVirtualMachines", query).await;
    assert_eq!(shown[0]["details"]["cpuOvercommitRatio"], "2");

    let _empty = sim.inject(Calls::to("listVirtualMachines"), Effect::AnswerEmpty);
    let reply = alice.call("listVirtualMachines", json!({})).await;
    assert_eq!(reply.unwrap(), json!({}));
    let volumes = alice.list("listVolumes", json!({})).await;
    assert_eq!(volumes[0]["vmstate"], "Running");
}

#[tokio::test]
async fn a_bad_deploy_is_refused_and_records_nothing() {
    let sim = Sim::start().await;
    sim.add_vm("bob", "taken");
    let cloud = sim.cloud();
    let here = &cloud.networks[0].id;
    let elsewhere = &cloud.networks[1].id;
    let at = |ip| json!({"networkids": null, "iptonetworklist[0].networkid": here, "iptonetworklist[0].ip": ip});
    let alice = sim.client("alice");
    for (changes, code, words) in [
        (json!({"zoneid": null}), 431, "missing parameter zoneid"),
        (json!({"name": "a.b"}), 431, "Invalid name"),
        (json!({"name": "1a"}), 431, "Invalid name"),
        (json!({"name": "a".repeat(64)}), 431, "Invalid name"),
        (
            json!({"name": "taken"}),
            431,
            "already exists in the network domain",
        ),
        (json!({"networkids": elsewhere}), 431, "not in zone"),
        (json!({"iptonetworklist[0].networkid": here}), 431, "either"),
        (at("192.0.2.1"), 431, "CIDR"),
        (json!({"keypair": KEY_PAIR}), 431, "key pair"),
        (json!({"userdata": "not base64"}), 431, "base64"),
        (
            json!({"userdata": "AAAA".repeat(8193)}),
            431,
            "vm.userdata.max.length",
        ),
        (json!({"displayname": "a".repeat(256)}), 431, "length 255"),
        (json!({"details[0].extraconfig-1": "a"}), 431, "extraconfig"),
        (json!({"details": "memory"}), 430, "details"),
        (json!({"details[0].memory": 512}), 431, "not customizable"),
        (
            json!({"serviceofferingid": cloud.service_offering(CUSTOM_SIZE).unwrap().id}),
            431,
            "custom",
        ),
        (
            json!({"diskofferingid": cloud.disk_offering(CUSTOM_DISK).unwrap().id}),
            431,
            "size",
        ),
    ] {
        assert_refused(alice.call(DEPLOY, sim.small_vm(changes)).await, code, words);
    }
    let long = sim.small_vm(json!({"userdata": "AAAA".repeat(8192)}));
    assert_refused(alice.get(DEPLOY, long.clone()).await, 431, "HTTP method");
    assert_eq!(sim.cloud().holdings(), cloud.holdings());
    assert!(alice.job(DEPLOY, long).await.is_ok());
}

#[tokio::test]
async fn a_deploy_without_a_free_address_leaves_a_vm_in_error_only_in_new_releases() {
    let sim = Sim::start().await;
    sim.add_vm("bob", "holder");
    let deploy = sim.small_vm(json!({
        "networkids": null,
        "iptonetworklist[0].networkid": sim.cloud().networks[0].id,
        "iptonetworklist[0].ip": "10.10.1.10",
    }));
    let alice = sim.client("alice");
    assert_refused(
        alice.call(DEPLOY, deploy.clone()).await,
        533,
        "Unable to acquire",
    );
    sim.make_old();
    assert_refused(alice.call(DEPLOY, deploy).await, 533, "Unable to acquire");
    let left = alice.list("listVirtualMachines", json!({})).await;
    assert_eq!(
        (left.len(), &left[0]["state"], &left[0]["nic"]),
        (1, &json!("Error"), &json!([]))
    );
}

#[tokio::test]
async fn a_destruction_that_fails_midway_leaves_the_data_disks_detached() {
    let sim = Sim::start().await;
    let (alice, vm) = (sim.client("alice"), sim.add_vm("alice", "web"));
    let disk = sim.edit(|cloud| cloud.attach_volume(&vm, "data", FIXED_DISK));
    let _fault = sim.inject(Calls::to(DESTROY).once(), Effect::FailJob(530));
    let destroy = json!({"id": vm, "volumeids": disk});
    assert_refused(alice.job(DESTROY, destroy.clone()).await, 530, "");
    assert_eq!(sim.state_of("web"), Some(VmState::Stopped));
    assert_refused(alice.job(DESTROY, destroy).await, 431, "not attached");
}

#[tokio::test]
async fn a_failed_deploy_leaves_a_vm_in_error() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let _fault = sim.inject(Calls::to(DEPLOY), Effect::FailJob(533));
    assert_refused(alice.job(DEPLOY, sim.small_vm(json!({}))).await, 533, "");
    assert_eq!(sim.state_of("web"), Some(VmState::Error));
    alice
        .job(DESTROY, json!({"id": sim.cloud().vms[0].id}))
        .await
        .unwrap();
    assert_eq!(sim.state_of("web"), Some(VmState::Expunging));
}

#[tokio::test]
async fn a_refusal_to_expunge_fails_the_job_and_spares_the_vm() {
    let sim = Sim::start().await;
    let expunge = json!({"id": sim.add_vm("alice", "web"), "expunge": true});
    sim.edit(|cloud| cloud.deny(ADMIN, "expungeVirtualMachine"));
    for user in ["alice", ADMIN] {
        assert_refused(
            sim.client(user).job(DESTROY, expunge.clone()).await,
            530,
            "expunging",
        );
    }
    assert_eq!(sim.state_of("web"), Some(VmState::Running));

    sim.make_old();
    sim.client(ADMIN).job(DESTROY, expunge).await.unwrap();
    assert_eq!(sim.state_of("web"), None);
}

#[tokio::test]
async fn a_destroyed_vm_hides_from_its_owner_and_keeps_its_name() {
    let sim = Sim::start().await;
    let (alice, vm) = (
        sim.client("alice"),
        json!({"id": sim.add_vm("alice", "web")}),
    );
    alice.job(DESTROY, vm.clone()).await.unwrap();
    assert!(
        alice
            .list("listVirtualMachines", vm.clone())
            .await
            .is_empty()
    );
    assert_eq!(
        sim.client(ADMIN).list("listVirtualMachines", vm).await[0]["state"],
        "Destroyed"
    );
    assert_refused(
        alice.call(DEPLOY, sim.small_vm(json!({}))).await,
        431,
        "already exists",
    );
}

#[tokio::test]
async fn releases_differ_on_destroying_a_removed_vm() {
    let sim = Sim::start().await;
    let (alice, vm) = (
        sim.client("alice"),
        json!({"id": sim.add_vm("alice", "web")}),
    );
    sim.edit(|cloud| cloud.remove_vm("web"));
    assert_refused(
        alice.call(DESTROY, vm.clone()).await,
        431,
        "Unable to find UUID for id",
    );
    sim.make_old();
    assert_refused(
        alice.job(DESTROY, vm).await,
        431,
        "unable to find a virtual machine with id",
    );
}

#[tokio::test]
async fn only_the_data_disks_that_are_named_go_with_a_vm() {
    let sim = Sim::start().await;
    sim.configure(|options| options.users_may_expunge = true);
    let (alice, vm) = (sim.client("alice"), sim.add_vm("alice", "web"));
    let root = sim.cloud().volumes[0].id.clone();
    let [named, kept] =
        sim.edit(|cloud| ["a", "b"].map(|it| cloud.attach_volume(&vm, it, FIXED_DISK)));
    let with = |volume| json!({"id": vm, "expunge": true, "volumeids": volume});
    assert_refused(alice.job(DESTROY, with(root)).await, 431, "DATADISK");
    alice.job(DESTROY, with(named)).await.unwrap();
    let left = Vec::from_iter(sim.cloud().volumes.into_iter().map(|it| (it.id, it.vm)));
    assert_eq!(left, [(kept, None)]);
}

#[tokio::test]
async fn a_group_is_miscounted_and_is_forgotten_when_deleted() {
    let sim = Sim::start().await;
    let alice = sim.client("alice");
    let new = json!({"name": "apart", "type": "host anti-affinity"});
    let id = &alice.job("createAffinityGroup", new.clone()).await.unwrap()["affinitygroup"]["id"];
    assert_refused(
        alice.call("createAffinityGroup", new).await,
        431,
        "already exists",
    );
    for name in ["a", "b"] {
        alice
            .job(
                DEPLOY,
                sim.small_vm(json!({"name": name, "affinitygroupids": id})),
            )
            .await
            .unwrap();
    }
    assert_eq!(
        alice.get("listAffinityGroups", json!({})).await.unwrap()["count"],
        2
    );
    assert_eq!(
        alice.names("listAffinityGroups", json!({})).await,
        ["apart"]
    );

    alice
        .job("deleteAffinityGroup", json!({"id": id}))
        .await
        .unwrap();
    for command in ["listAffinityGroups", "deleteAffinityGroup"] {
        assert_refused(
            alice.call(command, json!({"id": id})).await,
            431,
            "entity does not exist",
        );
    }
}
