//! Pages and filters.

use crate::client::*;

#[tokio::test]
async fn a_list_is_cut_at_the_page_size() {
    let sim = Sim::start().await;
    sim.configure(|options| options.page_size = 2);
    let alice = sim.client("alice");
    let list = async |params| alice.get("listVirtualMachines", params).await;
    assert_eq!(list(json!({})).await, Ok(json!({})));

    for name in ["a", "b", "c"] {
        sim.add_vm("alice", name);
    }
    assert_eq!(list(json!({})).await.unwrap()["count"], 3);
    assert_eq!(
        alice.names("listVirtualMachines", json!({})).await,
        ["a", "b"]
    );
    let page = |page| json!({"page": page, "pagesize": 2});
    assert_eq!(alice.names("listVirtualMachines", page(2)).await, ["c"]);
    assert_eq!(list(page(3)).await, Ok(json!({"count": 3})));
    for params in [
        json!({"page": 1}),
        json!({"pagesize": 1}),
        page(0),
        json!({"page": 1, "pagesize": 3}),
    ] {
        assert_refused(list(params).await, 431, "page");
    }
}

#[tokio::test]
async fn old_releases_match_names_loosely() {
    let sim = Sim::start().await;
    for name in ["web-1", "web-10"] {
        sim.add_vm("alice", name);
    }
    let alice = sim.client("alice");
    let vms = async || {
        alice
            .names("listVirtualMachines", json!({"name": "web-1"}))
            .await
    };
    let networks = async || {
        alice
            .names("listNetworks", json!({"name": "SHARED1"}))
            .await
    };
    assert_eq!(vms().await, ["web-1"]);
    assert_eq!(networks().await, ["shared1"]);
    sim.make_old();
    assert_eq!(vms().await, ["web-1", "web-10"]);
    assert_eq!(networks().await, SHARED_NETWORKS);
    assert_eq!(
        alice
            .names("listNetworks", json!({"keyword": "red2"}))
            .await,
        ["shared2"]
    );
}

#[tokio::test]
async fn a_removed_id_finds_nothing_and_an_unknown_one_is_an_error() {
    let sim = Sim::start().await;
    let kept = sim.add_vm("alice", "kept");
    let removed = sim.add_vm("alice", "removed");
    sim.edit(|cloud| cloud.remove_vm(&removed));
    let alice = sim.client("alice");
    let list = async |params| alice.get("listVirtualMachines", params).await;
    assert_eq!(list(json!({"id": removed})).await, Ok(json!({})));
    assert_eq!(
        list(json!({"ids": format!("{kept},{removed}")}))
            .await
            .unwrap()["count"],
        1
    );
    for params in [
        json!({"id": sim.zone()}),
        json!({"ids": format!("{kept},{}", sim.zone())}),
    ] {
        assert_refused(list(params).await, 431, "entity does not exist");
    }
}

#[tokio::test]
async fn details_choose_what_a_vm_shows() {
    let sim = Sim::start().await;
    sim.add_vm("alice", "web");
    let alice = sim.client("alice");
    let vm = async |details| {
        alice
            .list("listVirtualMachines", json!({"details": details}))
            .await
    };
    let with_nics = &vm("nics").await[0];
    let least = &vm("min").await[0];
    assert_eq!(with_nics["nic"][0]["ipaddress"], "10.10.1.10");
    assert_eq!(with_nics.get("templateid"), None);
    assert_eq!(
        [&least["state"], &least["nic"]],
        [&json!("Running"), &json!([])]
    );
}

#[tokio::test]
async fn a_template_is_listed_once_for_each_zone_where_it_can_run() {
    let sim = Sim::start().await;
    sim.edit(|cloud| {
        cloud.add_template("own", Some(ZONES[1]), Some("alice"));
        cloud.add_template("foreign", None, Some("bob"));
        cloud.add_template("loading", None, Some("alice"));
        cloud.templates.last_mut().unwrap().ready = false;
    });
    let alice = sim.client("alice");
    let filter = json!({"templatefilter": "executable"});
    assert_eq!(
        alice.names("listTemplates", filter.clone()).await,
        [TEMPLATE, TEMPLATE, "own"]
    );
    let in_zone = changed(filter, json!({"zoneid": sim.zone()}));
    assert_eq!(alice.names("listTemplates", in_zone).await, [TEMPLATE]);
    assert_refused(
        alice.get("listTemplates", json!({})).await,
        431,
        "templatefilter",
    );
}

#[tokio::test]
async fn only_a_root_admin_sees_the_free_addresses_of_a_shared_network() {
    let sim = Sim::start().await;
    sim.add_vm("alice", "web");
    let network = &sim.cloud().networks[0].id;
    for (user, public, count) in [
        (ADMIN, Some(false), 50),
        ("alice", Some(false), 1),
        (ADMIN, None, 0),
    ] {
        let params = json!({
            "networkid": network, "forvirtualnetwork": public, "allocatedonly": false, "listall": true,
        });
        assert_eq!(
            sim.client(user)
                .list("listPublicIpAddresses", params)
                .await
                .len(),
            count
        );
    }
}
