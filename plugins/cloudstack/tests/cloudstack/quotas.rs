//! Tests of the quotas of accounts, projects and domains.

use crate::world::*;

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

#[test]
fn an_exceeded_quota_is_reported_until_it_is_raised() {
    let w = World::empty();
    let unlimited = Quota::default();
    let cpus = Quota {
        cpus: Some(1),
        ..unlimited
    };
    let memory = Quota {
        memory: Some(2047),
        ..unlimited
    };
    let vms = Quota {
        vms: Some(0),
        ..unlimited
    };
    let exact = Quota {
        cpus: Some(2),
        memory: Some(2048),
        vms: Some(1),
        ..unlimited
    };
    w.sim.edit(|cloud| {
        cloud.add_domain("ROOT", "open");
        cloud.add_domain("ROOT", "tight");
        for name in ["ann", "bob", "cat"] {
            add_account(cloud, "ROOT/open", name, name);
        }
        add_account(cloud, "ROOT/tight", "dan", "dan");
        cloud.add_project("cat", "shop");
        cloud.add_project("cat", "lab");
    });
    let account = |name| json!({"account": name, "domain": "open"});
    let project = |name| merged(account("cat"), json!({"project": name}));
    let tight = json!({"account": "dan", "domain": "tight"});
    // The name, the identity, who has the quota, the quota and the word for it.
    let cases = [
        ("a", account("ann"), "ann", cpus, "CPU"),
        ("b", account("bob"), "bob", memory, "memory"),
        ("c", account("cat"), "cat", vms, "VM"),
        ("d", project("shop"), "shop", memory, "memory"),
        ("e", tight, "ROOT/tight", cpus, "CPU"),
    ];
    let domains = cases
        .iter()
        .map(|case| domain_as(&w, case.0, case.1.clone()));
    w.add_cluster(MAIN, domains.chain([domain_as(&w, "lab", project("lab"))]));
    w.wait_provisioned(MAIN);
    let medium = json!({"offering": {"name": MEDIUM}});
    for (name, _, holder, quota, _) in &cases {
        w.sim.edit(|cloud| cloud.set_quota(holder, *quota));
        w.add_machine_to(MAIN, name, medium.clone(), placed_in(name));
    }
    for (name, .., word) in &cases {
        w.wait_outcome(CS_MACHINE, name, &["quota", word]);
    }
    assert_eq!(w.sim.changes(), []);

    // A project's VMs do not count against its members.
    w.add_machine_to(MAIN, "lab", medium, placed_in("lab"));
    w.wait_ready("lab");
    for (_, _, holder, ..) in &cases {
        w.sim.edit(|cloud| cloud.set_quota(holder, exact));
    }
    for (name, ..) in &cases {
        w.wait_ready(name);
    }
}
