//! Creates and deletes a cluster once for each mutating call, and loses that call's reply.

use futures::{StreamExt, stream};

use super::topology::*;

scenarios!(no_lost_reply_doubles_or_leaks_anything_on_an_isolated_network);

/// A life is mostly waiting, so several go on at once, each in a cloud of its own.
const AT_ONCE: usize = 6;

/// The calls that would make a second thing if they were repeated.
const CREATIONS: [&str; 4] = [
    "deployVirtualMachine",
    "createNetwork",
    "createVPC",
    "associateIpAddress",
];

async fn no_lost_reply_doubles_or_leaks_anything_on_an_isolated_network(flavour: Flavour) {
    let w = World::empty(flavour).await;
    lose_each_reply(&w, &w.isolated_domain(FD1), true).await;
}

/// Its machines would make the same calls as on any other network.
#[tokio::test]
async fn no_lost_reply_doubles_or_leaks_anything_in_a_vpc() {
    let w = World::empty(Flavour::DEFAULT).await;
    lose_each_reply(&w, &w.vpc_domain(FD1), false).await;
}

async fn lose_each_reply(w: &World, domain: &Value, has_machine: bool) {
    let undisturbed = create_and_delete(w, &w.sim, MAIN, domain, has_machine).await;
    let commands = Vec::from_iter(w.sim.changes().into_iter().map(|call| call.command));
    let commands = &commands;
    let undisturbed = &undisturbed;
    let lose = |index: usize| async move {
        let command = &commands[index];
        let position = commands[..=index].iter().filter(|c| *c == command).count();
        let name = format!("{command}-{position}").to_lowercase();
        let sim = CloudStack::start(Options::default()).await.unwrap();
        let loss = sim.inject(Calls::to(command).nth(position), Effect::LoseReply);
        let counts = create_and_delete(w, &sim, &name, domain, has_machine).await;
        assert_eq!((&counts, loss.hits()), (undisturbed, 1), "{name}");
    };
    stream::iter(0..commands.len())
        .for_each_concurrent(AT_ONCE, lose)
        .await;
}

/// Creates and deletes a cluster. Returns how many resources of each kind it had, and how many of
/// each of the [`CREATIONS`] the cloud accepted.
async fn create_and_delete(
    w: &World,
    sim: &CloudStack,
    name: &str,
    domain: &Value,
    has_machine: bool,
) -> Vec<(&'static str, usize)> {
    let before = sim.cloud().holdings();
    write_secret(w, name, sim.secret()).await;
    let domain = merged(domain.clone(), json!({"acsEndpoint": {"name": name}}));
    w.provision(name, [domain]).await;
    if has_machine {
        let spec = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": name}});
        w.add_machine_to(name, name, spec, control_plane()).await;
        let machine = w.wait_ready(name).await;
        let members = only(sim.cloud().balancer_rules).members;
        assert_eq!(members, [instance_id(&machine)], "{name}");
    }
    let held = sim.cloud().holdings();
    w.remove_cluster(name).await;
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
