//! Tests of how a machine chooses its failure domain, and so its zone and network.

use crate::world::*;

#[test]
fn a_machine_is_placed_once_and_labelled() {
    let w = World::empty();
    let domains = [FD1, "fd2"];
    w.add_cluster(
        MAIN,
        [0, 1].map(|zone| w.shared_domain(domains[zone], zone)),
    );
    let preset = json!({"failureDomainName": "fd2"});
    w.add_machine("preset", preset);
    for (name, domain) in [("first", FD1), ("second", "fd2")] {
        w.add_machine_to(MAIN, name, json!({}), placed_in(domain));
    }
    // Each failed attempt is a chance to choose again.
    let refusals = Calls::to(DEPLOY).with("name", "anywhere").times(3);
    let refusals = w.sim.inject(refusals, Effect::Fail(431));
    w.add_machine("anywhere", json!({}));
    w.wait_hits(&refusals, 1);
    let chosen = w.get(CS_MACHINE, "anywhere");
    let chosen = chosen.text("/spec/failureDomainName");
    let chosen = domains.iter().position(|domain| *domain == chosen);
    let chosen = chosen.expect("the choice is saved before the first deploy");
    w.patch(MACHINE, "anywhere", placed_in(domains[1 - chosen]));

    for (name, zone) in [
        ("preset", 1),
        ("first", 0),
        ("second", 1),
        ("anywhere", chosen),
    ] {
        let machine = w.wait_ready(name);
        let domain = w.wait_domain(MAIN, domains[zone], is_ready);
        assert_eq!(machine.text("/spec/failureDomainName"), domains[zone]);
        assert_eq!(machine.label(DOMAIN_LABEL), Some(domain.name()));
        let cloud = w.sim.cloud();
        let network = cloud.network(SHARED_NETWORKS[zone]).unwrap();
        assert!(w.vm(name).is_on(&network.id), "{name}");
        for deploy in w.deploys_of(name) {
            assert_eq!(deploy.param("zoneid"), Some(&*network.zone), "{name}");
        }
    }
}

#[test]
fn zones_that_share_a_network_name_each_use_their_own() {
    // An old server lists every network, whatever name is asked for.
    let options = Options {
        release: Release::Old,
        ..Options::default()
    };
    let w = World::empty_with(options);
    let same_named = w.sim.edit(|cloud| {
        cloud.add_shared_network(ZONES[1], "twin-2", "10.30.3.0/24");
        cloud.add_isolated_network(ADMIN, ZONES[0], "nodes-2", ISOLATED_OFFERING);
        [(ZONES[0], "10.30.1.0/24"), (ZONES[1], "10.30.2.0/24")]
            .map(|(zone, cidr)| cloud.add_shared_network(zone, "twin", cidr))
    });
    let before = w.sim.cloud().holdings();
    let domains = |network| [(FD1, 0), (FD2, 1)].map(|(fd, z)| w.domain(fd, ZONES[z], network));

    w.add_cluster("shared", domains("twin"));
    w.provision(MAIN, domains(NETWORK));
    for (index, domain) in [FD1, FD2].into_iter().enumerate() {
        let [on_shared, on_isolated] = ["shared", MAIN].map(|c| format!("{c}-{domain}"));
        for (cluster, name) in [("shared", &on_shared), (MAIN, &on_isolated)] {
            w.add_machine_to(cluster, name, json!({}), placed_in(domain));
            w.wait_ready(name);
        }
        assert!(w.vm(&on_shared).is_on(&same_named[index]));
        let cloud = w.sim.cloud();
        let network = cloud.network(&only(w.vm(&on_isolated).nics).network);
        let network = network.unwrap();
        assert_eq!(network.name, NETWORK);
        assert_eq!(network.zone, cloud.zone(ZONES[index]).unwrap().id);
    }
    assert_eq!(w.list(ISOLATED_NETWORK).len(), 2);

    w.remove_cluster("shared");
    w.assert_leaves_nothing(MAIN, &before);
}
