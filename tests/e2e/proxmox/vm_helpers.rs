//! Helpers that inspect one machine's VM and calls in the simulator, and inject faults into them.

use capwasm_sim::Fault;

use super::world::*;

impl World {
    /// The simulator's VM of this name, which must exist.
    #[track_caller]
    pub fn vm(&self, name: &str) -> Guest {
        let vm = self.sim.edit(|dc| dc.vm(name).cloned());
        vm.unwrap_or_else(|| panic!("there is no VM {name}"))
    }

    pub fn has_vm(&self, name: &str) -> bool {
        self.sim.edit(|dc| dc.vm(name).is_some())
    }

    pub fn holdings(&self) -> Holdings {
        self.sim.edit(|dc| dc.holdings())
    }

    /// The calls of one command about the VM of this name, whatever became of them.
    pub fn calls_about(&self, name: &str, command: &str) -> Vec<Call> {
        let mut calls = self.sim.calls_to(command);
        calls.retain(|call| call.param("vm") == Some(name));
        calls
    }

    /// The commands of the changing calls about the VM of this name, in order.
    pub fn changes_to(&self, name: &str) -> Vec<String> {
        let changes = self.sim.changes().into_iter();
        let about = changes.filter(|call| call.param("vm") == Some(name));
        about.map(|call| call.command).collect()
    }

    /// Injects a fault into every call of one command about the VM of this name.
    pub fn inject(&self, name: &str, command: &str, effect: Effect) -> Fault {
        self.sim.inject(Calls::to(command).with("vm", name), effect)
    }

    /// Waits until the VM of this name has neither its ISO nor the tag that says so.
    pub async fn wait_ejected(&self, name: &str) {
        eventually(&format!("the ISO of {name} to go"), async || {
            let vm = self.vm(name);
            let isos = self.holdings().isos;
            let is_kept = isos.iter().any(|iso| iso.name == iso_name(&vm));
            if is_kept || vm.tags().contains(&ISO_TAG) {
                return Err(format!("{:#?} {isos:#?}", vm.config));
            }
            Ok(())
        })
        .await;
        assert_eq!(self.vm(name).get("ide0"), Some("none,media=cdrom"));
    }

    /// Waits until a ProxmoxCluster lists exactly these machines and nodes for a role.
    pub async fn wait_locations(&self, cluster: &str, role: &str, wanted: &[(&str, &str)]) {
        self.wait(self.px_clusters(), cluster, |cluster| {
            let entries = cluster.items(&format!("/status/nodeLocations/{role}"));
            let is_listed = |&(name, node): &(&str, &str)| {
                let mut entries = entries.iter();
                entries.any(|entry| entry["machine"]["name"] == name && entry["node"] == node)
            };
            entries.len() == wanted.len() && wanted.iter().all(is_listed)
        })
        .await;
    }

    /// Checks that the only calls to the simulator have been the clusters' reachability probes.
    #[track_caller]
    pub fn assert_only_probed(&self) {
        assert_eq!(self.calls_besides_probes(), []);
    }

    pub fn calls_besides_probes(&self) -> Vec<Call> {
        let mut calls = self.sim.calls();
        calls.retain(|call| call.command != "certificates");
        calls
    }

    /// Returns a ProxmoxMachine as a whole new pass over it has left it.
    pub async fn after_pass(&self, name: &str) -> Object {
        self.host.run_pass(self.px_machines(), name).await;
        self.get(self.px_machines(), name).await
    }

    /// Waits until a ProxmoxMachine says that it is paused, in a condition or an event.
    pub async fn wait_paused(&self, name: &str) {
        let kind = self.px_machines();
        eventually(&format!("{name} to be paused"), async || {
            let machine = self.get(kind, name).await;
            let events = self.events(kind, name).await;
            let has_event = events.iter().any(|event| event["reason"] == "Paused");
            let is_paused = machine.holds("Paused") || has_event;
            is_paused.then_some(()).ok_or(format!("{machine:?}"))
        })
        .await;
    }

    /// Pauses a ProxmoxMachine, runs `act`, and resumes the machine.
    pub async fn while_paused(&self, name: &str, act: impl AsyncFnOnce()) {
        let kind = self.px_machines();
        self.annotate(kind, name, PAUSED, Some("")).await;
        self.wait_paused(name).await;
        act().await;
        self.annotate(kind, name, PAUSED, None).await;
    }

    /// Deletes a Machine, and waits until its ProxmoxMachine is being deleted too.
    pub async fn begin_removal(&self, name: &str) {
        self.delete(self.machines(), name).await;
        self.wait_machine(name, Object::is_terminating).await;
    }
}

/// The tag that a VM has for as long as its ISO exists.
pub const ISO_TAG: &str = "go-proxmox+cloud-init";

pub fn iso_name(vm: &Guest) -> String {
    format!("user-data-{}-{}.iso", vm.uuid().expect("a UUID"), vm.id)
}

/// Returns a boot disk of this size, for [`World::machine_spec`].
pub fn with_disk(gigabytes: u32) -> Value {
    json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": gigabytes}}})
}

/// Checks that no terminal failure is reported. Cluster API would copy it, and never clear it.
#[track_caller]
pub fn assert_not_failed(machine: &Object) {
    let status = &machine["status"];
    assert!(
        status["failureReason"].is_null() && status["failureMessage"].is_null(),
        "{machine:?}"
    );
    for condition in machine.items("/status/conditions") {
        assert_ne!(condition["reason"], "VMProvisionFailed");
    }
}
