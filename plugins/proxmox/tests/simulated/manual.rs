//! Runs the manual's commands on the simulator, so that the token has only their privileges.

use capwasm_sim::proxmox::{Proxmox, Release, Storage};

const MANUAL: &str = include_str!("../../../../docs/operating/providers/proxmox.md");

/// Replaces the simulator's users, tokens and pools with the manual's.
pub fn prepare(sim: &Proxmox, release: Release) {
    sim.edit(|dc| {
        dc.acl.clear();
        dc.tokens.clear();
        dc.users.clear();
        dc.pools.clear();
    });
    let version = if release == Release::New { 9 } else { 8 };
    for line in commands("Every version").chain(commands(&format!("Proxmox VE {version}"))) {
        if let Some(rest) = line.strip_prefix("pvesm add dir ") {
            let (name, _) = rest.split_once(' ').expect("a storage's name");
            let (_, content) = rest.split_once("--content ").expect("its content");
            sim.edit(|dc| dc.storages.insert(name.into(), Storage::local(content)));
        } else if release == Release::Old {
            // Version 7 needs no privilege for a bridge, and lacks this one.
            sim.pveum(&line.replace("SDN.Use", "SDN.Audit")).unwrap();
        } else {
            sim.pveum(line).unwrap();
        }
    }
}

/// Returns the lines of the block under a heading.
pub fn commands(heading: &str) -> impl Iterator<Item = &'static str> + use<> {
    let start = format!("### {heading}\n\n```sh\n");
    let (_, rest) = MANUAL.split_once(&start).expect("a block of commands");
    rest.lines().take_while(|line| *line != "```")
}
