//! Tests of which user the plugin acts as.

use super::world::*;

scenarios!(
    each_failure_domain_acts_as_its_own_user,
    keys_of_another_account_never_make_a_vm_seem_gone,
    an_identity_is_remembered_for_as_long_as_configured,
);

/// A failure domain on the first zone's shared network, with `identity` merged in.
fn domain_as(w: &World, name: &str, identity: Value) -> Value {
    merged(w.shared_domain(name, 0), identity)
}

/// An ordinary account with one user of the given name.
fn add_account(cloud: &mut Cloud, domain: &str, account: &str, user: &str) -> Id {
    let id = cloud.add_account(domain, account, Role::User);
    cloud.add_user_without_keys(&id, &format!("keyless-{user}"));
    cloud.add_user(&id, user);
    id
}

async fn each_failure_domain_acts_as_its_own_user(flavour: Flavour) {
    let w = World::empty(flavour).await;
    // Both the accounts and their domains share a name.
    let [ann, bob, shop, cat] = w.sim.edit(|cloud| {
        for parent in ["east", "west"] {
            cloud.add_domain("ROOT", parent);
            cloud.add_domain(&format!("ROOT/{parent}"), "dev");
        }
        let ann = add_account(cloud, "ROOT/east/dev", "team", "ann");
        let bob = add_account(cloud, "ROOT/west/dev", "team", "bob");
        cloud.add_project(&bob, "shop-old");
        let shop = cloud.add_project(&bob, "shop");
        [ann, bob, shop, add_account(cloud, "ROOT", "solo", "cat")]
    });
    let vault = w.add_namespace("vault").await;
    write_secret(&vault, "cat", w.sim.secret_of("cat")).await;
    share_secret(&vault, "cat").await;
    let before = w.sim.cloud().holdings();

    let west = json!({"account": "team", "domain": "ROOT/west/dev"});
    let in_project = merged(west.clone(), json!({"project": "shop"}));
    let east = json!({"account": "team", "domain": "east/dev"});
    let own_keys = json!({"acsEndpoint": {"name": "cat", "namespace": "vault"}});
    // The name, the identity, the VM's owner, who deploys it and who destroys it.
    let cases = [
        ("east", east, ann, "ann", ADMIN),
        ("west", west, bob, "bob", ADMIN),
        ("shop", in_project, shop, "bob", ADMIN),
        ("solo", own_keys, cat, "cat", "cat"),
    ];
    let domains = cases
        .iter()
        .map(|case| domain_as(&w, case.0, case.1.clone()));
    w.add_cluster(MAIN, domains).await;
    for (name, ..) in &cases {
        w.add_machine_to(MAIN, name, json!({}), placed_in(name))
            .await;
    }
    for (name, _, owner, deployer, _) in &cases {
        let machine = w.join(name).await;
        w.wait(CHECKER, instance_id(&machine), |it| it.is("/status/ready"))
            .await;
        assert_eq!(w.vm(name).owner, *owner, "{name}");
        let callers = Vec::from_iter(w.deploys_of(name).into_iter().flat_map(|call| call.caller));
        assert_eq!(callers, [*deployer]);
    }

    // Keys that were looked up earlier stop working.
    w.sim.edit(|cloud| cloud.rotate_keys("ann"));
    w.add_machine_to(MAIN, "later", json!({}), placed_in("east"))
        .await;
    w.wait_ready("later").await;
    assert_eq!(w.vm("later").owner, cases[0].2);
    w.remove_machine("later").await;

    for (name, .., destroyer) in &cases {
        let id = w.vm(name).id;
        w.remove_machine(name).await;
        let mut calls = w.sim.calls_to(DESTROY);
        calls.retain(|call| call.param("id") == Some(&id));
        let callers = Vec::from_iter(calls.into_iter().flat_map(|call| call.caller));
        assert_eq!(callers, [*destroyer]);
    }
    // An ordinary user may not expunge.
    assert_eq!(w.vm_names(), ["solo"]);
    w.sim.edit(Cloud::clean_up);
    assert_eq!(w.sim.cloud().holdings(), before);
}

async fn keys_of_another_account_never_make_a_vm_seem_gone(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = w.sim.cloud().holdings();
    w.sim.edit(|cloud| {
        cloud.add_tenant("ROOT", "stranger");
        cloud.add_account("ROOT", "successor", Role::RootAdmin);
        cloud.add_user("successor", "successor");
    });
    w.add_machine("web", with_disk(json!({"name": FIXED_DISK})))
        .await;
    w.join("web").await;

    write_secret(&w, CREDENTIALS, w.sim.secret_of("stranger")).await;
    let changed = ["WrongBackend:", ADMIN, "stranger"];
    w.wait_shown(CS_CLUSTER, MAIN, &changed).await;
    assert!(!w.get(w.machines(), "web").await.is_terminating());
    w.delete(w.machines(), "web").await;
    w.wait_machine_event("web", "Normal/Deleting").await;
    w.wait_shown(CS_MACHINE, "web", &changed).await;
    assert_eq!(w.vm("web").state, VmState::Running);

    write_secret(&w, CREDENTIALS, w.sim.secret_of("successor")).await;
    w.wait_removed("web").await;
    assert_eq!(w.sim.cloud().holdings(), before);
}

async fn an_identity_is_remembered_for_as_long_as_configured(flavour: Flavour) {
    let w = World::empty(flavour).await;
    // Returns how often a new account's keys are fetched during three later passes.
    let lookups_for = async |account: &str| {
        w.sim.edit(|cloud| cloud.add_tenant("ROOT", account));
        w.add_cluster(account, [domain_as(&w, FD1, json!({"account": account}))])
            .await;
        w.wait_provisioned(account).await;
        let earlier = w.sim.calls_to("getUserKeys").len();
        let domain = w.domain_object(account, FD1).await;
        w.wait_passes(FAILURE_DOMAIN, domain.name(), 3).await;
        w.sim.calls_to("getUserKeys").len() - earlier
    };
    let system = w.add_namespace("capc-system").await;
    let config = json!({"data": {"client-cache-ttl": "200ms"}});
    assert_eq!(lookups_for("ann").await, 0);
    system
        .create(CONFIG_MAP, "capc-client-config", config)
        .await;
    assert!(lookups_for("bob").await > 0);
}
