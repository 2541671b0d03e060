//! A cluster's whole life, once for each changing call whose reply could be lost.

use super::topology::*;

scenarios!(
    no_lost_reply_doubles_or_leaks_anything_on_an_isolated_network,
    no_lost_reply_doubles_or_leaks_anything_in_a_vpc,
);

async fn no_lost_reply_doubles_or_leaks_anything_on_an_isolated_network(flavour: Flavour) {
    let w = World::empty(flavour).await;
    lose_each_reply(&w, &w.isolated_domain(FD1), true).await;
}

/// Its machines would make the same calls as on any other network.
async fn no_lost_reply_doubles_or_leaks_anything_in_a_vpc(flavour: Flavour) {
    let w = World::empty(flavour).await;
    lose_each_reply(&w, &w.vpc_domain(FD1), false).await;
}

async fn lose_each_reply(w: &World, domain: &Value, has_machine: bool) {
    let undisturbed = live(w, domain, has_machine).await;
    let commands = Vec::from_iter(w.sim.changes().into_iter().map(|call| call.command));
    for (index, command) in commands.iter().enumerate() {
        let position = commands[..=index].iter().filter(|c| *c == command).count();
        println!("losing the reply to {command} number {position}");
        let calls = Calls::to(command).nth(position);
        let loss = w.sim.inject(calls, Effect::LoseReply);
        assert_eq!(live(w, domain, has_machine).await, undisturbed);
        assert_eq!(loss.hits(), 1);
    }
}

/// Brings a cluster up and deletes it. Returns how many things of each kind it had,
/// and how many calls to make a VM, a network, a VPC or an address took effect.
async fn live(w: &World, domain: &Value, has_machine: bool) -> Vec<(&'static str, usize)> {
    let (before, earlier_calls) = (w.sim.cloud().holdings(), w.sim.changes().len());
    w.provision(MAIN, [domain.clone()]).await;
    if has_machine {
        let control = w.add_control_plane(1).await;
        w.add_replica(&control, "control-0", FD1, json!({"affinity": "anti"}))
            .await;
        w.wait_ready("control-0").await;
        w.wait_balanced(&["control-0"]).await;
    }
    let held = w.sim.cloud().holdings();
    w.assert_leaves_nothing(MAIN, &before).await;
    w.wait_gone(w.bed.flavour.shape.control_plane(), "control")
        .await;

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
    let mut calls = w.sim.changes().split_off(earlier_calls);
    calls.retain(|call| !matches!(call.outcome, Outcome::Refused { .. }));
    let creations = [
        "deployVirtualMachine",
        "createNetwork",
        "createVPC",
        "associateIpAddress",
    ];
    let count = |command| calls.iter().filter(|call| call.command == command).count();
    counts.extend(creations.map(|command| (command, count(command))));
    counts
}
