//! Starts and removes guests and routers as the simulator's jobs ask.

use std::collections::HashMap;

use capwasm_sim::cloudstack::{Id, Update, Vm};
use tokio::sync::mpsc::UnboundedReceiver;

use super::router::{self, VirtualRouter};
use crate::Guest;

/// cloud-init recognises CloudStack by the firmware's product name, and a container has none.
const DATA_SOURCE: &str = "datasource_list: [CloudStack]\n";

/// Follows the updates until the simulator is gone.
pub async fn run(mut updates: UnboundedReceiver<Update>) {
    let mut routers_by_network = HashMap::<Id, VirtualRouter>::new();
    let mut guests_by_vm = HashMap::<Id, Guest>::new();
    while let Some(Update { vms, routers, done }) = updates.recv().await {
        for (_, guest) in guests_by_vm.extract_if(|id, _| !vms.iter().any(|vm| vm.id == *id)) {
            guest.destroy().await;
        }
        let is_wanted = |id: &Id| routers.iter().any(|router| router.network.id == *id);
        for (_, router) in routers_by_network.extract_if(|id, _| !is_wanted(id)) {
            router.destroy().await;
        }
        for config in routers {
            let network = config.network.id.clone();
            if let Some(router) = routers_by_network.get_mut(&network) {
                router.configure(config).await;
            } else {
                routers_by_network.insert(network, VirtualRouter::start(config).await);
            }
        }
        for vm in &vms {
            if !guests_by_vm.contains_key(&vm.id) {
                guests_by_vm.insert(vm.id.clone(), boot(vm).await);
            }
        }
        done.send(()).expect("the job waits");
    }
}

/// Starts a guest that learns everything about itself from its router.
async fn boot(vm: &Vm) -> Guest {
    let guest = Guest::create(&vm.name).await;
    guest.set("security.devlxd", "false").await;
    let path = "/etc/cloud/cloud.cfg.d/99-cloudstack.cfg";
    guest.write(path, "0644", DATA_SOURCE).await;
    for (index, nic) in vm.nics.iter().enumerate() {
        let name = format!("eth{index}");
        // These become a static lease of the bridge's DHCP server.
        let settings = [
            &*format!("name={name}"),
            &format!("network={}", router::bridge(&nic.network)),
            &format!("hwaddr={}", nic.mac),
            &format!("ipv4.address={}", nic.ip),
        ];
        guest.add_device(&name, "nic", &settings).await;
    }
    guest.start().await;
    guest
}
