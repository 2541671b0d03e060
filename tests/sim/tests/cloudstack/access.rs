//! Roles, domains, projects and quotas.

use crate::client::*;

/// Adds `carol`, who administers `ROOT/a`, and `dave` in `ROOT/a/b`.
fn add_domains(sim: &Sim) -> Id {
    sim.edit(|cloud| {
        cloud.add_domain("ROOT", "a");
        cloud.add_account("ROOT/a", "carol", Role::DomainAdmin);
        cloud.add_user("carol", "carol");
        let inner = cloud.add_domain("ROOT/a", "b");
        cloud.add_tenant(&inner, "dave");
        inner
    })
}

#[tokio::test]
async fn a_list_shows_others_only_to_an_admin_who_asks() {
    let sim = Sim::start().await;
    let inner = add_domains(&sim);
    let project = sim.edit(|cloud| cloud.add_project("alice", "shop"));
    let [_, of_alice, _, of_shop] = [ADMIN, "alice", "dave", "shop"].map(|it| sim.add_vm(it, it));
    let everything = json!({"listall": true});
    let cases: [(_, _, &[&str]); 12] = [
        (ADMIN, json!({}), &[ADMIN]),
        (ADMIN, everything.clone(), &[ADMIN, "alice", "dave"]),
        (ADMIN, json!({"id": of_alice}), &["alice"]),
        (ADMIN, json!({"ids": of_alice}), &[]),
        (
            ADMIN,
            json!({"account": "dave", "domainid": inner}),
            &["dave"],
        ),
        (ADMIN, json!({"projectid": -1}), &["shop"]),
        ("carol", json!({}), &[]),
        ("carol", everything.clone(), &["dave"]),
        ("alice", everything, &["alice"]),
        ("alice", json!({"id": of_shop}), &[]),
        ("alice", json!({"projectid": project}), &["shop"]),
        ("bob", json!({"id": of_alice}), &[]),
    ];
    for (user, params, seen) in cases {
        let names = sim
            .client(user)
            .names("listVirtualMachines", params.clone())
            .await;
        assert_eq!(names, seen, "{user} with {params}");
    }
}

#[tokio::test]
async fn the_things_of_others_are_out_of_reach() {
    let sim = Sim::start().await;
    let inner = add_domains(&sim);
    let vm = sim.add_vm("alice", "db");
    let network = sim.add_network("alice", "net");
    let (project, group, template) = sim.edit(|cloud| {
        let group = cloud.add_group("alice", "apart", "host anti-affinity");
        let template = cloud.add_template("own", None, Some("alice"));
        (cloud.add_project("alice", "shop"), group, template)
    });
    let before = sim.cloud().holdings();
    for (command, params) in [
        ("destroyVirtualMachine", json!({"id": vm})),
        ("deleteNetwork", json!({"id": network})),
        ("deleteAffinityGroup", json!({"id": group})),
        ("associateIpAddress", json!({"networkid": network})),
        (
            "createEgressFirewallRule",
            json!({"networkid": network, "protocol": "tcp"}),
        ),
        ("listVirtualMachines", json!({"projectid": project})),
        ("listVirtualMachines", json!({"domainid": inner})),
        ("listVirtualMachines", json!({"account": "alice"})),
        (
            "deployVirtualMachine",
            sim.small_vm(json!({"networkids": network})),
        ),
        (
            "deployVirtualMachine",
            sim.small_vm(json!({"affinitygroupids": group})),
        ),
        (
            "deployVirtualMachine",
            sim.small_vm(json!({"templateid": template})),
        ),
        (
            "deployVirtualMachine",
            sim.small_vm(json!({"customid": project})),
        ),
    ] {
        assert_refused(sim.client("bob").call(command, params).await, 531, "");
    }
    assert_eq!(sim.cloud().holdings(), before);

    let job = sim
        .client("alice")
        .call("deleteNetwork", json!({"id": network}))
        .await
        .unwrap();
    assert_refused(sim.client("bob").poll(&job).await, 531, "permission");
    assert!(sim.client(ADMIN).finish(&job).await.is_ok());
}

