//! The machines of every cluster, and their live table.

use std::iter;

use capwasm_testbed::{
    Backend, Bed, Fleet, Object, Role, eventually,
    screen::{Row, Step},
    standin::byoh::BYO_HOST,
};

pub const RUNNING: &str = "Running";
pub const DELETED: &str = "Deleted";

/// Longer provider IDs are cut, so that a row fits 80 columns.
const PROVIDER_ID_WIDTH: usize = 21;

/// One of the demo's clusters.
pub struct Plan {
    pub cluster: &'static str,
    /// The names of its machines. The first is the control plane.
    pub machines: &'static [&'static str],
    pub backend: Backend,
    /// Takes an infrastructure machine and all ByoHosts, and returns what it runs on and its state.
    pub progress: for<'a> fn(&'a Object, &'a [Object]) -> (&'a str, &'a str),
}

impl Plan {
    pub async fn create(&self, fleet: &Fleet) {
        fleet.add_cluster(self.backend, self.cluster).await;
        let roles = iter::once(Role::ControlPlane).chain(iter::repeat(Role::Worker));
        for (name, role) in self.machines.iter().zip(roles) {
            fleet
                .add_machine(self.backend, self.cluster, name, role)
                .await;
        }
    }
}

/// Keeps the table up to date until every machine is in the state `goal`.
pub async fn follow(bed: &Bed, plans: &[Plan], step: &mut Step<'_>, goal: &str) {
    eventually(&format!("every machine to be {goal}"), async || {
        let (owners, hosts) = tokio::join!(
            bed.api.list(bed.flavour.shape.machine()),
            bed.api.list(BYO_HOST)
        );
        let mut rows = Vec::new();
        for plan in plans {
            let machines = bed.api.list(plan.backend.machine()).await;
            for &name in plan.machines {
                let [owner, machine] =
                    [&owners, &machines].map(|all| all.iter().find(|object| object.name() == name));
                let (place, progress) =
                    machine.map_or(("", ""), |machine| (plan.progress)(machine, &hosts));
                let state = state(owner, machine, progress);
                let provider_id = machine.map_or("", |machine| machine.text("/spec/providerID"));
                let node = owner.map_or("", |owner| owner.text("/status/nodeRef/name"));
                rows.push(Row {
                    text: line([name, place, provider_id, node, state]),
                    is_done: state == goal,
                });
            }
        }
        step.show(
            &line(["MACHINE", "RUNS ON", "PROVIDER ID", "NODE", "STATE"]),
            rows.clone(),
        );
        let behind = rows.into_iter().find(|row| !row.is_done);
        behind.map_or(Ok(()), |row| Err(row.text))
    })
    .await;
}

fn state<'a>(owner: Option<&Object>, machine: Option<&Object>, progress: &'a str) -> &'a str {
    let (owner, machine) = match (owner, machine) {
        (None, None) => return DELETED,
        (Some(owner), Some(machine)) if !owner.is_terminating() => (owner, machine),
        _ => return "Deleting",
    };
    match progress {
        _ if owner.text("/status/phase") == RUNNING && machine.holds("Ready") => RUNNING,
        "Ready" => "Joining",
        "" => "Pending",
        progress => progress,
    }
}

fn line(cells: [&str; 5]) -> String {
    let [machine, place, provider_id, node, state] =
        cells.map(|cell| if cell.is_empty() { "-" } else { cell });
    let provider_id = match provider_id.get(..PROVIDER_ID_WIDTH) {
        Some(start) if start != provider_id => format!("{}…", &start[..start.len() - 1]),
        _ => provider_id.into(),
    };
    format!("{machine:<16}{place:<9}{provider_id:<PROVIDER_ID_WIDTH$}  {node:<16}{state}")
}
