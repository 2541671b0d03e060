//! The live table of machines.

use capwasm_testbed::{Bed, Object, eventually, standin::metal::METAL_MACHINE};

use crate::screen::{Row, Step};

pub const MACHINES: [&str; 4] = ["control-plane", "worker-1", "worker-2", "worker-3"];

pub const RUNNING: &str = "Running";
pub const DELETED: &str = "Deleted";

/// Keeps the table up to date until every machine is in the state `goal`.
pub async fn follow(bed: &Bed, step: &mut Step<'_>, goal: &str) {
    eventually(&format!("every machine to be {goal}"), async || {
        let (owners, machines) = tokio::join!(
            bed.api.list(bed.flavour.shape.machine()),
            bed.api.list(METAL_MACHINE)
        );
        let rows = MACHINES.map(|name| {
            let [owner, machine] =
                [&owners, &machines].map(|all| all.iter().find(|object| object.name() == name));
            let state = state(owner, machine);
            let text = line([
                name,
                cell(machine, "/spec/serverRef/name"),
                cell(machine, "/spec/providerID"),
                cell(owner, "/status/nodeRef/name"),
                state,
            ]);
            Row {
                text,
                is_done: state == goal,
            }
        });
        step.show(
            &line(["MACHINE", "SERVER", "PROVIDER ID", "NODE", "STATE"]),
            rows.to_vec(),
        );
        let behind = rows.into_iter().find(|row| !row.is_done);
        behind.map_or(Ok(()), |row| Err(row.text))
    })
    .await;
}

fn state<'a>(owner: Option<&'a Object>, machine: Option<&'a Object>) -> &'a str {
    let (owner, machine) = match (owner, machine) {
        (None, None) => return DELETED,
        (Some(owner), Some(machine)) if !owner.is_terminating() => (owner, machine),
        _ => return "Deleting",
    };
    match machine.reason("Ready") {
        _ if owner.text("/status/phase") == RUNNING && machine.holds("Ready") => RUNNING,
        _ if machine.reason("TalosInstalled") == "TalosInstallationInProgress" => "Installing",
        "WaitingForNode" if !machine.holds("TalosInstalled") => "Booting",
        "Ready" => "Joining",
        "" => "Pending",
        reason => reason,
    }
}

fn cell<'a>(object: Option<&'a Object>, pointer: &str) -> &'a str {
    object
        .map(|object| object.text(pointer))
        .filter(|text| !text.is_empty())
        .unwrap_or("-")
}

fn line([machine, server, provider_id, node, state]: [&str; 5]) -> String {
    format!("{machine:<15}{server:<9}{provider_id:<18}{node:<15}{state}")
}
