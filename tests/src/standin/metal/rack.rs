//! The computers themselves, which several metal managers can reach.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::METAL_MACHINE;
use crate::{Api, Object, standin::driver::Result};

/// Knows what runs on each computer, whatever one management cluster says.
#[derive(Default)]
pub(super) struct Rack {
    management_clusters: Mutex<Vec<Api>>,
    occupant_by_server: Mutex<HashMap<String, Occupant>>,
}

/// The machine that a computer was first bound to since its last wipe.
#[derive(Clone)]
struct Occupant {
    binding_uid: String,
    namespace: String,
    name: String,
}

impl Occupant {
    fn of(binding: &Object) -> Self {
        Self {
            binding_uid: binding.uid().to_owned(),
            namespace: binding.text("/spec/metalMachineRef/namespace").to_owned(),
            name: binding.text("/spec/metalMachineRef/name").to_owned(),
        }
    }

    fn is(&self, namespace: &str, name: &str) -> bool {
        self.namespace == namespace && self.name == name
    }
}

impl Rack {
    pub fn connect(&self, management_cluster: &Api) {
        self.management_clusters
            .lock()
            .push(management_cluster.clone());
    }

    /// Notes a binding. An edit of the same binding changes the occupant, and a new binding does not.
    pub fn note_binding(&self, binding: &Object) {
        let mut occupants = self.occupant_by_server.lock();
        let occupant = occupants.get(binding.name());
        if occupant.is_none_or(|occupant| occupant.binding_uid == binding.uid()) {
            occupants.insert(binding.name().to_owned(), Occupant::of(binding));
        }
    }

    pub fn note_wipe(&self, server: &str) {
        self.occupant_by_server.lock().remove(server);
    }

    pub fn has_occupant(&self, server: &str) -> bool {
        self.occupant_by_server.lock().contains_key(server)
    }

    /// Returns the machine that still runs on the computer, in any management cluster. If the
    /// occupant is unknown, that is any machine with the computer's provider ID.
    pub async fn machine_on(&self, server: &str) -> Result<Option<Object>> {
        let occupant = self.occupant_by_server.lock().get(server).cloned();
        let id = format!("sidero://{server}");
        let management_clusters = self.management_clusters.lock().clone();
        for api in management_clusters {
            let mut machines = api.try_list(METAL_MACHINE).await?;
            machines.retain(|machine| {
                machine.text("/spec/providerID") == id
                    && !machine.is_terminating()
                    && occupant
                        .as_ref()
                        .is_none_or(|occupant| occupant.is(machine.namespace(), machine.name()))
            });
            if let Some(machine) = machines.pop() {
                return Ok(Some(machine));
            }
        }
        Ok(None)
    }

    /// Returns the machine that would lose the computer if it were installed for this binding.
    pub async fn displaced_by(&self, binding: &Object) -> Result<Option<Object>> {
        let newcomer = Occupant::of(binding);
        let occupant = self.occupant_by_server.lock().get(binding.name()).cloned();
        if occupant.is_none_or(|occupant| occupant.is(&newcomer.namespace, &newcomer.name)) {
            return Ok(None);
        }
        self.machine_on(binding.name()).await
    }
}