#[tokio::test]
async fn keys_are_shown_only_downwards() {
    let sim = Sim::start().await;
    add_domains(&sim);
    for (asker, user, shown) in [
        (ADMIN, "dave", true),
        ("carol", "dave", true),
        ("dave", "dave", true),
        ("dave", "carol", false),
        ("carol", "alice", false),
        ("alice", ADMIN, false),
    ] {
        let params = json!({"id": sim.cloud().user(user).unwrap().id});
        let reply = sim.client(asker).get("getUserKeys", params).await;
        if shown {
            assert_eq!(
                reply.unwrap()["userkeys"]["secretkey"],
                sim.keys(user).secret
            );
        } else {
            assert_refused(reply, 531, "permission");
        }
    }
}

#[tokio::test]
async fn a_role_decides_which_commands_there_are() {
    let sim = Sim::start().await;
    add_domains(&sim);
    sim.edit(|cloud| cloud.deny("bob", "listZones"));
    let alice = sim.client("alice");
    let bob = sim.client("bob");
    let carol = sim.client("carol");
    assert_refused(
        alice.get("listDomains", json!({})).await,
        432,
        "not available",
    );
    assert_refused(bob.get("listZones", json!({})).await, 432, "not available");
    assert_eq!(alice.names("listZones", json!({})).await, ZONES);
    assert_eq!(carol.names("listDomains", json!({})).await, ["a"]);
    assert_eq!(
        carol.names("listDomains", json!({"listall": true})).await,
        ["a", "b"]
    );
}

#[tokio::test]
async fn the_quota_of_an_owner_or_of_any_domain_above_binds() {
    let sim = Sim::start().await;
    add_domains(&sim);
    sim.add_vm("dave", "db");
    let dave = sim.client("dave");
    let none = Quota::default();
    for (holder, quota, kind) in [
        (
            "dave",
            Quota {
                vms: Some(1),
                ..none
            },
            "user_vm",
        ),
        (
            "ROOT/a/b",
            Quota {
                cpus: Some(1),
                ..none
            },
            "cpu",
        ),
        (
            "ROOT/a",
            Quota {
                memory: Some(1023),
                ..none
            },
            "memory",
        ),
    ] {
        sim.edit(|cloud| cloud.set_quota(holder, quota));
        assert_refused(
            dave.call("deployVirtualMachine", sim.small_vm(json!({})))
                .await,
            535,
            kind,
        );
        sim.edit(|cloud| cloud.set_quota(holder, none));
    }

    sim.edit(|cloud| {
        cloud.set_quota(
            "dave",
            Quota {
                memory: Some(1024),
                ..none
            },
        )
    });
    let account = &dave.list("listAccounts", json!({})).await[0];
    assert_eq!(
        [&account["memoryavailable"], &account["cpuavailable"]],
        ["512", "Unlimited"]
    );
    assert!(
        dave.job("deployVirtualMachine", sim.small_vm(json!({})))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn what_a_project_holds_counts_against_it_alone() {
    let sim = Sim::start().await;
    let one = Quota {
        vms: Some(1),
        ..Quota::default()
    };
    let project = sim.edit(|cloud| cloud.add_project("alice", "shop"));
    sim.edit(|cloud| ["alice", "shop"].map(|holder| cloud.set_quota(holder, one)));
    let alice = sim.client("alice");
    let deploy = async |params| {
        alice
            .call("deployVirtualMachine", sim.small_vm(params))
            .await
    };
    assert!(
        deploy(json!({"name": "a", "projectid": project}))
            .await
            .is_ok()
    );
    assert_refused(
        deploy(json!({"name": "b", "projectid": project})).await,
        535,
        "user_vm",
    );
    assert!(deploy(json!({"name": "c"})).await.is_ok());
    assert_eq!(
        alice.list("listProjects", json!({})).await[0]["vmavailable"],
        "0"
    );
    assert!(
        sim.client("bob")
            .list("listProjects", json!({"listall": true}))
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn an_admin_is_shown_the_networks_of_its_whole_domain_unasked() {
    let sim = Sim::start().await;
    sim.edit(|cloud| {
        cloud.add_domain("ROOT", "below");
        cloud.add_tenant("ROOT/below", "carol");
    });
    for owner in ["alice", "carol"] {
        sim.add_network(owner, owner);
    }
    let isolated = |more| changed(json!({"type": "Isolated"}), more);
    let admin = sim.client(ADMIN);
    assert_eq!(
        admin.names("listNetworks", isolated(json!({}))).await,
        ["alice"]
    );
    let all = isolated(json!({"listall": true}));
    assert_eq!(
        admin.names("listNetworks", all.clone()).await,
        ["alice", "carol"]
    );
    assert_eq!(sim.client("bob").names("listNetworks", all).await, [""; 0]);
}
