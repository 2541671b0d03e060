//! Tests of users whose role allows only some commands, and of the manual's list of commands.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::world::*;

const MANUAL: &str = include_str!("../../../../docs/operating/providers/cloudstack.md");

/// The least that the original provider's manual asks of a role.
const ORIGINAL_ROLE: &str = "\
    assignToLoadBalancerRule associateIpAddress createAffinityGroup createEgressFirewallRule \
    createLoadBalancerRule createNetwork createTags deleteAffinityGroup deleteNetwork \
    deleteTags deployVirtualMachine destroyVirtualMachine disassociateIpAddress getUserKeys \
    listAccounts listAffinityGroups listDiskOfferings listLoadBalancerRuleInstances \
    listLoadBalancerRules listNetworkOfferings listNetworks listPublicIpAddresses \
    listServiceOfferings listSSHKeyPairs listTags listTemplates listUsers listVirtualMachines \
    listVirtualMachinesMetrics listVolumes listZones queryAsyncJobResult startVirtualMachine \
    stopVirtualMachine updateVMAffinityGroup";

/// Returns the commands in those rows of the manual's table that begin with this text.
fn manual_commands(row: &str) -> BTreeSet<&'static str> {
    let (_, section) = MANUAL.split_once("### The user's role").unwrap();
    let lines = section.lines().take_while(|line| !line.starts_with('#'));
    let rows = lines.filter(|line| line.starts_with(&format!("| {row}")));
    let cells = rows.filter_map(|row| row.split('|').nth(2));
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect()
}

/// Returns the commands that the source files in a folder name.
fn commands_in(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let commands = paths.flat_map(|path| {
        if path.is_dir() {
            return commands_in(&path);
        }
        let source = fs::read_to_string(path).unwrap();
        source
            .split('"')
            .filter(|it| has_command(it))
            .map(String::from)
            .collect()
    });
    commands.collect()
}

#[test]
fn the_manual_lists_exactly_the_commands_that_the_plugin_calls() {
    let called = commands_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert_eq!(
        manual_commands(""),
        called.iter().map(String::as_str).collect()
    );
}

/// Starts a world in which [`ALICE`] may use only these commands.
fn world_with_role<'a>(commands: impl IntoIterator<Item = &'a str>) -> World {
    let w = World::of_user();
    w.sim
        .edit(|cloud| cloud.allow_only(ALICE, &Vec::from_iter(commands)));
    w
}

/// Provisions [`MAIN`] with a control-plane machine that has a group and a data disk.
fn add_full_cluster(w: &World, host: &str) {
    w.add_cluster_at(MAIN, host, [w.isolated_domain(FD1)]);
    let spec = merged(
        with_disk(json!({"name": FIXED_DISK})),
        json!({"affinity": "anti"}),
    );
    w.add_replica(&w.add_control_plane(1), "control-0", FD1, spec);
    w.wait_balanced(&["control-0"]);
    assert_egress_is_open(&w.sim.cloud(), false);
}

#[test]
fn the_least_role_of_either_manual_runs_a_cluster_and_leaves_nothing() {
    let original = BTreeSet::from_iter(ORIGINAL_ROLE.split(' '));
    let own = &manual_commands("Every cluster") | &manual_commands("An isolated network");
    assert!(own.is_subset(&original));
    for role in [original, own] {
        let w = world_with_role(role);
        let before = w.sim.cloud().holdings();
        add_full_cluster(&w, "");

        w.delete(CLUSTER, MAIN);
        w.wait_removed("control-0");
        assert_eq!(w.vm("control-0").state, VmState::Destroyed);
        w.wait_outcome(ISOLATED_NETWORK, MAIN_NETWORK, &["expunge.delay"]);
        w.sim.edit(Cloud::clean_up);
        w.wait_gone(CLUSTER, MAIN);
        assert_eq!(w.sim.cloud().holdings(), before);
        let events = w
            .passes()
            .into_iter()
            .flat_map(|pass| pass.report.events.clone());
        assert!(events.into_iter().all(|event| event.reason != "LeftAlone"));
    }
}

#[test]
fn what_a_role_may_not_delete_is_named_and_holds_no_deletion() {
    let w = world_with_role(ORIGINAL_ROLE.split(' '));
    w.sim.edit(|cloud| {
        cloud.add_isolated_network(ALICE, ZONES[0], NETWORK, ISOLATED_OFFERING);
        cloud.add_address(NETWORK);
    });
    add_full_cluster(&w, "198.51.100.10");
    let plain = Calls::to(DESTROY).nth(2);
    let failure = w.sim.inject(plain, Effect::FailJob(530));

    w.remove_cluster(MAIN);
    assert_eq!(failure.hits(), 1);
    w.wait_event(
        CS_MACHINE,
        "control-0",
        &["Warning/LeftAlone", "DATA-1", "deleteVolume"],
    );
    for command in ["deleteLoadBalancerRule", "listEgressFirewallRules"] {
        w.wait_event(
            ISOLATED_NETWORK,
            MAIN_NETWORK,
            &["Warning/LeftAlone", command],
        );
    }
}
