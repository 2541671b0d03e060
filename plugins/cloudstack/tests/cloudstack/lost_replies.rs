//! Creates and deletes a cluster once for each mutating call, and loses that call's reply.

use crate::world::*;

/// The calls that would make a second thing if they were repeated.
const CREATIONS: [&str; 4] = [
    "deployVirtualMachine",
    "createNetwork",
    "createVPC",
    "associateIpAddress",
];

#[test]
fn no_lost_reply_doubles_or_leaks_anything_on_an_isolated_network() {
    lose_each_reply(World::isolated_domain);
}

#[test]
fn no_lost_reply_doubles_or_leaks_anything_in_a_vpc() {
    lose_each_reply(World::vpc_domain);
}

fn lose_each_reply(domain: fn(&World, &str) -> Value) {
    let w = World::empty();
    let undisturbed = create_and_delete(&w, MAIN, domain(&w, FD1));
    let commands = Vec::from_iter(w.sim.changes().into_iter().map(|call| call.command));

    for (index, command) in commands.iter().enumerate() {
        let position = commands[..=index].iter().filter(|c| *c == command).count();
        let name = format!("{command}-{position}").to_lowercase();
        let w = World::empty();
        let loss = w
            .sim
            .inject(Calls::to(command).nth(position), Effect::LoseReply);
        let counts = create_and_delete(&w, &name, domain(&w, FD1));
        assert_eq!((&counts, loss.hits()), (&undisturbed, 1), "{name}");
    }
}

/// Creates and deletes a cluster. Returns how many resources of each kind it had, and how many of
/// each of the [`CREATIONS`] the cloud accepted.
fn create_and_delete(w: &World, name: &str, domain: Value) -> Vec<(&'static str, usize)> {
    let sim = &w.sim;
    let before = sim.cloud().holdings();

    w.provision(name, [domain]);

    let spec = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": name}});
    w.add_machine_to(name, name, spec, control_plane());
    let machine = w.wait_ready(name);
    let members = only(sim.cloud().balancer_rules).members;
    assert_eq!(members, [instance_id(&machine)], "{name}");

    let held = sim.cloud().holdings();
    w.remove_cluster(name);
    assert_eq!(sim.cloud().holdings(), before, "{name}");

    let mut counts = vec![
        ("VMs", held.vms.len()),
        ("volumes", held.volumes.len()),
        ("networks", held.networks.len()),
        ("VPCs", held.vpcs.len()),
        ("addresses", held.addresses.len()),
        ("balancer rules", held.balancer_rules.len()),
        ("firewall rules", held.firewall_rules.len()),
        ("groups", held.groups.len()),
        ("tags", held.tags.len()),
    ];
    for command in CREATIONS {
        let mut calls = sim.calls_to(command);
        calls.retain(|call| !matches!(call.outcome, Outcome::Refused { .. }));
        counts.push((command, calls.len()));
    }
    counts
}
