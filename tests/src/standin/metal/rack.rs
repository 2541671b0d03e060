//! The computers themselves, which several metal managers can reach.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::METAL_MACHINE;
use crate::{Api, Object, standin::driver::Result};

/// It knows what runs on each computer, whatever one management cluster says.
#[derive(Default)]
pub(super) struct Rack {
    management_clusters: Mutex<Vec<Api>>,
    tenant_by_server: Mutex<HashMap<String, Tenant>>,
}

/// The machine that a computer was first bound to since its last wipe.
#[derive(Clone)]
struct Tenant {
    binding_uid: String,
    namespace: String,
    name: String,
}

impl Tenant {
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

    /// A binding that is edited hands its computer over. Another binding does not.
    pub fn note_binding(&self, binding: &Object) {
        let mut tenants = self.tenant_by_server.lock();
        let tenant = tenants.get(binding.name());
        if tenant.is_none_or(|tenant| tenant.binding_uid == binding.uid()) {
            tenants.insert(binding.name().to_owned(), Tenant::of(binding));
        }
    }

    pub fn note_wipe(&self, server: &str) {
        self.tenant_by_server.lock().remove(server);
    }

    pub fn has_tenant(&self, server: &str) -> bool {
        self.tenant_by_server.lock().contains_key(server)
    }

    /// The machine that still counts on the computer, in any management cluster. Without a
    /// known tenant, any that has its provider ID does.
    pub async fn machine_on(&self, server: &str) -> Result<Option<Object>> {
        let tenant = self.tenant_by_server.lock().get(server).cloned();
        let id = format!("sidero://{server}");
        let management_clusters = self.management_clusters.lock().clone();
        for api in management_clusters {
            let mut machines = api.try_list(METAL_MACHINE).await?;
            machines.retain(|machine| {
                machine.text("/spec/providerID") == id
                    && !machine.is_terminating()
                    && tenant
                        .as_ref()
                        .is_none_or(|tenant| tenant.is(machine.namespace(), machine.name()))
            });
            if let Some(machine) = machines.pop() {
                return Ok(Some(machine));
            }
        }
        Ok(None)
    }

    /// The machine that would lose the computer if it were installed for this binding.
    pub async fn displaced_by(&self, binding: &Object) -> Result<Option<Object>> {
        let newcomer = Tenant::of(binding);
        let tenant = self.tenant_by_server.lock().get(binding.name()).cloned();
        if tenant.is_none_or(|tenant| tenant.is(&newcomer.namespace, &newcomer.name)) {
            return Ok(None);
        }
        self.machine_on(binding.name()).await
    }
}
